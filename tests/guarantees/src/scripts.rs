//! Random `transforms` blocks. Each directive is drawn from the names that those before it left.

use crate::text::{Text, text};
use fastrand::Rng;
use kernel_compiler::diagnostics::Severity;
use kernel_compiler::plan::Plan;
use kernel_compiler::solver::Solver;
use kernel_compiler::{schedule, syntax, transform, verify};
use kernel_ir::{Aff, ArrayId, ExprKind, Program, Tag};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A block for the program, or nothing to leave the schedule to the compiler.
pub fn block(rng: &mut Rng, program: &Program) -> Text {
    if rng.u32(..100) < 10 {
        return text![];
    }
    let solver = Solver::new(program.facts());
    let mut plan = Plan::new(program, &solver);
    let mut lines = Vec::new();
    // A careful author takes back each directive that is refused, and so gets long scripts through.
    let careful = rng.u32(..100) < 30;
    let count = if careful { rng.usize(4..=10) } else { rng.usize(1..=7) };
    for attempt in 0..4 * count {
        let early = lines.is_empty() && rng.bool();
        let mut drawer = Drawer { rng, plan: &plan, attempt };
        let Some(line) = (if early { drawer.parallel() } else { drawer.directive() }) else {
            continue;
        };
        let Ok(directives) = syntax::parse_directives(&line.to_string()) else { continue };
        let joins_loops =
            directives.iter().any(|each| matches!(&*each.name.text, "rename_iname" | "fuse_loops"));
        let (mut next, mut is_endless) = (plan.clone(), false);
        let apply =
            || match directives.iter().try_for_each(|each| transform::apply(&mut next, each)) {
                Ok(()) => {
                    is_endless = joins_loops && spans_a_gulf(&next);
                    Some(!(careful && is_refused(&next)))
                }
                Err(error) => (error.severity != Severity::Bug).then_some(false),
            };
        // A directive that meets a bug stays, for the trial to report; so do a few that are refused.
        let applied = catch_unwind(AssertUnwindSafe(apply)).ok().flatten();
        if applied == Some(false) && rng.u32(..100) >= 2 || is_endless {
            continue;
        }
        lines.push(text!["    ", line, "\n"].optional());
        if lines.len() == count || applied != Some(true) {
            break;
        }
        plan = next;
    }
    if rng.u32(..100) < 4 {
        let tuned = |line: &Text| line.to_string().replacen(", 2,", ", [2, 3],", 1);
        lines = lines.iter().map(|line| text![tuned(line)].optional()).collect();
    }
    if rng.u32(..100) < 7 {
        lines.push(text!["    auto;\n"].optional());
    }
    text!["transforms {\n", Text::Joined(lines), "}\n"]
}

/// Whether statements share a loop over ranges so far apart that it would take hours to run.
fn spans_a_gulf(plan: &Plan) -> bool {
    let mut starts = BTreeMap::new();
    plan.stages.iter().filter(|stage| stage.scope.is_none()).any(|stage| {
        stage.domain.loops.iter().any(|each| {
            let start = plan.solver.range(&stage.domain.cond, &each.var.into()).0;
            start.is_some_and(|at| at.abs_diff(*starts.entry(each.var).or_insert(at)) > 1 << 20)
        })
    })
}

fn is_refused(plan: &Plan) -> bool {
    let tree = schedule::tree(plan.clone()).map_err(|error| vec![error]);
    let errors = tree
        .and_then(|tree| verify::verify(plan.program, tree, plan.solver).map_err(|r| r.errors))
        .err();
    errors.is_some_and(|errors| errors.iter().all(|error| error.severity != Severity::Bug))
}

struct Drawer<'d, 'p> {
    rng: &'d mut Rng,
    plan: &'d Plan<'p>,
    /// Makes new names distinct.
    attempt: usize,
}

/// A load or a use of a rule, with the loops of the statement that has it.
#[derive(Clone)]
struct Read {
    name: String,
    is_rule: bool,
    point: Vec<Aff>,
    loops: Vec<String>,
}

impl Drawer<'_, '_> {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        self.rng.choice(items).cloned()
    }

    fn word(&mut self, words: &[&'static str]) -> &'static str {
        words[self.rng.usize(..words.len())]
    }

    fn option(&mut self, percent: u32, name: &str, values: &[&'static str]) -> Text {
        match self.chance(percent) {
            true => text![", ", name, " = ", self.word(values)].optional(),
            false => text![],
        }
    }

    /// The names of a stage's loops, and of its reductions' too if `deep`.
    fn loops_of(&self, stage: usize, deep: bool, keep: impl Fn(Tag) -> bool) -> Vec<String> {
        let domains = self.plan.stages[stage].domains();
        let loops = domains.iter().take(if deep { usize::MAX } else { 1 }).flat_map(|d| &d.loops);
        let mut names: Vec<String> = Vec::new();
        for name in loops.filter(|each| keep(each.tag)).map(|each| self.plan.vars.name(each.var)) {
            if !names.iter().any(|other| other == name) {
                names.push(name.to_owned());
            }
        }
        names
    }

    fn some_loops(&mut self, deep: bool) -> Option<Vec<String>> {
        let stage = self.rng.choice(0..self.plan.stages.len())?;
        Some(self.loops_of(stage, deep, |tag| !matches!(tag, Tag::Group(_) | Tag::Local(_))))
    }

    fn some_loop(&mut self) -> Option<String> {
        let deep = self.chance(60);
        let loops = self.some_loops(deep)?;
        self.pick(&loops)
    }

    fn statement(&mut self) -> Option<String> {
        let targets: Vec<ArrayId> = self.plan.stages.iter().flat_map(|s| s.targets()).collect();
        let name = self.plan.name(self.pick(&targets)?);
        Some(if self.chance(20) { format!("{name}.{}", self.rng.u8(..2)) } else { name.into() })
    }

    fn within(&mut self, percent: u32) -> Text {
        match self.statement().filter(|_| self.chance(percent)) {
            Some(statement) => text![", within = ", statement].optional(),
            None => text![],
        }
    }

    fn array(&mut self, keep: impl Fn(&kernel_ir::Array) -> bool) -> Option<(String, usize)> {
        let arrays: Vec<_> = self.plan.arrays.iter().filter(|array| keep(array)).collect();
        self.pick(&arrays).map(|array| (array.name.clone(), array.shape.len()))
    }

    /// The first axis of groups or of work items that no loop has yet, mostly.
    fn axis(&mut self, tag: fn(u8) -> Tag) -> u8 {
        let domains = || self.plan.stages.iter().flat_map(|stage| stage.domains());
        let is_free = |axis: &u8| domains().all(|d| d.loops.iter().all(|l| l.tag != tag(*axis)));
        (0..3).find(is_free).filter(|_| self.chance(88)).unwrap_or_else(|| self.rng.u8(..2))
    }

    fn tag(&mut self) -> String {
        match self.rng.u32(..14) {
            0..3 => format!("g.{}", self.axis(Tag::Group)),
            3..7 => format!("l.{}", self.axis(Tag::Local)),
            _ => self.word(&["unr", "unr", "ilp", "vec", "vec", "l.auto", "for"]).to_owned(),
        }
    }

    fn factor(&mut self) -> &'static str {
        self.word(&["1", "2", "2", "2", "3", "3", "4", "4", "4", "5", "8", "16"])
    }

    fn parallel(&mut self) -> Option<Text> {
        let stages = 0..self.plan.stages.len();
        let own: Vec<usize> = stages.filter(|at| self.plan.stages[*at].scope.is_none()).collect();
        let (stage, deep) = (self.pick(&own)?, self.chance(15));
        let mut loops = self.loops_of(stage, deep, |tag| tag == Tag::For);
        loops.retain(|name| name != "t" || self.chance(10));
        let (groups, items) = (self.axis(Tag::Group), self.axis(Tag::Local));
        let first = loops.first()?.clone();
        Some(match (self.rng.u32(..4), loops.last()?) {
            (0, last) if *last != first => {
                text![format!("tag_inames({first}: g.{groups}, {last}: l.{items});")]
            }
            (1, _) => text![format!("tag_inames({first}: g.{groups});")],
            _ => {
                let tags = format!("outer_tag = g.{groups}, inner_tag = l.{items}");
                let slabs = self.option(15, "slabs", &["(0, 1)", "(1, 1)"]);
                text![
                    "split_iname(",
                    self.pick(&loops)?,
                    ", ",
                    self.factor(),
                    ", ",
                    tags,
                    slabs,
                    ");"
                ]
            }
        })
    }

    fn directive(&mut self) -> Option<Text> {
        let new = format!("new{}", self.attempt);
        let call = match self.rng.u32(..113) {
            106..109 => {
                let stage = self.rng.choice(0..self.plan.stages.len())?;
                let loops = self.loops_of(stage, true, |tag| matches!(tag, Tag::Local(_)));
                text![
                    "reduce_in_subgroups(",
                    self.pick(&loops)?,
                    self.option(15, "share_after", &["1"])
                ]
            }
            109 => text!["shuffle_in_subgroups(", self.array(|array| array.is_temporary())?.0],
            110..112 => text!["pipeline_loop(", self.some_loop()?, ", ", self.word(&["2", "3"])],
            112 => {
                let loops = self.some_loops(true)?;
                text!["use_matrix_instructions(", loops.last_chunk::<3>()?.join(", ")]
            }
            0..10 => return self.parallel(),
            10..24 => {
                let name = if self.chance(80) { "split_iname(" } else { "chunk_iname(" };
                let mut parts = vec![text![name, self.some_loop()?, ", ", self.factor()]];
                for (side, percent) in [("outer", 20), ("inner", 50)] {
                    if self.chance(percent) {
                        parts.push(text![format!(", {side}_tag = {}", self.tag())].optional());
                    }
                }
                parts.push(self.option(12, "slabs", &["(0, 1)", "(1, 0)", "(1, 2)"]));
                text![Text::Joined(parts), self.within(15)]
            }
            24..38 => text!["tag_inames(", self.some_loop()?, ": ", self.tag(), self.within(15)],
            38..44 => {
                let mut loops = self.some_loops(true).filter(|loops| loops.len() > 1)?;
                self.rng.shuffle(&mut loops);
                loops.truncate(self.rng.usize(2..=4));
                text!["prioritize_loops(", loops.join(", "), self.within(15)]
            }
            44..48 => {
                let loops = self.some_loops(true)?;
                let pair = self.pick(&loops.windows(2).collect::<Vec<_>>())?.join(", ");
                let tag =
                    if self.chance(40) { format!(", tag = {}", self.tag()) } else { "".into() };
                text![
                    format!("join_inames([{pair}], {new}"),
                    text![tag].optional(),
                    self.within(15)
                ]
            }
            48..50 => text!["duplicate_inames(", self.some_loop()?, self.within(90)],
            50..52 => {
                let other = self.some_loop().filter(|_| self.chance(70)).unwrap_or(new);
                text!["rename_iname(", self.some_loop()?, ", ", other, self.within(90)]
            }
            52..56 => text!["fuse_loops(", self.some_loop()?],
            56..58 => text!["distribute_loops(", self.some_loop()?, self.within(50)],
            58 => text!["add_gbarrier(before = ", self.statement()?],
            59 => text!["fuse_reductions([", self.statement()?, ", ", self.statement()?, "]"],
            60..71 => self.staging(false)?,
            71..82 => self.staging(true)?,
            82..88 => self.buffering()?,
            88..90 => self.extraction(new)?,
            90..93 => {
                let name = self.array(|array| array.is_temporary())?.0;
                let space = self.word(&["private", "local", "global"]);
                text!["set_temporary_address_space(", name, ", ", space]
            }
            93 => {
                let name = self.word(&["pass_by_value(", "warm_cache("]);
                text![name, self.array(|array| array.is_read_only())?.0]
            }
            94 => text!["stream_stores(", self.array(|array| !array.is_read_only())?.0],
            95 => text!["group_size(", self.word(&["1", "2", "3", "4", "8", "32"])],
            96..100 => return self.layout(new),
            100..104 => self.partial_results(new)?,
            _ => {
                let assignments = self.plan.stages.iter().flat_map(|stage| &stage.work.assignments);
                let updated = Vec::from_iter(assignments.filter(|each| each.atomic.is_some()));
                text![
                    "buffer_atomics(",
                    self.plan.name(self.pick(&updated)?.target.array),
                    self.option(30, "space", &["private", "local"]),
                    self.option(20, "default_tag", &["for", "unr"]),
                    self.within(15),
                ]
            }
        };
        Some(text![call, ");"])
    }

    /// Splits a reduction's loop, and then the reduction.
    fn partial_results(&mut self, new: String) -> Option<Text> {
        let reductions = self.plan.stages.iter().flat_map(|stage| stage.domains().split_off(1));
        let loops = Vec::from_iter(reductions.flat_map(|domain| &domain.loops));
        let name = self.plan.vars.name(self.pick(&loops)?.var);
        let (way, part) = (self.word(&["outward", "inward"]), self.word(&["outer", "inner"]));
        let split = format!("split_iname({name}, {}); ", self.factor());
        let call = text![split, format!("split_reduction_{way}({name}_{part}")];
        let named = if self.chance(60) { format!(", name = {new}") } else { String::new() };
        Some(text![call, text![named].optional()])
    }

    fn reads(&self) -> Vec<Read> {
        let mut found = Vec::new();
        for (at, stage) in self.plan.stages.iter().enumerate() {
            let loops = self.loops_of(at, true, |tag| !matches!(tag, Tag::Group(_)));
            for expr in stage.work.exprs() {
                expr.walk(&mut |expr| {
                    let (name, is_rule, point) = match &expr.kind {
                        ExprKind::Rule(rule) => {
                            (&*rule.name, true, rule.args[..rule.declared].to_vec())
                        }
                        ExprKind::Load(access) => (
                            self.plan.name(access.array),
                            false,
                            access.point().unwrap_or_default(),
                        ),
                        _ => return,
                    };
                    found.push(Read {
                        name: name.to_owned(),
                        is_rule,
                        point,
                        loops: loops.clone(),
                    });
                });
            }
        }
        found
    }

    /// Some of the loops, with a leaning to the inner ones.
    fn sweep(&mut self, loops: &[String]) -> String {
        let from = self.rng.usize(..=loops.len() / 2);
        let swept: Vec<&str> =
            loops[from..].iter().filter(|_| self.chance(75)).map(String::as_str).collect();
        format!(", [{}]", swept.join(", "))
    }

    fn staging(&mut self, rules: bool) -> Option<Text> {
        let reads: Vec<Read> =
            self.reads().into_iter().filter(|read| read.is_rule == rules).collect();
        let read = self.pick(&reads)?;
        let (open, close) = if rules { ("(", ")") } else { ("[", "]") };
        let mut spelled = |whole| {
            let index =
                |aff: &Aff| if self.chance(whole) { ":".into() } else { aff.show(&self.plan.vars) };
            let indices: Vec<String> = read.point.iter().map(index).collect();
            format!("{}{open}{}{close}", read.name, indices.join(", "))
        };
        let (exact, sliced) = (spelled(0), spelled(60));
        let what = match self.rng.u32(..10) {
            0 | 1 => sliced,
            2 | 3 => exact + &self.sweep(&read.loops),
            4 => format!("[{}, {}]{}", read.name, self.pick(&reads)?.name, self.sweep(&read.loops)),
            _ => read.name.clone() + &self.sweep(&read.loops),
        };
        Some(text![
            if rules { "precompute(" } else { "add_prefetch(" },
            what,
            self.option(25, "space", &["private", "local", "local", "global"]),
            self.option(20, "default_tag", &["for", "unr", "l.auto"]),
            self.option(12, "line", &["0", "1"]),
            self.option(8, "early", &["true"]),
            self.option(if rules { 0 } else { 20 }, "pad", &["true"]),
            self.option(8, "width", &["1", "2", "4"]),
            self.within(10),
        ])
    }

    fn buffering(&mut self) -> Option<Text> {
        let stage = self.rng.choice(0..self.plan.stages.len())?;
        let name = self.plan.name(self.plan.stages[stage].targets().next()?);
        let loops = self.loops_of(stage, false, |tag| !matches!(tag, Tag::Group(_)));
        Some(text![
            "buffer_array(",
            name,
            self.sweep(&loops),
            self.option(25, "space", &["private", "local"]),
            self.option(25, "default_tag", &["for", "unr"]),
            self.option(8, "width", &["2", "4"]),
            self.within(20),
        ])
    }

    fn extraction(&mut self, new: String) -> Option<Text> {
        if self.rng.bool() {
            let read = self.pick(&self.reads()).filter(|read| !read.is_rule)?;
            let indices = ["u", "v", "w", "z"].get(..read.point.len())?.join(", ");
            return Some(text![format!(
                "extract_subst({new}, {}[{indices}], [{indices}]",
                read.name
            )]);
        }
        let stage = &self.plan.stages[self.rng.choice(0..self.plan.stages.len())?];
        let assignment = stage.work.assignments.first()?;
        let terms = 0..transform::terms(&assignment.value).len();
        let names: Vec<String> = terms.map(|term| format!("{new}_{term}")).collect();
        let target = self.plan.name(assignment.target.array);
        let call = format!("split_terms({target}, [{}]", names.join(", "));
        Some(text![call, self.option(40, "running", &["true"])])
    }

    fn layout(&mut self, new: String) -> Option<Text> {
        let (name, rank) = self.array(|array| !array.shape.is_empty())?;
        let axis = self.rng.usize(..rank);
        Some(text![match self.rng.u32(..5) {
            0 => format!("split_array_axis({name}, {axis}, {});", self.factor()),
            1 => format!("split_array_dim({name}, {axis}, {});", self.factor()),
            2 => format!("add_padding({name}, {axis}, {});", self.word(&["8", "16", "64"])),
            3 => format!(
                "let {new} = find_padding_multiple({name}, 0, 32); split_array_dim({name}, 0, {new});"
            ),
            _ => {
                let mut levels: Vec<String> = (0..rank).map(|level| format!("N{level}")).collect();
                self.rng.shuffle(&mut levels);
                format!("tag_array_axes({name}, [{}]);", levels.join(", "))
            }
        }])
    }
}

//! Gives the nest its loop limits, guards and versions.

mod interiors;
mod versions;

use super::nest::{Entry, Nest, What};
use crate::analysis::implied;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Stage, box_of, implied_by_box};
use crate::tree::{Launch, Leaf, Matrix, Node, Pipeline, Rounds, Step};
use kernel_ir::{Aff, Bound, Cond, DataRead, Domain, Expr, ExprKind, Loop, Tag, Var};
use versions::version;

/// Builds the nodes that go within a guard.
type Inside<'a> = dyn Fn(Vec<Pending>, Context) -> Result<Vec<Node>> + 'a;

/// What holds at a place in the tree.
#[derive(Clone)]
struct Context {
    facts: Cond,
    bound: Vec<Var>,
    in_items: bool,
    /// For each version further out, how many variables were bound there.
    versions: Vec<usize>,
    /// The middle iterations of loops with slabs, for the next body that has no barrier.
    middle: Cond,
    /// Whether a version further out tells the interior from the edges.
    knows_interior: bool,
}

/// An entry, with the parts of its domain that nothing further out enforces yet.
#[derive(Clone)]
struct Pending<'a> {
    entry: &'a Entry,
    unmet: Vec<Cond>,
}

struct Builder<'a> {
    plan: &'a Plan<'a>,
    nest: &'a Nest,
    /// For each stage.
    edges: Vec<Vec<interiors::Edge>>,
}

pub fn steps(plan: &Plan, nest: &Nest) -> Result<Vec<Step>> {
    let edges = plan.stages.iter().map(|stage| interiors::edges(plan, stage)).collect();
    let builder = Builder { plan, nest, edges };
    let mut pending = Vec::new();
    for entry in &nest.entries {
        let unmet =
            entry.stage().map_or(Vec::new(), |at| plan.stages[at].domain.cond.conjuncts().to_vec());
        pending.push(Pending { entry, unmet });
    }
    let bound = plan.program.sizes.clone();
    builder.steps(
        &pending,
        0,
        &Context {
            facts: Cond::TRUE,
            bound,
            in_items: false,
            versions: Vec::new(),
            middle: Cond::TRUE,
            knows_interior: false,
        },
    )
}

/// The nodes of a body: runs of entries in one loop, and single entries.
fn children<'s, 'a>(
    entries: &'s [Pending<'a>],
    depth: usize,
) -> impl Iterator<Item = &'s [Pending<'a>]> {
    entries.chunk_by(move |a, b| {
        a.entry.path.len() > depth && a.entry.path.get(depth) == b.entry.path.get(depth)
    })
}

fn has_barrier(entries: &[Pending]) -> bool {
    entries.iter().any(|each| each.entry.stage().is_none())
}

impl Context {
    fn binds(&self, cond: &Cond) -> bool {
        !cond.any_var(|var| !self.bound.contains(&var))
    }

    fn knows(&self, claim: &Cond) -> bool {
        self.facts.conjuncts().contains(claim) || implied_by_box(&self.facts, claim)
    }

    fn assume(&mut self, fact: Cond) {
        self.facts = std::mem::replace(&mut self.facts, Cond::TRUE) & fact;
    }

    fn enter(&mut self, plan: &Plan, each: &Loop) {
        self.bound.push(each.var);
        self.assume(each.set());
        for (_, [first, last]) in plan.slabs.iter().filter(|slab| slab.0 == each.var) {
            let var = Aff::from(each.var);
            let middle =
                each.start.at_most(&(var.clone() - *first)) & each.end.above(&(var + *last));
            self.middle = self.middle.clone()
                & Cond::all(middle.conjuncts().iter().filter(|part| !self.knows(part)).cloned());
        }
    }
}

impl Builder<'_> {
    fn stages<'s>(&'s self, entries: &'s [Pending]) -> impl Iterator<Item = (usize, &'s Stage)> {
        entries.iter().filter_map(|each| each.entry.stage()).map(|at| (at, &self.plan.stages[at]))
    }

    fn steps(&self, entries: &[Pending], depth: usize, context: &Context) -> Result<Vec<Step>> {
        let on_host = |each: &Pending| {
            each.entry.path.get(depth).copied().filter(|id| self.nest.on_host[*id])
        };
        let is_boundary = |each: &Pending| {
            matches!(each.entry.what, What::Boundary) && each.entry.path.len() == depth
        };
        let mut steps = Vec::new();
        for run in
            entries.chunk_by(|a, b| on_host(a) == on_host(b) && !is_boundary(a) && !is_boundary(b))
        {
            let Some((first, _)) = self.stages(run).next() else { continue };
            let mut inner = context.clone();
            if let Some(id) = on_host(&run[0]) {
                let each = self.bounded(
                    &Loop { tag: Tag::For, ..self.nest.loops[id].clone() },
                    &self.owners(run, depth),
                    context,
                )?;
                inner.bound.push(each.var);
                inner.assume(each.set());
                steps.push(Step::Repeat(each, self.steps(run, depth + 1, &inner)?));
                continue;
            }
            let grid = &self.nest.grids.grids[self.nest.grids.of_stage[first]];
            let statements = self.stages(run).filter(|(_, stage)| stage.scope.is_none());
            let sets: Vec<Cond> = statements.map(|(_, stage)| stage.domain.cond.clone()).collect();
            let mut groups = Vec::new();
            for group in &grid.groups {
                let end =
                    self.bounded(&Loop { tag: Tag::For, ..group.clone() }, &sets, context)?.end;
                groups.push(Loop { start: 0.into(), end, ..group.clone() });
            }
            groups.iter().for_each(|group| inner.enter(self.plan, group));
            steps.push(Step::Launch(Launch {
                groups,
                items: grid.items.clone(),
                warm: Vec::new(),
                body: self.body(run.to_vec(), depth, inner)?,
            }));
        }
        Ok(steps)
    }

    /// The instances of the stages whose own loop the one at `depth` is.
    fn owners(&self, entries: &[Pending], depth: usize) -> Vec<Cond> {
        let owners = self.stages(entries).filter(|(at, _)| self.nest.placed[*at].borrowed <= depth);
        owners.map(|(at, stage)| self.nest.instances(stage, at)).collect()
    }

    fn bounded(&self, each: &Loop, sets: &[Cond], context: &Context) -> Result<Loop> {
        let var = each.var;
        let mut sets: Vec<&Cond> = sets.iter().collect();
        sets.dedup();
        let boxed = |set: &&Cond| {
            let mut limiting =
                set.conjuncts().iter().filter(|part| part.any_var(|other| other == var));
            limiting.all(|part| !part.any_var(|other| other != var))
                && matches!(box_of(set, var), (Some(_), Some(_)))
        };
        let limits = if each.tag != Tag::For || sets.iter().all(boxed) {
            let ranges = sets
                .iter()
                .map(|set| self.plan.range(&((*set).clone() & context.facts.clone()), &var.into()));
            ranges.collect::<Option<Vec<_>>>().map(|mut ranges| {
                ranges.retain(|range| range.0 <= range.1);
                let (least, greatest) =
                    (ranges.iter().map(|r| r.0).min(), ranges.iter().map(|r| r.1).max());
                (
                    Bound::from(least.unwrap_or(0)),
                    Bound::from(greatest.map_or(0, |greatest| greatest + 1)),
                )
            })
        } else {
            let hidden = |other| other != var && !context.bound.contains(&other);
            self.plan.solver.limits(
                &Cond::any(sets.into_iter().cloned()),
                var,
                &hidden,
                &context.facts,
            )
        };
        let name = self.plan.vars.name(var);
        let error = |message: String| {
            Diagnostic::error(each.blame.unwrap_or(self.plan.program.span), message)
        };
        match limits {
            Some((start, end)) => Ok(Loop { start, end, ..each.clone() }),
            None if each.tag == Tag::For => Err(error(format!(
                "`{name}` would run where its bounds cannot be read"
            ))
            .help("keep it inside the loops that its bounds depend on, with no barrier in it")),
            None => Err(error(format!(
                "`{name}` cannot be tagged `{}`: its length is not known at compile time",
                crate::transform::tag_name(each.tag)
            ))
            .help(format!(
                "split it first, as in `split_iname({name}, 4)`, and tag `{name}_inner`"
            ))),
        }
    }

    /// Puts round `inside` the guards and reads that all the entries need and that can be made here.
    fn guarded(
        &self,
        mut entries: Vec<Pending>,
        mut context: Context,
        inside: &Inside,
    ) -> Result<Vec<Node>> {
        entries.iter_mut().for_each(|each| {
            each.unmet.retain(|part| !(context.binds(part) && context.knows(part)))
        });
        let mut guard = Cond::TRUE;
        if let Some((first, rest)) = entries.split_first().filter(|_| !has_barrier(&entries)) {
            let common = |part: &&Cond| {
                context.binds(part) && rest.iter().all(|other| other.unmet.contains(part))
            };
            let common: Vec<Cond> = first.unmet.iter().filter(common).cloned().collect();
            entries.iter_mut().for_each(|each| each.unmet.retain(|part| !common.contains(part)));
            if !common.is_empty() {
                guard = self.plan.solver.simplify(&Cond::all(common.clone()), &context.facts);
                context.assume(Cond::all(common));
            }
        }
        let body = match self.next_read(&entries, &context) {
            Some(read) => {
                context.bound.push(read.var);
                let mut read = read.clone();
                self.bound_reductions(&mut read.value, &context)?;
                vec![Node::Read(read, self.guarded(entries, context, inside)?)]
            }
            None => inside(entries, context)?,
        };
        Ok(if guard.is_true() { body } else { vec![Node::Guard(guard, body)] })
    }

    /// A bound that every stage here that has bounds from data reads, and whose indices are known.
    fn next_read<'s>(&'s self, entries: &'s [Pending], context: &Context) -> Option<&'s DataRead> {
        let mut readers = self
            .stages(entries)
            .map(|(_, stage)| stage)
            .filter(|stage| stage.scope.is_none() || !stage.domain.reads.is_empty());
        let first = readers.next()?;
        let others: Vec<&Stage> = readers.collect();
        first.domain.reads.iter().find(|read| {
            let ready = std::cell::Cell::new(!context.bound.contains(&read.var));
            read.value.clone().substitute(&|var| {
                ready.set(ready.get() && context.bound.contains(&var));
                None
            });
            ready.get() && others.iter().all(|other| other.domain.reads.contains(read))
        })
    }

    fn body(&self, entries: Vec<Pending>, depth: usize, context: Context) -> Result<Vec<Node>> {
        self.guarded(entries, context, &|entries, context| {
            if context.in_items {
                return self.nodes(&entries, depth, &context);
            }
            let (mut nodes, mut plain) = (Vec::new(), Vec::new());
            let children: Vec<_> = children(&entries, depth).collect();
            for run in children.chunk_by(|a, b| self.is_fetch(a, depth) && self.is_fetch(b, depth))
            {
                let full = self.full_fetches(run, depth, &context);
                if full.is_true() {
                    plain.extend(run);
                    continue;
                }
                nodes.extend(self.distributed(&std::mem::take(&mut plain), depth, &context)?);
                let mut inner = context.clone();
                inner.versions.push(context.bound.len());
                nodes.extend(version(full, self.distributed(run, depth, &inner)?));
            }
            nodes.extend(self.distributed(&plain, depth, &context)?);
            Ok(nodes)
        })
    }

    /// Gives the work items to each run of children that have one map.
    fn distributed(
        &self,
        children: &[&[Pending]],
        depth: usize,
        context: &Context,
    ) -> Result<Vec<Node>> {
        let map = |child: &[Pending]| {
            let mut maps = self.stages(child).map(|(at, _)| &self.nest.placed[at].items);
            let first = maps.next().filter(|_| !has_barrier(child))?;
            let ready = first
                .fields
                .iter()
                .all(|field| !field.offset.any_var(|var| !context.bound.contains(&var)));
            (ready && maps.all(|other| other == first)).then_some(first)
        };
        let mut nodes = Vec::new();
        let children: Vec<_> = children.iter().map(|child| (*child, map(child))).collect();
        for run in children.chunk_by(|a, b| a.1.is_some() && a.1 == b.1) {
            let Some(map) = run[0].1 else {
                nodes.extend(self.nodes(run[0].0, depth, context)?);
                continue;
            };
            let mut inner = Context { in_items: true, ..context.clone() };
            inner.bound.extend(map.vars());
            inner.assume(map.set() & digit_limits(map));
            let run = run.iter().flat_map(|child| child.0).cloned().collect();
            let middle = std::mem::replace(&mut inner.middle, Cond::TRUE);
            nodes.push(Node::Items(map.clone(), version(middle, self.body(run, depth, inner)?)));
        }
        Ok(nodes)
    }

    fn nodes(&self, entries: &[Pending], depth: usize, context: &Context) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for child in children(entries, depth) {
            nodes.extend(self.guarded(child.to_vec(), context.clone(), &|child, context| {
                self.node(child, depth, context)
            })?);
        }
        Ok(nodes)
    }

    fn node(&self, entries: Vec<Pending>, depth: usize, mut context: Context) -> Result<Vec<Node>> {
        let entry = entries[0].entry;
        let Some(id) = entry.path.get(depth) else {
            return Ok(match &entry.what {
                What::Stage(at) => {
                    let leaf = self.leaf(&self.plan.stages[*at], &entries[0].unmet, &context)?;
                    match self.nest.placed[*at].loops.last() {
                        Some(lanes) if lanes.tag == Tag::Vector => vec![leaf],
                        _ => version(self.interior(&entries, &mut context), vec![leaf]),
                    }
                }
                What::Barrier(barrier) => vec![Node::Barrier(barrier.clone())],
                What::Exchange(arrays) => arrays.iter().copied().map(Node::Exchange).collect(),
                What::Boundary => Vec::new(),
            });
        };
        let each = self.bounded(&self.nest.loops[*id], &self.owners(&entries, depth), &context)?;
        let full = self.full_tile(&entries, depth, &context);
        context.versions.extend((!full.is_true()).then_some(context.bound.len()));
        let full = full & self.interior(&entries, &mut context);
        context.enter(self.plan, &each);
        let middle = match context.in_items && each.tag != Tag::Vector {
            true => std::mem::replace(&mut context.middle, Cond::TRUE),
            false => Cond::TRUE,
        };
        let matrix = self.matrix(&entries, each.var);
        let pipeline =
            self.plan.pipelines.iter().find(|own| own.0 == each.var && has_barrier(&entries));
        let mut nodes =
            vec![Node::Loop(each, version(middle, self.body(entries, depth + 1, context)?))];
        if let Some(matrix) = matrix {
            nodes = vec![Node::Matrix(matrix, nodes)];
        }
        if let Some(&(_, depth, blame)) = pipeline {
            // A deep ring gains more from keeping the teams busy than from one more fetch.
            let lags = depth > 3 && Rounds::of(&nodes).is_some_and(|own| own.is_one_team_tile());
            let ahead = depth - 1 - i64::from(lags);
            let pipeline = Pipeline { ahead, pending: ahead - 1, lags, blame };
            nodes = vec![Node::Pipeline(pipeline, nodes)];
        }
        Ok(version(full, nodes))
    }

    /// What the loop over `terms` stands in, if matrix instructions are to run it.
    fn matrix(&self, entries: &[Pending], terms: Var) -> Option<Matrix> {
        self.stages(entries).find_map(|(at, _)| {
            let placed = &self.nest.placed[at];
            let asked = placed.matrix.as_ref().filter(|matrix| matrix.terms == terms)?;
            let digit = |at| placed.items.vars().nth(at).unwrap_or(terms);
            let (member, blame) = (asked.in_teams.then(|| digit(2)), asked.blame);
            Some(Matrix {
                lanes: [0, 1].map(digit),
                member,
                allows_tf32: self.plan.program.allows_tf32,
                blame,
            })
        })
    }

    fn leaf(&self, stage: &Stage, unmet: &[Cond], context: &Context) -> Result<Node> {
        if !unmet.is_empty() {
            let message = format!(
                "this would run outside the loops that its condition `{}` needs",
                unmet[0].show(&self.plan.vars)
            );
            return Err(Diagnostic::error(stage.span, message));
        }
        let mut work = stage.work.clone();
        work.exprs_mut().into_iter().try_for_each(|expr| self.bound_reductions(expr, context))?;
        // A cell repeats its checked subscripts, which now have limits.
        let refresh = |access: &mut kernel_ir::Access| {
            let mut checked = access.checked().into_iter().cloned().collect::<Vec<_>>().into_iter();
            for place in &mut access.cell {
                if let kernel_ir::Subscript::Checked(old) = place
                    && let Some(new) = checked.find(|new| new.span == old.span)
                {
                    *old = new;
                }
            }
        };
        for expr in work.exprs_mut() {
            expr.walk_mut(&mut |expr| {
                if let ExprKind::Load(access) = &mut expr.kind {
                    refresh(access);
                }
            });
        }
        work.assignments.iter_mut().for_each(|assignment| refresh(&mut assignment.target));
        Ok(Node::Leaf(Leaf { role: stage.role.clone(), work, span: stage.span }))
    }

    fn bound_reductions(&self, expr: &mut Expr, context: &Context) -> Result<()> {
        match &mut expr.kind {
            ExprKind::Reduce(reduction) => {
                let mut inner = context.clone();
                reduction
                    .domain
                    .reads
                    .iter_mut()
                    .try_for_each(|read| self.bound_reductions(&mut read.value, context))?;
                self.bound_domain(&mut reduction.domain, &mut inner)?;
                self.bound_reductions(&mut reduction.body, &inner)
            }
            ExprKind::If(parts) => {
                let [test, then, otherwise] = &mut **parts;
                self.bound_reductions(test, context)?;
                [(then, true), (otherwise, false)].into_iter().try_for_each(|(arm, taken)| {
                    let mut inner = context.clone();
                    inner.assume(implied(test, taken));
                    self.bound_reductions(arm, &inner)
                })
            }
            _ => expr
                .children_mut()
                .into_iter()
                .try_for_each(|child| self.bound_reductions(child, context)),
        }
    }

    fn bound_domain(&self, domain: &mut Domain, context: &mut Context) -> Result<()> {
        context.bound.extend(domain.reads.iter().map(|read| read.var));
        for each in &mut domain.loops {
            *each = self.bounded(each, std::slice::from_ref(&domain.cond), context)?;
            context.bound.push(each.var);
            context.assume(each.set());
        }
        let unmet =
            Cond::all(domain.cond.conjuncts().iter().filter(|part| !context.knows(part)).cloned());
        domain.cond = if unmet.is_true() {
            Cond::TRUE
        } else {
            self.plan.solver.simplify(&unmet, &context.facts)
        };
        context.assume(unmet);
        Ok(())
    }
}

/// The range of each field's slowest digit, which the map only implies.
fn digit_limits(map: &crate::tree::ItemMap) -> Cond {
    Cond::all(map.fields.iter().filter_map(|field| {
        let faster: i64 = field.digits[1..].iter().map(|digit| digit.1).product();
        let size = field.size.as_constant().filter(|_| field.offset == Aff::ZERO)?;
        Some(Cond::within(field.digits[0].0, (size + faster - 1) / faster))
    }))
}

//! A script being written, with the plan that it has led to so far.

use super::axes::Axis;
use crate::diagnostics::Result;
use crate::plan::{Plan, Stage};
use crate::script::{Directive, Name, Value, ValueKind};
use crate::transform::{self, tag_name};
use crate::tree::Role;
use kernel_ir::{ArrayId, ExprKind, Span, Tag, Var};
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

/// How much to attempt. A kernel whose schedules are all refused gets the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ambition {
    Full,
    /// The same, once every rule that a loop repeats has a launch of its own.
    Stored,
    /// As `Full`, but the host runs each loop in order that has more parallel loops inside it than round it.
    Hosted,
    /// Only parallel loops: no staging, and reductions stay as they are.
    Parallel,
}

impl Ambition {
    pub fn text(self) -> &'static str {
        match self {
            Ambition::Full => "with staging",
            Ambition::Stored => "with rules in scratch memory",
            Ambition::Hosted => "with loops on the host",
            Ambition::Parallel => "with parallel loops alone",
        }
    }
}

/// `None`, with the draft unchanged, where the launch has no form of that number.
pub type Drafted = Result<Option<()>>;

#[derive(Clone)]
pub struct Draft<'a> {
    pub plan: Plan<'a>,
    pub directives: Vec<Directive>,
    /// The registers that a CPU's tile was sized for.
    pub register_bytes: i64,
    span: Span,
}

/// A stage's identity, which stays right while stages come and go, and when a buffer takes its stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    /// The kernel's own, by its number.
    Written(usize),
    /// The `nth` of those that write a buffer.
    Added { target: ArrayId, nth: usize },
}

impl Statement {
    pub fn at(plan: &Plan, stage: usize) -> Statement {
        Statement::each(plan, &[stage])[0]
    }

    pub fn each(plan: &Plan, stages: &[usize]) -> Vec<Statement> {
        let writers = plan.writers();
        let one = |stage: &usize| match plan.stages[*stage].role {
            Role::Statement { id, .. } => Statement::Written(id),
            _ => {
                let (target, nth) = among_writers(plan, &writers, *stage);
                Statement::Added { target, nth }
            }
        };
        stages.iter().map(one).collect()
    }

    pub fn stage(self, plan: &Plan) -> usize {
        Statement::stages(plan, &[self])[0]
    }

    pub fn stages(plan: &Plan, statements: &[Statement]) -> Vec<usize> {
        let written = plan.stages.iter().enumerate().filter_map(|(at, stage)| match stage.role {
            Role::Statement { id, .. } => Some((id, at)),
            _ => None,
        });
        let (written, writers) = (BTreeMap::from_iter(written), LazyCell::new(|| plan.writers()));
        let one = |statement: &Statement| match statement {
            Statement::Written(id) => written[id],
            Statement::Added { target, nth } => writers[plan.name(*target)][*nth],
        };
        statements.iter().map(one).collect()
    }

    /// As directives name them now.
    pub fn names(plan: &Plan, statements: &[Statement]) -> Vec<String> {
        let writers = plan.writers();
        let one = |stage: usize| {
            let (target, nth) = among_writers(plan, &writers, stage);
            match plan.name(target) {
                name if writers[name].len() > 1 => format!("{name}.{nth}"),
                name => name.to_owned(),
            }
        };
        Statement::stages(plan, statements).into_iter().map(one).collect()
    }
}

/// What a stage writes first, and how many stages write that before it.
fn among_writers(
    plan: &Plan,
    writers: &BTreeMap<&str, Vec<usize>>,
    stage: usize,
) -> (ArrayId, usize) {
    let target = plan.stages[stage].work.assignments[0].target.array;
    (target, writers[plan.name(target)].partition_point(|at| *at < stage))
}

/// An argument of a directive.
pub struct Argument(ValueKind);

impl Argument {
    fn at(self, span: Span) -> Value {
        let mut value = Value { kind: self.0, span };
        match &mut value.kind {
            ValueKind::List(members) => members.iter_mut().for_each(|member| member.span = span),
            ValueKind::Pair(pair) => pair.iter_mut().for_each(|member| member.span = span),
            _ => {}
        }
        value
    }

    pub fn list<T: Into<Argument>>(members: impl IntoIterator<Item = T>) -> Argument {
        Argument(ValueKind::List(
            members.into_iter().map(|member| member.into().at(Span::default())).collect(),
        ))
    }

    /// A list, or its only member.
    pub fn each<T: Into<Argument>>(members: impl IntoIterator<Item = T>) -> Argument {
        match Argument::list(members).0 {
            ValueKind::List(mut members) if members.len() == 1 => Argument(members.remove(0).kind),
            list => Argument(list),
        }
    }
}

impl From<ValueKind> for Argument {
    fn from(kind: ValueKind) -> Argument {
        Argument(kind)
    }
}

impl From<&str> for Argument {
    fn from(word: &str) -> Argument {
        Argument(ValueKind::Word(word.to_owned()))
    }
}

impl From<&String> for Argument {
    fn from(word: &String) -> Argument {
        word.as_str().into()
    }
}

impl From<String> for Argument {
    fn from(word: String) -> Argument {
        Argument(ValueKind::Word(word))
    }
}

impl From<i64> for Argument {
    fn from(number: i64) -> Argument {
        Argument(ValueKind::Int(number))
    }
}

impl From<usize> for Argument {
    fn from(number: usize) -> Argument {
        (number as i64).into()
    }
}

impl From<Tag> for Argument {
    fn from(tag: Tag) -> Argument {
        tag_name(tag).into()
    }
}

/// The names of the loops that [`Draft::tile`] made.
#[derive(Default)]
pub struct Tiled {
    pub outer: Option<String>,
    /// It stands for all the parts.
    pub inner: Option<String>,
    /// `None` for a part of length 1.
    pub parts: Vec<Option<String>>,
}

type Tags = Vec<(String, Tag)>;

pub type Options = Vec<(&'static str, Argument)>;

impl<'a> Draft<'a> {
    pub fn new(plan: Plan<'a>, span: Span) -> Draft<'a> {
        Draft { plan, directives: Vec::new(), register_bytes: 0, span }
    }

    pub fn emit(&mut self, name: &str, args: Vec<Argument>, options: Options) -> Result<()> {
        let span = self.span;
        let named = |text: &str| Name { text: text.to_owned(), span };
        let directive = Directive {
            binding: None,
            name: named(name),
            args: args.into_iter().map(|arg| arg.at(span)).collect(),
            options: options.into_iter().map(|(key, value)| (named(key), value.at(span))).collect(),
            span,
        };
        let warned = self.plan.warnings.len();
        transform::apply(&mut self.plan, &directive)?;
        // A directive with no effect is left out, so that the script can be pasted as it is.
        if self.plan.warnings.drain(warned..).next().is_none() {
            self.directives.push(directive);
        }
        Ok(())
    }

    pub fn stages(&self, statements: &[Statement]) -> Vec<usize> {
        Statement::stages(&self.plan, statements)
    }

    pub fn names(&self, statements: &[Statement]) -> Argument {
        Argument::each(Statement::names(&self.plan, statements))
    }

    /// The `within` option, where other statements have loops of these names too.
    pub fn within(&self, statements: &[Statement], loops: &[&str]) -> Options {
        let (plan, chosen) = (&self.plan, BTreeSet::from_iter(self.stages(statements)));
        let clashes = plan
            .stages
            .iter()
            .enumerate()
            .filter(|(at, stage)| !chosen.contains(at) && !stage.is_boundary())
            .any(|(_, stage)| {
                let mut own = stage
                    .domains()
                    .into_iter()
                    .flat_map(|domain| domain.vars())
                    .filter(|var| !stage.borrows(*var));
                own.any(|var| loops.contains(&plan.vars.name(var)))
            });
        if clashes { vec![("within", self.names(statements))] } else { Vec::new() }
    }

    /// Returns the names of the outer and the inner loop.
    pub fn split(
        &mut self,
        on: &[Statement],
        name: &str,
        factor: i64,
        outer: Tag,
        inner: Tag,
    ) -> Result<[String; 2]> {
        let tags = [("outer_tag", outer), ("inner_tag", inner)]
            .into_iter()
            .filter(|(_, tag)| *tag != Tag::For);
        let mut options: Options = tags.map(|(key, tag)| (key, tag.into())).collect();
        let vars = &self.plan.program.vars;
        let is_users = |name: &str| (0..vars.count()).any(|var| vars.name(Var(var)) == name);
        let names = [("outer_iname", "outer"), ("inner_iname", "inner")].map(|(key, side)| {
            let mut new = format!("{name}_{side}");
            if is_users(&new) {
                while is_users(&new) {
                    new.push('_');
                }
                options.push((key, (&new).into()));
            }
            new
        });
        options.extend(self.within(on, &[name]));
        self.emit("split_iname", vec![name.into(), factor.into()], options)?;
        Ok(names)
    }

    /// Splits a loop into an outer one and parts of these lengths, slowest first. A loop that one
    /// tile is known to cover gets no outer one.
    pub fn tile(
        &mut self,
        on: &[Statement],
        axis: &Axis,
        outer: Tag,
        parts: &[(i64, Tag)],
    ) -> Result<Tiled> {
        let used = Vec::from_iter((0..parts.len()).filter(|at| parts[*at].0 > 1));
        let length = |used: &[usize]| used.iter().map(|at| parts[*at].0).product::<i64>();
        let last_tag = |used: &[usize]| if let [only] = used { parts[*only].1 } else { Tag::For };
        let (mut tiled, mut name) = (Tiled::default(), axis.name.clone());
        tiled.parts.resize(parts.len(), None);
        let is_whole = axis.extent.is_some_and(|extent| extent <= length(&used));
        let tag = if is_whole { last_tag(&used) } else { outer };
        if is_whole || used.is_empty() {
            self.tag(on, Some((name.clone(), tag)).filter(|_| tag != Tag::For).as_slice())?;
            tiled.outer = (!is_whole).then(|| name.clone());
        } else {
            let [outer, inner] = self.split(on, &name, length(&used), outer, last_tag(&used))?;
            (tiled.outer, name) = (Some(outer), inner);
        }
        tiled.inner = (is_whole || !used.is_empty()).then(|| name.clone());
        for (position, at) in used.iter().enumerate() {
            let mut own = name.clone();
            if let rest @ [_, ..] = &used[position + 1..] {
                [own, name] = self.split(on, &name, length(rest), parts[*at].1, last_tag(rest))?;
            }
            tiled.parts[*at] = Some(own);
        }
        Ok(tiled)
    }

    /// A name that no array and no rule has.
    pub fn fresh_name(&self, stem: &str) -> String {
        let mut taken = Vec::from_iter(self.plan.arrays.iter().map(|array| array.name.as_str()));
        for expr in self.plan.stages.iter().flat_map(|stage| stage.work.exprs()) {
            expr.walk(&mut |expr| {
                if let ExprKind::Rule(rule) = &expr.kind {
                    taken.push(&rule.name);
                }
            });
        }
        let mut name = stem.to_owned();
        while taken.iter().any(|other| other.starts_with(&name)) {
            name.push('_');
        }
        name
    }

    /// The stage that fills the first buffer made since there were this many arrays.
    pub fn filler(&self, arrays: usize) -> Statement {
        let fills = |stage: &Stage| stage.targets().any(|id| id.0 == arrays);
        Statement::at(&self.plan, self.plan.stages.iter().position(fills).unwrap_or(0))
    }

    pub fn tag(&mut self, on: &[Statement], tags: &[(String, Tag)]) -> Result<()> {
        if tags.is_empty() {
            return Ok(());
        }
        let pair = |(name, tag): &(String, Tag)| {
            Argument(ValueKind::Pair(Box::new(
                [Argument::from(name), (*tag).into()].map(|side| side.at(self.span)),
            )))
        };
        // Loops elsewhere that already have their tag need no excluding.
        let plan = &self.plan;
        let (chosen, mut names) = (BTreeSet::from_iter(self.stages(on)), Vec::new());
        let wanted: BTreeMap<&str, Tag> = tags.iter().map(|(name, tag)| (&**name, *tag)).collect();
        for (_, stage) in plan.stages.iter().enumerate().filter(|(at, _)| !chosen.contains(at)) {
            for each in stage.domains().into_iter().flat_map(|domain| &domain.loops) {
                let name = plan.vars.name(each.var);
                names.extend(wanted.get(name).filter(|tag| **tag != each.tag).map(|_| name));
            }
        }
        self.emit("tag_inames", tags.iter().map(pair).collect(), self.within(on, &names))
    }

    /// Makes vectors of the innermost loop of a buffer's stage.
    pub fn vectorise_last(&mut self, filler: Statement) -> Result<()> {
        let stage = &self.plan.stages[filler.stage(&self.plan)];
        let last = stage.domain.vars().pop().filter(|var| !stage.borrows(*var));
        let tag = last.map(|var| (self.plan.vars.name(var).to_owned(), Tag::Vector));
        self.tag(&[filler], tag.as_slice())
    }

    /// The same for its innermost loop of this length, or else its longest.
    pub fn vectorise_copy(&mut self, filler: Statement, length: i64) -> Result<()> {
        let stage = &self.plan.stages[filler.stage(&self.plan)];
        let own = stage.domain.vars().into_iter().filter(|var| !stage.borrows(*var));
        let axes = own.map(|var| Axis::new(&self.plan, &stage.domain.cond, var));
        let best = axes.max_by_key(|axis| axis.length().min(length));
        self.tag(&[filler], best.map(|axis| (axis.name, Tag::Vector)).as_slice())
    }

    /// Tags each statement's loops, with one directive for statements that agree on every name.
    pub fn tag_each(&mut self, mut tags: Vec<(Statement, Tags)>) -> Result<()> {
        #[derive(Default)]
        struct Agreeing<'p> {
            statements: Vec<Statement>,
            tags: Tags,
            /// `None` for a loop that stays as it is.
            wishes: BTreeMap<&'p str, Option<Tag>>,
        }
        tags.retain(|(_, tags)| !tags.is_empty());
        let stages = self.stages(&Vec::from_iter(tags.iter().map(|each| each.0)));
        let mut groups: Vec<Agreeing> = Vec::new();
        for ((statement, tags), at) in tags.into_iter().zip(stages) {
            let wish = |name| (name, tags.iter().find(|tag| tag.0 == name).map(|tag| tag.1));
            let wishes = Vec::from_iter(self.plan.loop_names(at).into_iter().map(wish));
            let agrees = |group: &Agreeing| {
                wishes.iter().all(|(name, own)| group.wishes.get(name).is_none_or(|tag| tag == own))
            };
            let at = groups.iter().position(agrees).unwrap_or(groups.len());
            groups.resize_with(groups.len().max(at + 1), Agreeing::default);
            let group = &mut groups[at];
            group.statements.push(statement);
            group.tags.extend(tags.into_iter().filter(|tag| !group.wishes.contains_key(&*tag.0)));
            group.wishes.extend(wishes);
        }
        let groups = Vec::from_iter(groups.into_iter().map(|each| (each.statements, each.tags)));
        groups.iter().try_for_each(|(statements, tags)| self.tag(statements, tags))
    }

    pub fn prioritize(&mut self, on: &[Statement], loops: &[&str]) -> Result<()> {
        self.emit(
            "prioritize_loops",
            loops.iter().map(|name| (*name).into()).collect(),
            self.within(on, loops),
        )
    }

    /// Stages arrays for the given stages only, and returns the first buffer's name.
    pub fn prefetch(
        &mut self,
        users: &[usize],
        arrays: &[ArrayId],
        sweep: Option<Argument>,
        mut options: Options,
    ) -> Result<String> {
        let plan = &self.plan;
        let uses = |at: &usize| plan.stages[*at].loads().iter().any(|id| arrays.contains(id));
        let (chosen, others): (Vec<usize>, Vec<usize>) =
            (0..plan.stages.len()).filter(uses).partition(|at| users.contains(at));
        if !others.is_empty() {
            options.push(("within", self.names(&Statement::each(plan, &chosen))));
        }
        let (args, buffer) = (
            [Argument::each(arrays.iter().map(|id| plan.name(*id)))].into_iter().chain(sweep),
            plan.arrays.len(),
        );
        self.emit("add_prefetch", args.collect(), options)?;
        Ok(self.plan.name(ArrayId(buffer)).to_owned())
    }

    /// Stores a buffer with its axes in this order, from the slowest.
    pub fn order_axes(&mut self, buffer: &str, order: &[usize]) -> Result<()> {
        if order.is_sorted() {
            return Ok(());
        }
        let level = |axis| order.iter().rev().position(|other| *other == axis).unwrap_or(0);
        let levels = (0..order.len()).map(|axis| format!("N{}", level(axis)));
        self.emit("tag_array_axes", vec![buffer.into(), Argument::list(levels)], Vec::new())
    }

    /// The statements with the stages that serve them.
    pub fn with_producers(&self, statements: &[Statement]) -> Vec<usize> {
        let mut found = self.stages(statements);
        let mut used: Vec<ArrayId> =
            found.iter().flat_map(|at| self.plan.stages[*at].arrays()).collect();
        for (at, stage) in
            self.plan.stages.iter().enumerate().rev().filter(|(_, stage)| stage.scope.is_some())
        {
            if self.plan.served_by(stage).iter().any(|id| used.contains(id)) {
                used.extend(stage.arrays());
                found.push(at);
            }
        }
        found.sort_unstable();
        found
    }
}

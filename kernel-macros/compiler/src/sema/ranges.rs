//! Which constraints bound an index where it is used, and its loop's limits.

use super::context::{Context, Reported, Res};
use crate::diagnostics::Diagnostic;
use crate::limits;
use kernel_ir::{
    Aff, Atom, Bound, Cond, DataRead, Domain, Expr, ExprKind, Loop, Op, Span, Subscript, Var,
};
use std::collections::BTreeSet;

/// What is known where an expression runs. Rule parameters appear only in `params`.
#[derive(Clone, Default)]
pub struct IndexScope {
    /// The statement's own indices and those of its blocks.
    pub indices: Vec<Var>,
    /// Those of reductions included, outermost first.
    pub loops: Vec<Loop>,
    pub known: Vec<Cond>,
    pub reads: Vec<BoundRead>,
    /// The argument of each rule parameter.
    pub params: Vec<(Var, Aff)>,
    /// The variables that copies of reductions have in place of the first walk's.
    pub renamed: Vec<(Var, Var)>,
    /// Whether data decides if the expression is reached.
    pub data_decides: bool,
    /// Whether an error further out leaves too little known to prove anything.
    pub broken: bool,
}

/// `var` holds the value of one of the domains' reads at `point`.
#[derive(Clone, PartialEq)]
pub struct BoundRead {
    pub read: Var,
    pub point: Vec<Aff>,
    pub var: Var,
}

/// An index that gets a loop.
#[derive(Clone, Copy)]
pub struct Entering {
    pub declared: Var,
    pub var: Var,
    pub span: Span,
}

pub fn too_many_indices() -> String {
    format!("this passes the limit of {} indices round one expression", limits::INDICES)
}

pub fn lookup<T: Clone>(pairs: &[(Var, T)], var: Var) -> Option<T> {
    pairs.iter().rev().find(|pair| pair.0 == var).map(|pair| pair.1.clone())
}

impl IndexScope {
    pub fn cond(&self) -> Cond {
        Cond::all(self.known.iter().cloned())
    }
}

/// The limits of `var`, if its constraints state them outright.
fn stated_limits(cond: &Cond, var: Var, hidden: &dyn Fn(Var) -> bool) -> Option<(Bound, Bound)> {
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    for part in cond.conjuncts().iter().filter(|part| part.any_var(|other| other == var)) {
        let Cond::NonNegative(aff) = part else { return None };
        let rest = aff.filter(|atom| *atom != Atom::Var(var)) + aff.constant;
        match aff.coefficient(var) {
            _ if rest.any_var(|other| other == var || hidden(other)) => return None,
            1 => starts.push(Bound::from(-rest)),
            -1 => ends.push(Bound::from(rest + 1)),
            _ => return None,
        }
    }
    (!starts.is_empty() && !ends.is_empty()).then(|| (Bound::max(starts), Bound::min(ends)))
}

impl Context<'_> {
    /// Gives a statement or a block its indices.
    pub fn enter_indices(
        &mut self,
        scope: &mut IndexScope,
        indices: &[Var],
        span: Span,
    ) -> Res<Domain> {
        let entering: Vec<Entering> =
            indices.iter().map(|var| Entering { declared: *var, var: *var, span }).collect();
        let domain = self.enter(scope, &entering, None)?;
        scope.indices.extend(indices);
        Ok(domain)
    }

    /// The loops for `entering`. A reduction also has the `outer` reductions, as (index, variable).
    pub fn enter(
        &mut self,
        scope: &mut IndexScope,
        entering: &[Entering],
        outer: Option<&[(Var, Var)]>,
    ) -> Res<Domain> {
        if let Some(last) =
            entering.last().filter(|_| scope.loops.len() + entering.len() > limits::INDICES)
        {
            return self.fail(last.span, too_many_indices());
        }
        if entering.iter().any(|index| self.declared.domains.indices[&index.declared].broken) {
            return Err(Reported);
        }
        let mut visible: Vec<(Var, Var)> =
            scope.indices.iter().map(|index| (*index, *index)).collect();
        visible.extend(outer.unwrap_or_default());
        visible.extend(entering.iter().map(|index| (index.declared, index.var)));
        let on_entering = entering
            .iter()
            .flat_map(|index| &self.declared.domains.indices[&index.declared].constraints);
        let mut applying: BTreeSet<usize> = on_entering.copied().collect();
        self.spend(applying.len());
        applying.retain(|at| {
            self.declared.domains.constraints[*at]
                .indices
                .iter()
                .all(|index| lookup(&visible, *index).is_some())
        });
        let constraints = || applying.iter().map(|at| &self.declared.domains.constraints[*at]);
        let stated = Cond::all(constraints().map(|constraint| constraint.cond.clone()));
        let read: BTreeSet<Var> =
            constraints().flat_map(|constraint| constraint.reads.iter().copied()).collect();

        let mut reads = Vec::new();
        for read in read {
            let indices = self.declared.domains.reads[&read].indices.iter();
            let point =
                indices.filter_map(|index| lookup(&visible, *index)).map(Aff::from).collect();
            let var = if outer.is_some() { self.fresh_like(read) } else { read };
            let bound = BoundRead { read, point, var };
            if !scope.reads.contains(&bound) {
                visible.push((read, var));
                reads.push(bound);
            }
        }
        let rename = |var: Var| lookup(&visible, var).map(Aff::from);
        let mut cond = stated.substitute(&rename);
        let mut loops = self.loops(&cond, entering, &reads);
        if loops.iter().any(Option::is_none) {
            let open: Vec<Var> = entering
                .iter()
                .zip(&loops)
                .filter(|pair| pair.1.is_none())
                .map(|pair| pair.0.declared)
                .collect();
            cond = cond & self.implied_bounds(&open, &stated, &visible).substitute(&rename);
            loops = self.loops(&cond, entering, &reads);
        }
        let loops = self.each(loops.into_iter().zip(entering), |context, (each, index)| {
            each.ok_or_else(|| context.unbounded(index, &visible, scope))
        })?;

        let is_read = |var: Var| reads.iter().any(|read| read.var == var);
        let (on_data, plain): (Vec<Cond>, Vec<Cond>) =
            cond.conjuncts().iter().cloned().partition(|part| part.any_var(is_read));
        scope.known.extend(plain);
        scope.loops.extend(loops.iter().cloned());
        let values = self.each(&reads, |context, read| {
            context.read_value(read, scope, entering, outer.is_some())
        })?;
        scope.known.extend(on_data);
        scope.data_decides |= !reads.is_empty();
        scope.reads.extend(reads);
        Ok(Domain { loops, cond, reads: values })
    }

    fn read_value(
        &mut self,
        read: &BoundRead,
        scope: &IndexScope,
        entering: &[Entering],
        reduction: bool,
    ) -> Res<DataRead> {
        let super::constraints::Read { mut value, indices } =
            self.declared.domains.reads[&read.read].clone();
        if let Some(own) =
            entering.iter().find(|index| reduction && indices.contains(&index.declared))
        {
            let message = format!(
                "a reduction over `{0}` cannot be limited by data that is read at `{0}`",
                self.name_of(own.var)
            );
            let error = Diagnostic::error(own.span, message)
                .help("test the data with `if` in the term instead");
            return Err(self.report(error.note(value.span, "the data is read here")));
        }
        value.bind(&indices, &read.point);
        self.finish(&mut value, scope)?;
        value.inline_rules();
        self.program.vars.describe(read.var, self.read_text(&value));
        Ok(DataRead { var: read.var, value })
    }

    /// For messages, which need only tell one bound from another.
    fn read_text(&self, value: &Expr) -> String {
        match &value.kind {
            ExprKind::Index(aff) => aff.show(&self.program.vars),
            ExprKind::Scalar(at) => self.program.scalars[*at].name.clone(),
            ExprKind::Op(Op::Cast, operands) => self.read_text(&operands[0]),
            ExprKind::Load(access) => {
                let subscripts = access.subscripts.iter().map(|subscript| match subscript {
                    Subscript::Proved(aff) => aff.show(&self.program.vars),
                    Subscript::Checked(expr) => self.read_text(expr),
                });
                let name = &self.program.array(access.array).name;
                match subscripts.collect::<Vec<_>>().join(", ") {
                    list if list.is_empty() => name.clone(),
                    list => format!("{name}[{list}]"),
                }
            }
            _ => "…".into(),
        }
    }

    /// `None` for an index that `cond` leaves unbounded.
    fn loops(&self, cond: &Cond, entering: &[Entering], reads: &[BoundRead]) -> Vec<Option<Loop>> {
        let each = |at: usize| {
            let var = entering[at].var;
            let inner = |other: Var| entering[at + 1..].iter().any(|index| index.var == other);
            let read_later = |other: Var| {
                let mut point =
                    reads.iter().filter(|read| read.var == other).flat_map(|read| &read.point);
                point.any(|aff| aff.any_var(|index| index == var || inner(index)))
            };
            let hidden = |other: Var| inner(other) || read_later(other);
            // A constraint on data that is read further in only filters this loop's points.
            let cond = Cond::all(
                cond.conjuncts().iter().filter(|part| !part.any_var(read_later)).cloned(),
            );
            let (start, end) = match cond.is_false() {
                true => (Bound::from(0), Bound::from(0)),
                false => stated_limits(&cond, var, &hidden)
                    .or_else(|| self.solver().limits(&cond, var, &hidden, &Cond::TRUE))?,
            };
            Some(Loop { start, end, ..Loop::unbounded(var) })
        };
        (0..entering.len()).map(each).collect()
    }

    /// The bounds on the `open` indices that follow through indices which are not in scope.
    fn implied_bounds(&mut self, open: &[Var], stated: &Cond, visible: &[(Var, Var)]) -> Cond {
        let mut reached: BTreeSet<Var> = open.iter().copied().collect();
        let (mut pending, mut linked) = (open.to_vec(), BTreeSet::new());
        while let Some(index) = pending.pop() {
            for at in &self.declared.domains.indices[&index].constraints {
                let constraint = &self.declared.domains.constraints[*at];
                if constraint.reads.is_empty() && linked.insert(*at) {
                    let absent = constraint
                        .indices
                        .iter()
                        .filter(|other| lookup(visible, **other).is_none());
                    pending.extend(absent.filter(|other| reached.insert(**other)));
                }
            }
        }
        self.spend(linked.len());
        let linked =
            linked.into_iter().map(|at| self.declared.domains.constraints[at].cond.clone());
        let hidden = |var: Var| reached.contains(&var) && !open.contains(&var);
        let implied = self.solver().project(&Cond::all(linked), &hidden);
        // What it says of sizes alone would let an empty range elsewhere empty this one.
        let bounds = implied.conjuncts().iter().filter(|part| {
            part.is_false()
                || part.any_var(|var| open.contains(&var)) && !stated.conjuncts().contains(part)
        });
        Cond::all(bounds.cloned())
    }

    fn unbounded(
        &mut self,
        index: &Entering,
        visible: &[(Var, Var)],
        scope: &IndexScope,
    ) -> Reported {
        let declared = &self.declared.domains.indices[&index.declared];
        let constraints =
            || declared.constraints.iter().map(|at| &self.declared.domains.constraints[*at]);
        let linked_to_broken = constraints()
            .flat_map(|c| &c.indices)
            .any(|other| self.declared.domains.indices[other].broken);
        if self.declared.facts_lost || scope.broken || linked_to_broken {
            return Reported;
        }
        let name = self.name_of(index.var);
        let reads = constraints().flat_map(|constraint| &constraint.reads);
        let needed = reads
            .flat_map(|read| &self.declared.domains.reads[read].indices)
            .find(|other| **other != index.declared);
        let error = match needed {
            _ if let Some(bound) = self.missing_bound(index.declared) => {
                let message =
                    format!("`{name}` is bounded by `{bound}`, which is not in scope here");
                Diagnostic::error(index.span, message)
                    .help(format!("compute it first, with `let {bound} = …;`"))
            }
            Some(other) => {
                let (in_scope, other) = (lookup(visible, *other).is_some(), self.name_of(*other));
                let message = format!(
                    "the bounds of `{name}` are read at `{other}`, which has no value where `{name}` starts"
                );
                Diagnostic::error(index.span, message).help(match in_scope {
                    true => format!("list `{other}` before `{name}` in the domain, and bound `{name}` on both sides"),
                    false => format!("put this inside `for {other} {{ … }}`"),
                })
            }
            None => {
                let signs =
                    constraints().flat_map(|constraint| constraint.cond.conjuncts()).map(|cond| {
                        match cond {
                            Cond::NonNegative(aff) => aff.coefficient(index.declared).signum(),
                            _ => 0,
                        }
                    });
                let signs: Vec<i64> = signs.collect();
                let side = match (signs.contains(&1), signs.contains(&-1)) {
                    (true, false) => "no upper bound",
                    (false, true) => "no lower bound",
                    _ => "no finite range",
                };
                Diagnostic::error(declared.span, format!("the index `{name}` has {side}"))
                    .help(format!("bound it on both sides, as in `0 <= {name} < n`"))
            }
        };
        self.report(error)
    }
}

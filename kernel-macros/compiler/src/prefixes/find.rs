//! Which reductions are prefixes: their terms stay while one end of their range moves.

use super::Rewriter;
use super::operator::operation;
use crate::analysis::{free_vars, has_reduction, implied};
use kernel_ir::{
    Aff, ArrayId, Cond, Domain, Expr, ExprKind, Loop, Op, ReduceOp, Reduction, Statement, Type, Var,
};

/// A reduction of at most this many terms stays as it is, and so does one with this few ends.
const SHORT: i64 = 64;
const FEW_ENDS: i64 = 8;

/// What stands round a part of a statement.
#[derive(Clone, PartialEq)]
pub struct Place {
    /// The statement's loops, then those of reductions.
    pub domain: Domain,
    /// The conditions on data, outermost first.
    pub guards: Vec<Expr>,
}

#[derive(Clone)]
pub struct Prefix {
    pub statement: usize,
    pub place: Place,
    /// With one loop, over `j`.
    pub reduction: Reduction,
    /// The index that moves its end. With none, it is a long `reduce` of all its terms.
    pub axis: Option<Var>,
    /// Its range is where `sign * j <= bound` and the `rest` hold.
    pub sign: i64,
    pub bound: Aff,
    pub rest: Cond,
    /// How many of the statement's blocks its terms must stay in.
    pub depth: usize,
    /// The guards that are the same all along the axis.
    pub guards: Vec<Expr>,
    /// The other indices that it depends on, from that depth on, outermost first.
    pub batch: Vec<Var>,
}

impl Prefix {
    pub fn var(&self) -> Var {
        self.reduction.domain.loops[0].var
    }

    pub fn part(&self) -> usize {
        self.reduction.op.part()
    }

    /// Whether the two are parts of one value.
    pub fn is_twin(&self, other: &Prefix) -> bool {
        (&self.place.domain, &self.guards) == (&other.place.domain, &other.guards)
            && whole_value(&self.reduction) == whole_value(&other.reduction)
    }
}

/// What is equal for the parts of one value.
pub fn whole_value(reduction: &Reduction) -> Expr {
    let kind =
        ExprKind::Reduce(Reduction { op: reduction.op.at_part(0), ..reduction.clone() }.into());
    Expr { kind, ty: Type::BOOL, span: Default::default() }.canonical()
}

pub fn is_fold(expr: &Expr) -> bool {
    has_reduction(expr, |reduction| matches!(reduction.op, ReduceOp::Custom(_)))
}

fn may_be_prefix(expr: &Expr, sizes: &[Var]) -> bool {
    let moves = |reduction: &Reduction| {
        let (own, domain) = (reduction.domain.vars(), &reduction.domain);
        domain.reads.is_empty()
            && domain.cond.any_var(|var| !own.contains(&var) && !sizes.contains(&var))
    };
    is_fold(expr) || has_reduction(expr, moves)
}

pub fn may_hold_prefix(statement: &Statement, sizes: &[Var]) -> bool {
    statement.work.exprs().into_iter().any(|expr| may_be_prefix(expr, sizes))
}

/// Writes out the rules that `wanted` accepts.
pub fn open_rules(statement: &mut Statement, wanted: &dyn Fn(&Expr) -> bool) {
    for expr in statement.work.exprs_mut().into_iter().filter(|expr| wanted(expr)) {
        expr.check_inlined_size();
        expr.rewrite(&mut |expr| {
            let is_wanted = wanted(expr);
            if is_wanted {
                expr.open_rule();
            }
            is_wanted
        });
    }
}

type Visit<'v> = &'v mut dyn FnMut(&mut Expr, &Place) -> bool;

/// Visits each reduction outside rules, and then those inside it if `visit` says to.
pub fn each_reduction(statement: &mut Statement, visit: Visit) {
    let mut place = Place { domain: statement.domain.clone(), guards: Vec::new() };
    let guards = statement.work.guards.len();
    for (at, expr) in statement.work.exprs_mut().into_iter().enumerate() {
        walk(expr, &place, visit);
        if at < guards {
            place = place.given(expr, true);
        }
    }
}

fn walk(expr: &mut Expr, place: &Place, visit: Visit) {
    if matches!(expr.kind, ExprKind::Reduce(_)) && !visit(expr, place) {
        return;
    }
    match &mut expr.kind {
        ExprKind::Rule(_) => {}
        ExprKind::If(parts) => {
            let [test, then, otherwise] = &mut **parts;
            walk(test, place, visit);
            walk(then, &place.given(test, true), visit);
            walk(otherwise, &place.given(test, false), visit);
        }
        ExprKind::Reduce(reduction) => {
            let inner = place.inside(&reduction.domain);
            walk(&mut reduction.body, &inner, visit);
        }
        _ => expr.children_mut().into_iter().for_each(|child| walk(child, place, visit)),
    }
}

impl Place {
    fn given(&self, test: &Expr, outcome: bool) -> Place {
        let mut place = self.clone();
        place.domain.cond = place.domain.cond & implied(test, outcome);
        if !matches!(test.kind, ExprKind::Holds(_)) {
            let negated = || operation(Op::Not, vec![test.clone()], Type::BOOL, test.span);
            place.guards.push(if outcome { test.clone() } else { negated() });
        }
        place
    }

    pub fn inside(&self, domain: &Domain) -> Place {
        let mut place = self.clone();
        place.domain.loops.extend_from_slice(&domain.loops);
        place.domain.reads.extend_from_slice(&domain.reads);
        place.domain.cond = place.domain.cond & domain.cond.clone();
        place
    }
}

/// A reduction over one of its loops, of reductions over the others, if its range allows.
fn nested(reduction: &Reduction, at: usize) -> Option<Reduction> {
    let mut inner = reduction.clone();
    let each = inner.domain.loops.remove(at);
    if inner.domain.loops.is_empty() {
        return Some(reduction.clone());
    }
    let (others, parts) = (inner.domain.vars(), reduction.domain.cond.conjuncts().iter().cloned());
    let (own, rest): (Vec<Cond>, Vec<Cond>) =
        parts.partition(|part| part.any_var(|var| var == each.var));
    let limits = Cond::all(inner.domain.loops.iter().map(Loop::set));
    if Cond::all(own.iter().cloned().chain([each.set()])).any_var(|var| others.contains(&var))
        || limits.any_var(|var| var == each.var)
    {
        return None;
    }
    (inner.domain.cond, inner.origin) =
        (Cond::all(rest), others.into_iter().map(Aff::from).collect());
    let body = Expr { kind: ExprKind::Reduce(inner.into()), ..reduction.body.clone() };
    let (origin, domain) = (
        vec![each.var.into()],
        Domain { loops: vec![each], cond: Cond::all(own), reads: Vec::new() },
    );
    Some(Reduction { op: reduction.op, domain, origin, body })
}

impl Rewriter {
    /// A statement's prefixes, outer ones first. If it has any, they are left in plain view.
    pub(super) fn prefixes(&mut self, at: usize) -> Vec<Prefix> {
        let (statement, sizes) = (&self.program.statements[at], &self.program.sizes);
        if !may_hold_prefix(statement, sizes)
            || statement.domain.vars().iter().any(|var| self.cuts.contains(var))
        {
            return Vec::new();
        }
        let (mut opened, mut found) = (statement.clone(), Vec::new());
        open_rules(&mut opened, &|expr| may_be_prefix(expr, sizes));
        each_reduction(&mut opened, &mut |expr, place| {
            if let Some(prefix) = self.prefix(at, expr, place) {
                expr.kind = ExprKind::Reduce(prefix.reduction.clone().into());
                found.push(prefix);
            }
            true
        });
        if !found.is_empty() {
            self.program.statements[at] = opened;
        }
        found
    }

    /// Replaces those of a statement's prefixes for which there is a value.
    pub(super) fn replace(&mut self, at: usize, value: &dyn Fn(&Prefix) -> Option<Expr>) {
        let mut statement = self.program.statements[at].clone();
        each_reduction(&mut statement, &mut |expr, place| {
            let new = self.prefix(at, expr, place).and_then(|prefix| value(&prefix));
            new.map(|new| *expr = new).is_none()
        });
        self.program.statements[at] = statement;
    }

    fn has_more_than(&self, count: i64, set: &Cond, var: Var) -> bool {
        let (least, greatest) = self.solver.range(set, &var.into());
        least.zip(greatest).is_none_or(|(least, greatest)| greatest.saturating_sub(least) >= count)
    }

    fn prefix(&self, at: usize, expr: &Expr, place: &Place) -> Option<Prefix> {
        let ExprKind::Reduce(whole) = &expr.kind else { return None };
        let set = place.inside(&whole.domain).domain;
        if !set.reads.is_empty() || self.solver.is_empty(&set.cond) {
            return None;
        }
        let is_custom = matches!(whole.op, ReduceOp::Custom(_));
        let is_long = |loop_at: &usize| {
            self.has_more_than(SHORT, &set.cond, whole.domain.loops[*loop_at].var)
        };
        let mut reductions =
            (0..whole.domain.loops.len()).filter(is_long).filter_map(|own| nested(whole, own));
        reductions.find_map(|reduction| {
            let (each, parts) = (&reduction.domain.loops[0], reduction.domain.cond.conjuncts());
            let mut in_terms = free_vars(&reduction.body, &self.program.sizes);
            let end_along = |axis: Var| {
                let (moving, rest): (Vec<Cond>, Vec<Cond>) =
                    parts.iter().cloned().partition(|part| part.any_var(|var| var == axis));
                let [Cond::NonNegative(end)] = &moving[..] else { return None };
                let sign = -end.coefficient(each.var);
                let bound = end.add_scaled(&each.var.into(), sign);
                let fits =
                    sign.abs() == 1 && !bound.mentions(each.var) && !in_terms.contains(&axis);
                (fits && (is_custom || self.has_more_than(FEW_ENDS, &place.domain.cond, axis)))
                    .then(|| (Some(axis), sign, bound, Cond::all(rest)))
            };
            let total = || {
                Some((
                    None,
                    1,
                    each.end.as_aff().filter(|_| is_custom)?.clone() - 1,
                    reduction.domain.cond.clone(),
                ))
            };
            let (axis, sign, bound, rest) =
                place.domain.vars().into_iter().rev().find_map(end_along).or_else(total)?;

            let vars = place.domain.vars();
            let outside =
                &vars[..vars.iter().position(|var| Some(*var) == axis).unwrap_or(vars.len())];
            let is_steady = |guard: &&Expr| {
                free_vars(guard, &self.program.sizes).iter().all(|var| outside.contains(var))
            };
            let guards = Vec::from_iter(place.guards.iter().take_while(is_steady).cloned());
            let depth = self.depth_for(at, guards.iter().chain([&reduction.body]))?;
            // Its terms are computed whether or not they are used.
            let can_end = self.program.statements[at].blocks[depth..]
                .iter()
                .any(|own| self.program.exited_blocks().contains(own));
            if depth > outside.len()
                || (can_end || guards.len() < place.guards.len()) && reduction.body.may_fault()
            {
                return None;
            }
            in_terms.extend(guards.iter().flat_map(|guard| free_vars(guard, &[])));
            let is_used = |var: &Var| {
                Some(*var) != axis
                    && (in_terms.contains(var) || reduction.domain.cond.any_var(|own| own == *var))
            };
            let batch = vars[depth..].iter().copied().filter(is_used).collect();
            Some(Prefix {
                statement: at,
                place: place.clone(),
                reduction,
                axis,
                sign,
                bound,
                rest,
                depth,
                guards,
                batch,
            })
        })
    }

    /// The outermost loop round a statement in which nothing that the expressions read is written.
    fn depth_for<'e>(&self, at: usize, exprs: impl Iterator<Item = &'e Expr>) -> Option<usize> {
        let mut sources: Vec<ArrayId> = Vec::new();
        for expr in exprs {
            expr.walk(&mut |expr| {
                if let ExprKind::Load(access) = &expr.kind {
                    sources.push(access.array);
                }
            });
        }
        (0..=self.program.statements[at].blocks.len()).find(|depth| {
            let inside = &self.program.statements[self.block_round(at, *depth)];
            inside
                .iter()
                .flat_map(|each| &each.work.assignments)
                .all(|each| !sources.contains(&each.target.array))
        })
    }
}

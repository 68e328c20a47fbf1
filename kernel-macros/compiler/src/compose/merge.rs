//! Makes one statement of two that write the same elements, one after the other.

use super::blocks::is_exit;
use super::editor::{Editor, accesses, is_long, renaming, sources};
use super::values::{add, choose, has_reduction, is_zero, like, loaded, neg, size, where_holds};
use kernel_ir::{Access, Aff, ArrayId, Cond, Expr, ExprKind, Op, Statement, Var};

/// A value with no more operations than this may be written twice.
const SMALL: usize = 8;

fn is_load_of(expr: &Expr, target: &Access) -> bool {
    matches!(&expr.kind, ExprKind::Load(access)
        if access.array == target.array && access.subscripts == target.subscripts)
}

/// How often a statement reads the element that it stores. `None` if it reads others of that array.
pub fn own_loads(statement: &Statement) -> Option<usize> {
    let (mut copy, mut count) = (statement.clone(), 0);
    let store = &mut copy.work.assignments[0];
    store.value.rewrite(&mut |expr| {
        if is_load_of(expr, &store.target) {
            (*expr, count) = (like(0.0, expr), count + 1);
        }
        !matches!(expr.kind, ExprKind::Rule(_))
    });
    let array = store.target.array;
    (!sources(&copy).contains(&array)).then_some(count)
}

/// What `value` adds to the target, if it is the target plus or minus other terms.
pub fn increment(value: &Expr, target: &Access) -> Option<Expr> {
    let is_float = value.ty.scalar().is_inexact();
    match &value.kind {
        _ if is_load_of(value, target) => Some(like(0.0, value)),
        ExprKind::Op(Op::Cast, inner) if is_float && inner[0].ty.lanes() == value.ty.lanes() => {
            let is_float = inner[0].ty.scalar().is_inexact();
            let rest = increment(&inner[0], target).filter(|_| is_float)?;
            Some(super::values::cast(rest, value.ty))
        }
        ExprKind::Op(Op::Add, parts) => {
            (0..2).find_map(|at| Some(add(increment(&parts[at], target)?, parts[1 - at].clone())))
        }
        ExprKind::Op(Op::Sub, parts) => {
            Some(add(increment(&parts[0], target)?, neg(parts[1].clone())))
        }
        _ => None,
    }
}

/// A statement as a function of the element that it stores.
struct Function {
    /// Whether it stores that element.
    cond: Cond,
    values: Vec<(Var, Aff)>,
}

impl Editor<'_> {
    /// The subscripts of a statement's one plain store, if each iteration of its own loops has another element.
    pub fn stored_once(&mut self, statement: &Statement) -> Option<Vec<Aff>> {
        let [store] = &statement.work.assignments[..] else { return None };
        let point = store
            .target
            .point()
            .filter(|_| !store.target.is_checked() && store.atomic.is_none())?;
        let [_, own] = self.divide(statement, statement.blocks.len());
        let left = self.preimage(&own.domain.loops, &Cond::TRUE, &point, &point).left;
        (left.is_empty() && own.domain.reads.is_empty()).then_some(point)
    }

    /// A statement's value, with `old` for the element that it stores.
    pub fn with_own_value(&self, statement: &Statement, old: &Expr) -> Expr {
        let store = &statement.work.assignments[0];
        let mut value = store.value.clone();
        value.rewrite(&mut |expr| {
            let step = (self.may_regroup && is_zero(old)).then(|| increment(expr, &store.target));
            if let Some(step) =
                step.flatten().filter(|step| !loaded([step]).contains(&store.target.array))
            {
                *expr = step;
                return false;
            }
            let is_own = is_load_of(expr, &store.target);
            if is_own {
                *expr = old.clone();
            }
            !is_own && !matches!(expr.kind, ExprKind::Rule(_))
        });
        value
    }

    fn function(&mut self, statement: &Statement, own: &[Aff], point: &[Aff]) -> Function {
        let loops = &statement.domain.loops[statement.blocks.len()..];
        let found = self.preimage(loops, &statement.domain.cond, own, point);
        Function { cond: found.cond, values: found.values }
    }

    /// Merges the writers of the arrays that are `wanted`. Unless `is_eager`, only where that costs nothing.
    pub fn merge_writers(&mut self, wanted: &dyn Fn(ArrayId) -> bool, is_eager: bool) {
        let mut statements = std::mem::take(&mut self.program.statements);
        let mut progress = true;
        while std::mem::take(&mut progress) {
            // The later first, since a statement cannot move past one that changes what it reads.
            for at in (0..statements.len()).rev() {
                let [store] = &statements[at].work.assignments[..] else { continue };
                let array = store.target.array;
                let mut later = (at + 1..statements.len()).filter(|_| wanted(array));
                if let Some(next) = later.find(|next| accesses(&statements[*next], array))
                    && let Some(merged) = self.merged(&statements[at..=next], is_eager)
                {
                    statements[next] = merged;
                    statements.remove(at);
                    progress = true;
                }
            }
        }
        self.program.statements = statements;
    }

    /// What does the work of the first statement and the last, in the place of the last.
    fn merged(&mut self, statements: &[Statement], is_eager: bool) -> Option<Statement> {
        let [first, between @ .., second] = statements else { return None };
        let store = first.work.assignments.first()?;
        let is_alike = first.blocks == second.blocks
            && first.domain.reads == second.domain.reads
            && !statements.iter().any(is_exit)
            && first.work.guards.is_empty()
            && second.work.guards.is_empty()
            && second.work.assignments.first()?.target.array == store.target.array;
        let loads = own_loads(is_alike.then_some(second)?)?;
        let is_small = size(&store.value) <= SMALL;
        let (here, there) = (self.stored_once(first)?, self.stored_once(second)?);
        if own_loads(first).is_none() || loads > 1 && !is_small || self.may_change(first, between) {
            return None;
        }
        let at_first = self.function(second, &there, &here);
        if self.solver.implies(&first.domain.cond, &at_first.cond) {
            let earlier = self.function(first, &here, &there);
            let cond = self.solver.simplify(&earlier.cond, &second.domain.cond);
            let mut value = self.with_fresh_reductions(&store.value);
            value.substitute(&renaming(&earlier.values));
            if !is_eager && !cond.is_true() && has_reduction(&value, is_long) {
                return None;
            }
            let mut merged = second.clone();
            let old = Expr::load(second.work.assignments[0].target.clone(), value.ty);
            merged.work.assignments[0].value =
                self.with_own_value(second, &choose(cond, value, old));
            return Some(merged);
        }

        let at_second = self.function(first, &here, &there);
        let is_cheap = first.domain.loops.len() == second.domain.loops.len()
            && !has_reduction(&second.work.assignments[0].value, is_long);
        if !(is_eager || is_cheap) || !self.solver.implies(&second.domain.cond, &at_second.cond) {
            return None;
        }
        let cond = self.solver.simplify(&at_first.cond, &first.domain.cond);
        let mut merged = first.clone();
        let mut later = self.with_fresh_reductions(&second.work.assignments[0].value);
        later.substitute(&renaming(&at_first.values));
        let mut target = second.work.assignments[0].target.clone();
        target.substitute(&renaming(&at_first.values));
        let step =
            increment(&later, &target).filter(|_| !is_small && self.may_regroup && loads == 1);
        merged.work.assignments[0].value = match step {
            Some(step) => add(store.value.clone(), where_holds(cond, step)),
            None => {
                let mut moved = first.clone();
                (moved.work.assignments[0].target, moved.work.assignments[0].value) =
                    (target, later);
                choose(cond, self.with_own_value(&moved, &store.value), store.value.clone())
            }
        };
        Some(self.with_loops_of(merged, &here, second, &there))
    }

    /// Uses the other statement's variables for the same axes, so that neighbours still share a launch.
    fn with_loops_of(
        &self,
        mut own: Statement,
        here: &[Aff],
        other: &Statement,
        there: &[Aff],
    ) -> Statement {
        let depth = own.blocks.len();
        let (mine, theirs) =
            (own.domain.vars().split_off(depth), other.domain.vars().split_off(depth));
        let pair = |(a, b): (&Aff, &Aff)| {
            let var = a.as_var().filter(|var| mine.contains(var))?;
            Some((var, Aff::from(*theirs.iter().find(|var| b.mentions(**var))?)))
        };
        let pairs = Vec::from_iter(here.iter().zip(there).filter_map(pair));
        let new = std::collections::BTreeSet::from_iter(pairs.iter().map(|pair| &pair.1));
        if pairs.len() == mine.len() && new.len() == mine.len() {
            let with = renaming(&pairs);
            own.domain.substitute(&with);
            own.work.substitute(&with);
            for each in &mut own.domain.loops[depth..] {
                each.var = with(each.var).and_then(|aff| aff.as_var()).unwrap_or(each.var);
            }
        }
        own
    }

    pub fn with_fresh_reductions(&mut self, expr: &Expr) -> Expr {
        let mut copy = expr.clone();
        copy.rewrite(&mut |expr| {
            if let ExprKind::Reduce(reduction) = &mut expr.kind {
                **reduction = self.rebound(reduction);
            }
            !matches!(expr.kind, ExprKind::Rule(_))
        });
        copy
    }
}

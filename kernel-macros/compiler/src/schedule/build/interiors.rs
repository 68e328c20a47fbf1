//! The condition under which a second copy of some code can do without its tests for the edges of arrays.

use super::versions::worst_case;
use super::{Builder, Context, Pending, has_barrier};
use crate::plan::{Plan, Stage};
use kernel_ir::{Aff, Cond, Expr, ExprKind};

/// The most points across an edge, and the fewest across an interior.
const THIN: i64 = 16;
const THICK: i64 = 128;
/// Fewer tests cost less than a second copy would.
const FEWEST_TESTS: usize = 3;

/// A value that is negative only at an edge, with what holds where it is tested.
pub struct Edge {
    value: Aff,
    cond: Cond,
}

pub fn edges(plan: &Plan, stage: &Stage) -> Vec<Edge> {
    let mut found = Vec::new();
    // A padded tile has a copy of its own, and peers must shuffle together.
    let is_plain = !stage.targets().any(|id| plan.padded.contains(&id))
        && !stage.loads().iter().any(|id| plan.exchanged.contains_key(id));
    for expr in stage.work.exprs().into_iter().filter(|_| is_plain) {
        in_expr(plan, expr, &stage.domain.cond, &mut found);
    }
    found
}

fn in_expr(plan: &Plan, expr: &Expr, cond: &Cond, found: &mut Vec<Edge>) {
    let inner;
    let cond = match &expr.kind {
        ExprKind::Holds(test) => return in_test(plan, test, cond, found),
        // Only one load differs at an edge that clamps or wraps.
        ExprKind::If(parts)
            if let ExprKind::Load(bent) = &parts[2].kind
                && bent.point().is_some_and(|point| !point.iter().all(Aff::is_affine)) =>
        {
            return;
        }
        ExprKind::Reduce(reduction) => {
            inner = cond.clone() & reduction.domain.cond.clone();
            &inner
        }
        _ => cond,
    };
    expr.children().into_iter().for_each(|child| in_expr(plan, child, cond, found));
}

fn in_test(plan: &Plan, test: &Cond, cond: &Cond, found: &mut Vec<Edge>) {
    let (value, least_inside) = match test {
        Cond::And(parts) | Cond::Or(parts) => {
            return parts.iter().for_each(|part| in_test(plan, part, cond, found));
        }
        Cond::NonNegative(value) => (value, 0),
        Cond::Zero(value) => (value, 1),
    };
    if !value.is_affine() || !value.any_var(|var| !plan.is_size(var)) {
        return;
    }
    let (least, greatest) = plan.solver.range(cond, value);
    let value = match (least.unwrap_or(i64::MIN), greatest.unwrap_or(i64::MAX)) {
        (least, greatest) if least >= -THIN && greatest >= THICK => value.clone() - least_inside,
        (least, greatest) if greatest <= THIN && least <= -THICK => -value.clone() - 1,
        _ => return,
    };
    found.push(Edge { value, cond: cond.clone() });
}

impl Builder<'_> {
    /// When all that the entries do from here inward is away from the edges. That is asked once, as far
    /// out as it can be known.
    pub(super) fn interior(&self, entries: &[Pending], context: &mut Context) -> Cond {
        let in_matrices = self.stages(entries).any(|(at, _)| self.nest.placed[at].matrix.is_some());
        if !context.in_items || context.knows_interior || in_matrices || has_barrier(entries) {
            return Cond::TRUE;
        }
        let all = self.stages(entries).flat_map(|(at, _)| &self.edges[at]);
        let worst = all.map(|edge| worst_case(&edge.value, &edge.cond, context));
        match worst.collect::<Option<Vec<Cond>>>() {
            Some(mut parts) if parts.len() >= FEWEST_TESTS => {
                context.knows_interior = true;
                parts.retain(|part| !part.is_false());
                self.plan.solver.simplify(&Cond::all(parts), &context.facts)
            }
            _ => Cond::TRUE,
        }
    }
}

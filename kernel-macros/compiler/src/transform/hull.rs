//! Fills in the corners of a stencil's footprint. The exact set is a union with a part for each
//! use, and the parts multiply down a chain of stencils.

use super::footprint::Footprint;
use crate::plan::{Plan, Use, tidy};
use kernel_ir::{Aff, Cond, Expr, ExprKind, Var};

/// Uses further apart than this would leave much of the box unused.
const WIDEST_STENCIL: i64 = 16;

/// The box round uses that differ only by constants, if the values can be computed all over it.
/// A stage with a launch of its own may read what other launches write.
pub fn hull<'v>(
    plan: &Plan,
    footprint: &Footprint,
    uses: &[&Use],
    values: impl IntoIterator<Item = &'v (Vec<Var>, Expr)>,
    has_own_launch: bool,
) -> Option<Cond> {
    let first = uses[0];
    let (mut near, mut spread_axes) = (vec![first.cond.clone()], 0);
    for (axis, centre) in first.point.iter().enumerate() {
        let shift = |each: &&Use| {
            (each.point[axis].clone() - centre).as_constant().filter(|_| each.cond == first.cond)
        };
        let shifts: Vec<i64> = uses.iter().map(shift).collect::<Option<_>>()?;
        let (least, greatest) = (*shifts.iter().min()?, *shifts.iter().max()?);
        greatest.checked_sub(least).filter(|width| *width <= WIDEST_STENCIL)?;
        spread_axes += usize::from(least < greatest);
        let shift = footprint.point[axis].clone() - centre;
        near.push(match least < greatest {
            true => Cond::at_most(least, &shift) & Cond::at_most(shift, greatest),
            false => Cond::zero(shift),
        });
    }
    if spread_axes < if has_own_launch { 1 } else { 2 } {
        return None;
    }
    let cond = footprint.reached(plan, &Cond::all(near));
    for (params, value) in values {
        let at = |var| Some(footprint.point[params.iter().position(|p| *p == var)?].clone());
        let safe = defined(plan, value, has_own_launch)?.substitute(&at);
        plan.solver.implies(&cond, &safe).then_some(())?;
    }
    Some(tidy(cond))
}

/// A condition under which the value reads only elements of arguments, and cannot fault.
fn defined(plan: &Plan, value: &Expr, may_change: bool) -> Option<Cond> {
    value.fold(&mut |expr, parts: Vec<Option<Cond>>| {
        let inner = Cond::all(parts.into_iter().collect::<Option<Vec<_>>>()?);
        Some(strongest(match &expr.kind {
            _ if expr.is_checked_division() => return None,
            ExprKind::Load(access) => {
                let array = &plan.arrays[access.array.0];
                if access.is_checked()
                    || array.is_temporary()
                    || !(may_change || array.is_read_only())
                {
                    return None;
                }
                let axes = access.point()?.into_iter().zip(&array.shape);
                Cond::all(
                    axes.map(|(index, extent)| extent.above(&index) & Cond::non_negative(index)),
                )
            }
            ExprKind::Rule(used) => inner.substitute(&|var| {
                Some(used.args[used.params.iter().position(|p| *p == var)?].clone())
            }),
            ExprKind::Reduce(reduction) if reduction.domain.reads.is_empty() => {
                let (vars, outside) =
                    (reduction.domain.vars(), reduction.domain.cond.clone() & !inner);
                !plan.solver.project(&outside, &|var| vars.contains(&var))
            }
            ExprKind::Reduce(_) => return None,
            _ => inner,
        }))
    })
}

/// Of the inequalities that differ only in their constants, keeps the one that implies the rest.
fn strongest(cond: Cond) -> Cond {
    let mut parts = cond.conjuncts().to_vec();
    parts.sort();
    let alike = |a: &Aff, b: &Aff| a.terms() == b.terms();
    parts.dedup_by(|later, kept| match (&*later, &*kept) {
        (Cond::NonNegative(a), Cond::NonNegative(b)) => alike(a, b),
        (a, b) => a == b,
    });
    Cond::all(parts)
}

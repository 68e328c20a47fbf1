//! Fills in the corners of a stencil's footprint. The exact set is a union with a part for each
//! use, and the parts multiply down a chain of stencils.

use super::footprint::Footprint;
use crate::analysis::implied;
use crate::plan::{Plan, Use, interval, primed, tidy};
use kernel_ir::{Aff, ArrayId, Bound, Cond, Expr, ExprKind, Var};

/// Uses further apart than this would leave much of the box unused.
const WIDEST_STENCIL: i64 = 16;

/// The box round uses that differ only by constants and short reductions, if the values can be computed all over it.
/// A stage with a launch of its own may read what other launches write.
pub fn hull<'v>(
    plan: &Plan,
    footprint: &Footprint,
    uses: &[&Use],
    values: impl IntoIterator<Item = &'v (Vec<Var>, Expr)>,
    has_own_launch: bool,
) -> Option<Cond> {
    let (first, domain) = (uses[0], &plan.stages[uses[0].stage].domain);
    let is_own = |var| plan.is_size(var) || domain.loops.iter().any(|each| each.var == var);
    let centre = |index: &Aff| index.filter(|atom| !atom.any_var(|var| !is_own(var)));
    let (mut near, mut spread_axes) = (vec![domain.cond.clone()], 0);
    for (axis, own) in first.point.iter().map(centre).enumerate() {
        let shifts = |each: &&Use| {
            let (least, greatest) = interval(&each.cond, &(each.point[axis].clone() - &own));
            let is_alike = plan.stages[each.stage].domain.cond == domain.cond
                && centre(&each.point[axis]) == own;
            is_alike.then_some([least?, greatest?])
        };
        let shifts = uses.iter().map(shifts).collect::<Option<Vec<_>>>()?.concat();
        let (least, greatest) = (*shifts.iter().min()?, *shifts.iter().max()?);
        greatest.checked_sub(least).filter(|width| *width <= WIDEST_STENCIL)?;
        spread_axes += usize::from(least < greatest && own != Aff::ZERO);
        let shift = footprint.point[axis].clone() - own;
        near.push(match least < greatest {
            true => Cond::at_most(least, &shift) & Cond::at_most(shift, greatest),
            false => Cond::equal(shift, least),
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

/// A condition under which the value reads only elements that exist, and cannot fault.
fn defined(plan: &Plan, value: &Expr, may_change: bool) -> Option<Cond> {
    value.fold(&mut |expr, parts: Vec<Option<Cond>>| {
        let mut parts = parts.into_iter().collect::<Option<Vec<_>>>()?;
        let cond = match &expr.kind {
            _ if expr.is_checked_division() => return None,
            ExprKind::Load(access) if access.is_checked() => return None,
            ExprKind::Load(access) if may_change || plan.arrays[access.array.0].is_read_only() => {
                exists(plan, access.array, &access.point()?)?
            }
            ExprKind::If(arms) => {
                for (arm, taken) in [(1, true), (2, false)] {
                    parts[arm] = plan
                        .solver
                        .simplify(&(!implied(&arms[0], taken) | parts[arm].clone()), &Cond::TRUE);
                }
                Cond::all(parts)
            }
            ExprKind::Rule(used) => parts[0].substitute(&|var| {
                Some(used.args[used.params.iter().position(|p| *p == var)?].clone())
            }),
            ExprKind::Reduce(reduction) if reduction.domain.reads.is_empty() => {
                let (vars, outside) = (reduction.domain.vars(), !Cond::all(parts));
                !plan
                    .solver
                    .project(&(reduction.domain.cond.clone() & outside), &|var| vars.contains(&var))
            }
            ExprKind::Load(_) | ExprKind::Reduce(_) => return None,
            _ => Cond::all(parts),
        };
        Some(strongest(cond))
    })
}

/// Where an argument has this element, or a temporary's `let` writes it.
pub fn exists(plan: &Plan, id: ArrayId, point: &[Aff]) -> Option<Cond> {
    let array = plan.program.arrays.get(id.0)?;
    if !array.is_temporary() {
        let within =
            |(index, extent): (&Aff, &Bound)| extent.above(index) & Cond::at_most(0, index);
        return Some(Cond::all(point.iter().zip(&array.shape).map(within)));
    }
    let (statement, store) = plan.program.statements.iter().find_map(|statement| {
        Some((statement, statement.work.assignments.iter().find(|each| each.target.array == id)?))
    })?;
    let (domain, prime) = (&statement.domain, primed(plan, &[]));
    let written =
        Vec::from_iter(store.target.point()?.iter().map(|index| index.substitute(&prime)));
    let set = domain.cond.substitute(&prime) & Cond::all_equal(&written, point);
    let is_certain = statement.work.guards.is_empty() && domain.reads.is_empty();
    is_certain.then(|| plan.solver.project(&set, &|var| var.0 >= plan.vars.count()))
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

//! Keeps the edges of arrays from slowing the code for their interiors.

use crate::analysis::sites;
use crate::plan::{Plan, Stage, box_of, tidy};
use crate::tree::Role;
use kernel_ir::{Aff, Atom, Cond, Expr, ExprKind, Scalar, Subscript, Tag, Type, Var};

/// The stage's condition, widened to whole tiles along the loops on which these reductions read
/// only padded buffers. Their accumulators then need no guards, and the spare ones are never read.
pub fn whole_tiles(plan: &Plan, stage: &Stage, sums: &[&Expr]) -> Cond {
    let cond = &stage.domain.cond;
    let loads = Vec::from_iter(sums.iter().flat_map(|sum| sites(sum)));
    let (padded, others): (Vec<_>, Vec<_>) =
        loads.iter().map(|site| site.access).partition(|load| plan.padded.contains(&load.array));
    if padded.is_empty() || sums.iter().any(|sum| sum.may_fault()) {
        return cond.clone();
    }
    let moves = |var: Var, subscripts: &[Subscript]| {
        subscripts.iter().filter_map(Subscript::known).any(|index| index.mentions(var))
    };
    let lent = |var: Var| plan.stages.iter().any(|other| other.borrows(var));
    let in_tile = |var: Var| {
        let is_own = stage.find_loop(var).is_some_and(|each| !matches!(each.tag, Tag::Group(_)));
        let (least, greatest) = box_of(cond, var);
        least.zip(greatest).filter(|_| is_own && !lent(var))
    };
    let widen = |part: &Cond| {
        let Cond::NonNegative(value) = part else { return part.clone() };
        let is_read = |var| others.iter().any(|load| moves(var, &load.subscripts));
        if value.terms().len() < 2 || !value.is_affine() || value.any_var(is_read) {
            return part.clone();
        }
        // It holds somewhere in the tile.
        let best = |var| {
            let (least, greatest) = in_tile(var)?;
            Some(Aff::from(if value.coefficient(var) > 0 { greatest } else { least }))
        };
        Cond::non_negative(value.substitute(&best))
    };
    tidy(Cond::all(cond.conjuncts().iter().map(widen)))
}

/// Gives each load whose subscript clamps or wraps along a vector loop a plain form for the
/// interior, where the lanes are neighbours in memory.
pub fn separate_interiors(plan: &mut Plan) {
    for at in 0..plan.stages.len() {
        let Stage { domain, role, .. } = &plan.stages[at];
        let lanes = domain.loops.iter().rfind(|each| each.tag == Tag::Vector);
        // A working copy is only ever moved, element for element.
        let Some(lanes) = lanes.filter(|_| !matches!(role, Role::CopyIn)) else { continue };
        let mut work = plan.stages[at].work.clone();
        for assignment in &mut work.assignments {
            separate(plan, &domain.cond, lanes.var, &mut assignment.value);
        }
        plan.stages[at].work = work;
    }
}

fn separate(plan: &Plan, cond: &Cond, lanes: Var, expr: &mut Expr) {
    let access = match &mut expr.kind {
        ExprKind::Load(access) => access,
        ExprKind::Reduce(reduction) => {
            let cond = cond.clone() & reduction.domain.cond.clone();
            return separate(plan, &cond, lanes, &mut reduction.body);
        }
        _ => {
            let children = expr.children_mut().into_iter();
            return children.for_each(|child| separate(plan, cond, lanes, child));
        }
    };
    let bends = |(atom, _): &(Atom, i64)| {
        matches!(atom, Atom::Product { .. }) && atom.any_var(|var| var == lanes)
    };
    let is_bent = |index: &Subscript| matches!(index, Subscript::Proved(index) if index.terms().iter().any(bends));
    let is_plain = !access.is_checked() && !plan.arrays[access.array.0].is_temporary();
    let Some(axis) = access.subscripts.iter().position(is_bent).filter(|_| is_plain) else {
        return;
    };
    let Some((index, away)) = access.subscripts[axis].known().and_then(|i| plan.interior(cond, i))
    else {
        return;
    };
    let mut plain = access.clone();
    plain.subscripts[axis] = Subscript::Proved(index);
    let test =
        Expr { kind: ExprKind::Holds(away), ty: Type::Scalar(Scalar::Bool), span: expr.span };
    expr.kind = ExprKind::If(Box::new([test, Expr::load(plain, expr.ty), expr.clone()]));
}

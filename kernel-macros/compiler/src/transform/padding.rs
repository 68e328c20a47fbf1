//! The option `pad` of `add_prefetch`: a buffer that holds zero wherever it leaves its array.

use super::hull::exists;
use crate::plan::Plan;
use kernel_ir::{Aff, ArrayId, Cond, Expr, ExprKind, Literal, Op, Scalar, Type, Var};

/// Where a point is inside an array, if that can be said. A buffer has the points that its one
/// stage runs over.
pub fn filled_box(plan: &Plan, id: ArrayId, point: &[Aff]) -> Option<Cond> {
    if !plan.buffers.contains_key(&id) {
        let axes = point.iter().zip(&plan.arrays[id.0].shape);
        let inside = Cond::all(axes.map(|(at, end)| Cond::at_most(0, at) & end.above(at)));
        if !plan.arrays[id.0].is_temporary() {
            return Some(inside);
        }
        // It may have holes.
        let set = exists(plan, id, point)?;
        return Some(if plan.solver.implies(&inside, &set) { inside } else { set });
    }
    let fills = |target| target == id;
    let stage = plan.stages.iter().find(|stage| stage.targets().any(fills))?;
    let target = &stage.work.assignments.iter().find(|each| fills(each.target.array))?.target;
    let own: Vec<Var> = target.point()?.iter().map(Aff::as_var).collect::<Option<_>>()?;
    let is_free = |var| !own.contains(&var) && !plan.is_size(var);
    let with = |var| own.iter().position(|axis| *axis == var).map(|axis| point[axis].clone());
    (!stage.domain.cond.any_var(is_free)).then(|| stage.domain.cond.substitute(&with))
}

/// `value` where `inside` holds, and zero elsewhere.
pub fn padded(inside: Cond, value: Expr) -> Expr {
    let (ty, span) = (value.ty, value.span);
    let of = |kind, ty: Type| Expr { kind, ty, span };
    let literal = |value, scalar: Scalar| of(ExprKind::Literal(value), Type::Scalar(scalar));
    let zero = match ty {
        Type::Scalar(scalar) if scalar.is_integer() => literal(Literal::Int(0), scalar),
        Type::Scalar(scalar @ (Scalar::F32 | Scalar::F64)) => literal(Literal::Float(0.0), scalar),
        _ => of(ExprKind::Op(Op::Cast, vec![literal(Literal::Float(0.0), Scalar::F32)]), ty),
    };
    let test = of(ExprKind::Holds(inside), Type::Scalar(Scalar::Bool));
    of(ExprKind::If(Box::new([test, value, zero])), ty)
}

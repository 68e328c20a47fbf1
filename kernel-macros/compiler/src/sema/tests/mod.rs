//! Kernels are run on the reference evaluator, and compared with values worked out on paper.

mod data;
mod forms;
mod includes;
mod meaning;
mod refusals;
mod types;
mod warnings;

use super::{analyse, program, programs};
use crate::diagnostics::Diagnostic;
use kernel_ir::reference::{Fault, Value, evaluate};
use kernel_ir::{Expr, ExprKind, Op, Program, Scalar, Type};

/// Sizes, value arguments and inputs by name. Lanes and complex parts are listed one by one.
type Given<'a> = &'a [(&'a str, &'a [f64])];

/// The writable arguments after the run, one after another.
fn try_run(text: &str, given: Given) -> Result<Vec<f64>, Fault> {
    let (program, _) = program(text);
    check_types(&program);
    let named =
        |name: &str| given.iter().find(|entry| entry.0 == name).map_or(&[][..], |entry| entry.1);
    let part = |ty: Type| Type::Scalar(ty.scalar().real());
    let sizes: Vec<i64> =
        program.sizes.iter().map(|size| named(program.vars.name(*size))[0] as i64).collect();
    let scalars =
        program.scalars.iter().map(|scalar| Value::Float(named(&scalar.name)[0]).cast(scalar.ty));
    let mut arrays = Vec::new();
    for array in &program.arrays {
        let (ty, numbers) = (part(array.ty), named(&array.name));
        let mut bytes = vec![0; numbers.len() * ty.bytes()];
        for (number, place) in numbers.iter().zip(bytes.chunks_mut(ty.bytes())) {
            Value::Float(*number).cast(ty).write(place, ty);
        }
        arrays.push(bytes);
    }
    evaluate(&program, &sizes, &scalars.collect::<Vec<_>>(), &mut arrays)?;
    let mut results = Vec::new();
    for (array, bytes) in program.arrays.iter().zip(&arrays) {
        if !array.is_read_only() && !array.is_temporary() {
            for element in bytes.chunks(part(array.ty).bytes()) {
                match Value::read(element, part(array.ty)).cast(Type::Scalar(Scalar::F64)) {
                    Value::Float(number) => results.push(number),
                    other => panic!("{other:?} is not a float"),
                }
            }
        }
    }
    Ok(results)
}

#[track_caller]
fn check(text: &str, given: Given, expected: &[f64]) {
    assert_eq!(try_run(text, given).unwrap(), expected, "{text}");
}

fn errors(text: &str) -> Vec<Diagnostic> {
    programs(text).err().unwrap_or_default()
}

fn each_expr<'a>(program: &'a Program, visit: &mut dyn FnMut(&'a Expr)) {
    for statement in &program.statements {
        statement.work.exprs().into_iter().for_each(|expr| expr.walk(visit));
    }
}

/// What later passes take for granted about types.
fn check_types(program: &Program) {
    for assignment in program.statements.iter().flat_map(|statement| &statement.work.assignments) {
        let ty = program.array(assignment.target.array).ty;
        assert!(assignment.value.ty == ty || assignment.atomic.is_some());
    }
    each_expr(program, &mut |expr| {
        let same =
            |parts: &[Expr], ty: Type| assert!(parts.iter().all(|part| part.ty == ty), "{expr:#?}");
        match &expr.kind {
            ExprKind::Load(access) => assert_eq!(expr.ty, program.array(access.array).ty),
            ExprKind::If(parts) => {
                same(&parts[..1], Type::BOOL);
                same(&parts[1..], expr.ty);
            }
            ExprKind::Rule(rule) => assert_eq!(rule.body.ty, expr.ty),
            ExprKind::Reduce(reduction) => assert_eq!(reduction.body.ty, expr.ty),
            ExprKind::Op(Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Complex | Op::Vector, parts) => {
                same(parts, parts[0].ty)
            }
            ExprKind::Op(
                Op::Add
                | Op::Sub
                | Op::Mul
                | Op::Div
                | Op::Neg
                | Op::Shl
                | Op::Shr
                | Op::Min
                | Op::Math(_),
                parts,
            ) => {
                assert!(!matches!(expr.ty.scalar(), Scalar::Bool | Scalar::F16 | Scalar::BF16));
                same(parts, expr.ty);
            }
            _ => {}
        }
    });
}

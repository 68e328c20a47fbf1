//! Parameters, loads, stores and atomic operations.

use crate::sketch::{Sketch, affine, integers, store};
use kernel_compiler::code::{Expr, MemoryLocation, Stmt, SymbolKind};
use kernel_compiler::target::Target;
use kernel_ir::reference::{Value, apply};
use kernel_ir::{Op, Scalar, Type};
use kernel_runtime::num_complex::Complex64;

/// Elements whose lanes and parts all differ.
fn distinct(ty: Type, len: usize) -> Vec<Value> {
    let lane = |n: usize| match ty.scalar() {
        Scalar::Bool => Value::Bool(n.is_multiple_of(3)),
        scalar => Value::complex(Complex64::new(n as f64 + 1.0, 0.5), scalar),
    };
    let element = |n| match ty {
        Type::Vector(..) => {
            Value::Vector((0..ty.lanes()).map(|l| lane(n * ty.lanes() + l)).collect())
        }
        _ => lane(n),
    };
    (0..len).map(element).collect()
}

#[test]
fn each_type_passes_through_each_kind_of_storage() {
    use Scalar::*;
    let scalars = [Bool, I8, U64, BF16, F32, C32, C64].map(Type::Scalar);
    let vectors = [(U8, 3), (F32, 3), (F64, 3), (I16, 2), (F32, 4), (F64, 8)];
    let mut sketch = Sketch::new("storage", &[1], 2);
    let mut expected = Vec::new();
    let other = Expr::index(1).binary(Op::Sub, Expr::ITEM);
    for ty in scalars.into_iter().chain(vectors.map(|(scalar, n)| Type::Vector(scalar, n))) {
        let values = distinct(ty, 2);
        let by_value = sketch.array("by_value", SymbolKind::ByValue(2), ty, &values);
        let given = sketch.scalar(ty, values[1].clone());
        let (out, local) = (sketch.output(ty, 4), sketch.local(ty, 2));
        let private = sketch.module.add("own", ty, SymbolKind::Private(2));
        let place = MemoryLocation::new(out, Expr::index(2).binary(Op::Add, Expr::ITEM));
        let body = [
            Stmt::Declare(private, None),
            store(private, Expr::index(0), sketch.load(by_value, Expr::ITEM)),
            store(private, Expr::index(1), given),
            store(local, Expr::ITEM, sketch.load(private, Expr::index(0))),
            Stmt::Barrier { global: false },
            store(out, Expr::ITEM, sketch.load(local, other.clone())),
            Stmt::Store { place, value: sketch.load(private, Expr::index(1)), streaming: true },
        ];
        sketch.body.extend(body);
        expected.push((out, [1, 0, 1, 1].map(|at| values[at].clone()).to_vec()));
    }
    sketch.expect(&expected);
}

#[test]
fn vectors_span_the_elements_of_each_kind_of_array() {
    use Scalar::*;
    let mut sketch = Sketch::new("spans", &[1], 2);
    let mut expected = Vec::new();
    let cases = [(F32, 4), (F32, 3), (F32, 16), (F64, 8), (U8, 2), (F16, 4), (Bool, 4)];
    for (number, (scalar, lanes)) in cases.into_iter().enumerate() {
        let (ty, vector, n) = (Type::Scalar(scalar), Type::Vector(scalar, lanes), i64::from(lanes));
        let len = 2 * usize::from(lanes);
        let values = distinct(ty, len + 1);
        let kinds = [
            SymbolKind::Global { written: false },
            SymbolKind::Constant,
            SymbolKind::ByValue(len + 1),
        ];
        let input = sketch.array("given", kinds[number % 3], ty, &values);
        let (out, local) = (sketch.output(ty, 3 * len + 1), sketch.local(ty, len));
        let private = sketch.module.add("own", ty, SymbolKind::Private(len));
        let at = |array, start: i64| {
            let offset = affine(n, Expr::ITEM, Expr::index(start));
            MemoryLocation { array, offset, aligned: start % n == 0 }
        };
        let copy = |place, from, streaming| Stmt::Store {
            place,
            value: Expr::load(from, vector),
            streaming,
        };
        sketch.body.extend([
            Stmt::Declare(private, None),
            copy(at(private, 0), at(input, 1), false),
            copy(at(local, 0), at(private, 0), false),
            copy(at(out, 0), at(local, 0), false),
            copy(at(out, 2 * n), at(input, 0), true),
            copy(at(out, 4 * n + 1), at(input, 1), true),
        ]);
        let zero = [Value::zero(ty)];
        expected.push((out, [&values[1..], &values[..len], &zero, &values[1..]].concat()));
    }
    sketch.expect(&expected);
}

#[test]
fn whole_gangs_and_ragged_ends_are_streamed() {
    let ty = Type::Scalar(Scalar::F32);
    let mut sketch = Sketch::new("streams", &[3], 64);
    let out = sketch.output(ty, 192);
    let point = sketch.bind("point", sketch.point());
    let (place, value) = (MemoryLocation::new(out, point.clone()), point.clone().cast(ty));
    let inside = point.compare(Op::Lt, Expr::index(150));
    sketch.body.push(Stmt::If(inside, vec![Stmt::Store { place, value, streaming: true }], vec![]));
    assert!(sketch.source(Target::Ispc).unwrap().contains("streaming_store("));
    sketch.expect(&[(out, integers((0..150).chain([0; 42]), ty))]);
}

#[test]
fn atomic_operations_lose_nothing() {
    use Scalar::*;
    const GROUPS: usize = 6;
    const ITEMS: usize = 16;
    const BINS: usize = 4;
    let mut sketch = Sketch::new("atomics", &[GROUPS as i64], ITEMS as i64);
    let point = sketch.bind("point", sketch.point());
    let bin = sketch.bind("bin", Expr::ITEM.binary(Op::Rem, Expr::index(BINS as i64)));
    let mut expected = Vec::new();
    let scalars = [Bool, I8, U16, I32, U32, I64, U64, F16, F32, F64, C32, C64].map(Type::Scalar);
    for ty in scalars.into_iter().chain([Type::Vector(F32, 3)]) {
        let ops: &[Op] = match ty.scalar() {
            Bool => &[Op::And, Op::Or, Op::Xor],
            C32 => &[Op::Add, Op::Mul],
            C64 => &[Op::Add],
            F16 | F32 | F64 => &[Op::Add, Op::Mul, Op::Min, Op::Max],
            _ => &[Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor],
        };
        // Sums and products of these are exact in any order.
        let term = |n: usize| match n % 29 {
            0 => 2,
            7 => -3,
            11 if ty.scalar() == Bool => 0,
            _ => 1,
        };
        let terms = integers((0..GROUPS * ITEMS).map(term), ty);
        let mut bins = integers(vec![1; ops.len() * BINS], ty);
        let (input, out) = (sketch.input(ty, &terms), sketch.in_place(ty, &bins));
        for (row, &op) in ops.iter().enumerate() {
            let offset = Expr::index((row * BINS) as i64).binary(Op::Add, bin.clone());
            let (place, value) =
                (MemoryLocation::new(out, offset), sketch.load(input, point.clone()));
            sketch.body.push(Stmt::Atomic { old: None, place, op, value });
            for (n, term) in terms.iter().enumerate() {
                let bin = &mut bins[row * BINS + n % BINS];
                *bin = apply(op, &[bin.clone(), term.clone()], ty, &mut false);
            }
        }
        expected.push((out, bins));
    }
    sketch.expect(&expected);
}

#[test]
fn atomic_operations_work_in_local_memory() {
    let mut sketch = Sketch::new("local_atomics", &[2], 10);
    let mut expected = Vec::new();
    for ty in [Scalar::I32, Scalar::F64].map(Type::Scalar) {
        let (out, total) = (sketch.output(ty, 20), sketch.local(ty, 10));
        let first = MemoryLocation::new(total, Expr::index(0));
        let body = [
            store(total, Expr::ITEM, Expr::group(0).cast(ty)),
            Stmt::Barrier { global: false },
            Stmt::Atomic {
                old: None,
                place: first.clone(),
                op: Op::Add,
                value: Expr::ITEM.cast(ty),
            },
            Stmt::Barrier { global: false },
            store(out, sketch.point(), Expr::load(first, ty)),
        ];
        sketch.body.extend(body);
        expected.push((out, integers([45; 10].into_iter().chain([46; 10]), ty)));
    }
    sketch.expect(&expected);
}

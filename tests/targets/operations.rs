//! Every operation on every type.

use crate::sketch::{Sketch, integers, store};
use crate::table::{Table, awkward};
use kernel_compiler::code::{Expr, Ty};
use kernel_ir::reference::Value;
use kernel_ir::{Literal, Math, Op, Scalar, Type};

const COMPLEX_FUNCTIONS: [Math; 9] = {
    use Math::*;
    [Sqrt, Exp, Log, Sin, Cos, Tan, Sinh, Cosh, Tanh]
};

const REAL_FUNCTIONS: [Math; 21] = {
    use Math::*;
    [
        Rsqrt, Cbrt, Exp2, Expm1, Log2, Log10, Log1p, Asin, Acos, Atan, Asinh, Acosh, Atanh, Erf,
        Erfc, Tgamma, Lgamma, Floor, Ceil, Round, Trunc,
    ]
};

fn like(ty: Type, scalar: Scalar) -> Type {
    match ty {
        Type::Vector(_, lanes) => Type::Vector(scalar, lanes),
        _ => Type::Scalar(scalar),
    }
}

fn add_operators(table: &mut Table, ty: Type) {
    use Op::*;
    let (scalar, mask) = (ty.scalar(), like(ty, Scalar::Bool));
    let mut binary = vec![Min, Max];
    if scalar != Scalar::Bool {
        binary.extend([Add, Sub, Mul, Div, Rem, DivFloor, ModFloor]);
        [Neg, Abs].into_iter().for_each(|op| table.add(op, &[ty], ty));
    }
    if scalar.is_float() {
        [IsNan, IsInfinite].into_iter().for_each(|op| table.add(op, &[ty], mask));
    } else {
        binary.extend([And, Or, Xor]);
        table.add(Not, &[ty], ty);
    }
    if scalar.is_integer() {
        binary.extend([Shl, Shr]);
    }
    binary.into_iter().for_each(|op| table.add(op, &[ty, ty], ty));
    [Eq, Ne, Lt, Le].into_iter().for_each(|op| table.add(op, &[ty, ty], mask));
    table.add(Blend, &[mask, ty, ty], ty);
}

#[test]
fn operators_on_real_scalars() {
    let mut table = Table::new("operators", awkward);
    for scalar in Scalar::ALL {
        let ty = Type::Scalar(scalar);
        if scalar.is_integer() {
            for op in [Op::Add, Op::Div, Op::Rem, Op::DivFloor, Op::Shl, Op::Shr] {
                table.add_with_constant(op, ty, if scalar.bytes() == 2 { 4 } else { 67 });
            }
        }
        if scalar.is_signed() {
            table.add_with_constant(Op::Div, ty, -1);
            table.add_with_constant(Op::Sub, ty, -1 << (8 * scalar.bytes() - 1));
        }
        if !scalar.is_complex() && !matches!(scalar, Scalar::F16 | Scalar::BF16) {
            add_operators(&mut table, ty);
        }
    }
    table.check();
}

#[test]
fn casts_between_all_scalars() {
    let mut table = Table::new("casts", awkward);
    for from in Scalar::ALL.map(Type::Scalar) {
        Scalar::ALL.into_iter().for_each(|to| table.add(Op::Cast, &[from], Type::Scalar(to)));
    }
    table.check();
}

pub fn check_real_functions(name: &'static str, types: &[Type]) {
    let mut table = Table::new(name, awkward);
    for &ty in types {
        for function in COMPLEX_FUNCTIONS.into_iter().chain(REAL_FUNCTIONS) {
            table.add(Op::Math(function), &[ty], ty);
        }
        for function in [Math::Pow, Math::Atan2, Math::Hypot, Math::Copysign] {
            table.add(Op::Math(function), &[ty, ty], ty);
        }
        table.add(Op::Math(Math::Fma), &[ty, ty, ty], ty);
    }
    table.check();
}

#[test]
fn real_functions() {
    check_real_functions("real_functions", &[Scalar::F32, Scalar::F64].map(Type::Scalar));
}

#[test]
fn complex_arithmetic_and_functions() {
    use Op::*;
    let mut table = Table::new("complex_functions", awkward);
    for scalar in [Scalar::C32, Scalar::C64] {
        let (ty, real) = (Type::Scalar(scalar), Type::Scalar(scalar.real()));
        let unary = COMPLEX_FUNCTIONS.map(Math).into_iter().chain([Neg, Conj]);
        unary.for_each(|op| table.add(op, &[ty], ty));
        for op in [Add, Sub, Mul, Div, Math(kernel_ir::Math::Pow)] {
            table.add(op, &[ty, ty], ty);
        }
        [Abs, Re, Im].into_iter().for_each(|op| table.add(op, &[ty], real));
        [Eq, Ne].into_iter().for_each(|op| table.add(op, &[ty, ty], Type::BOOL));
        [IsNan, IsInfinite].into_iter().for_each(|op| table.add(op, &[ty], Type::BOOL));
        table.add(Complex, &[real, real], ty);
        table.add(Blend, &[Type::BOOL, ty, ty], ty);
    }
    table.check();
}

#[test]
fn bessel_functions() {
    #[rustfmt::skip]
    let pool = |scalar| match scalar {
        Scalar::I32 => [
            0, 1, 2, 3, 4, 5, 6, 7, 10, 15, 24, 25, 26, 30, 45, 60, 100, 150, 400, 1000, -1, -2, -3, -40,
        ].map(Value::Signed),
        _ => [
            0.0, 1e-30, 1e-12, 2e-9, 1e-4, 0.1, 0.9, 1.0, 2.404825557695773, 3.8, 7.5, 12.0, 19.0,
            24.99, 25.0, 31.0, 99.5, 420.0, 1e4, 1e9, -2.0, -50.0, f64::INFINITY, f64::NAN,
        ].map(|x| Value::real(x, scalar)),
    };
    let mut table = Table::new("bessel", pool);
    for ty in [Scalar::F32, Scalar::F64].map(Type::Scalar) {
        table.add(Op::BesselJ, &[Type::Scalar(Scalar::I32), ty], ty);
        table.add(Op::BesselY, &[Type::Scalar(Scalar::I32), ty], ty);
    }
    table.check();
}

/// Each type has a kernel of its own: ISPC takes far longer over one large function.
pub fn check_vectors(name: &'static str, types: &[(Scalar, u8)]) {
    for &(scalar, lanes) in types {
        let mut table = Table::new(name, awkward);
        let (ty, lane) = (Type::Vector(scalar, lanes), Type::Scalar(scalar));
        add_operators(&mut table, ty);
        table.add(Op::Cast, &[lane], ty);
        if scalar == Scalar::Bool {
            table.check();
            continue;
        }
        table.add(Op::Vector, &vec![lane; lanes.into()], ty);
        table.add(Op::Lane(lanes - 1), &[ty], lane);
        table.add_with_constant(Op::Mul, ty, 3);
        for to in [Scalar::Bool, Scalar::I16, Scalar::F32, Scalar::F64] {
            table.add(Op::Cast, &[ty], like(ty, to));
        }
        if scalar.is_float() {
            table.add(Op::Math(Math::Sqrt), &[ty], ty);
            table.add(Op::Math(Math::Fma), &[ty, ty, ty], ty);
        }
        table.check();
    }
}

#[test]
fn vectors_of_floats() {
    use Scalar::*;
    check_vectors("float_vectors", &[(F32, 3), (F32, 4), (F64, 2), (Bool, 4)]);
}

#[test]
fn vectors_of_integers() {
    use Scalar::*;
    check_vectors("integer_vectors", &[(I8, 2), (U16, 3), (I32, 4), (U32, 2), (I64, 2)]);
}

fn literal(value: Literal, scalar: Scalar) -> Expr {
    Expr::literal(value, scalar)
}

#[test]
fn generators_give_the_published_answers() {
    let words = |words: &[u32]| {
        let lanes = words.iter().map(|word| literal(Literal::Int((*word).into()), Scalar::U32));
        Expr::op(
            Op::Vector,
            lanes.collect::<Vec<_>>(),
            Type::Vector(Scalar::U32, words.len() as u8),
        )
    };
    let pi = [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344];
    let key = [0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89];
    let ones = [u32::MAX; 4];
    type Known<'key> = (Op, [u32; 4], &'key [u32], [u64; 4]);
    let cases: [Known; 6] = [
        (Op::Philox, [0; 4], &[0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        (Op::Philox, ones, &ones[..2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
        (Op::Philox, pi, &key[..2], [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]),
        (Op::Threefry, [0; 4], &[0; 4], [0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8]),
        (Op::Threefry, ones, &ones, [0x2a881696, 0x57012287, 0xf6c7446e, 0xa16a6732]),
        (Op::Threefry, pi, &key, [0x59cd1dbb, 0xb8879579, 0x86b5d00c, 0xac8b6d84]),
    ];
    let ty = Type::Vector(Scalar::U32, 4);
    let mut sketch = Sketch::new("generators", &[1], 1);
    let out = sketch.output(ty, cases.len());
    for (at, (op, counter, key, _)) in cases.iter().enumerate() {
        let value = Expr::op(*op, [words(counter), words(key)], ty);
        sketch.body.push(store(out, Expr::index(at as i64), value));
    }
    let expected = cases.map(|case| Value::Vector(case.3.map(Value::Unsigned).into()));
    sketch.expect(&[(out, expected.to_vec())]);
}

#[test]
fn literals_keep_every_bit() {
    let mut sketch = Sketch::new("literals", &[1], 1);
    let mut expected = Vec::new();
    for scalar in Scalar::ALL.into_iter().filter(|scalar| !scalar.is_complex()) {
        let values = awkward(scalar);
        let out = sketch.output(Type::Scalar(scalar), values.len());
        for (at, value) in values.iter().enumerate() {
            let value = match value {
                Value::Bool(value) => Literal::Bool(*value),
                Value::Float(value) => Literal::Float(*value),
                _ => Literal::Int(value.to_i128()),
            };
            sketch.body.push(store(out, Expr::index(at as i64), literal(value, scalar)));
        }
        expected.push((out, format!("{values:?}")));
    }
    sketch.run(|arrays| {
        expected.iter().for_each(|(out, values)| assert_eq!(&format!("{:?}", arrays[out]), values));
    });
}

#[test]
fn narrowing_to_sixteen_bits_rounds_once() {
    let two = |power| 2f64.powi(power);
    // The first two lie just past a tie, which rounding to `f32` first would land on.
    let cases = [
        (Scalar::F16, 1.0 + two(-11) + two(-40), 1.0 + two(-10)),
        (Scalar::BF16, 1.0 + two(-8) + two(-40), 1.0 + two(-7)),
        (Scalar::F16, 1.0 + two(-11), 1.0),
        (Scalar::F16, 1.0 + 3.0 * two(-11), 1.0 + two(-9)),
        (Scalar::F16, two(-25), 0.0),
        (Scalar::F16, 3.0 * two(-25), two(-23)),
        (Scalar::F16, 65520.0, f64::INFINITY),
    ];
    let double = Type::Scalar(Scalar::F64);
    let mut sketch = Sketch::new("narrowing", &[1], 1);
    let given = sketch.input(double, &cases.map(|case| Value::Float(case.1)));
    let out = sketch.output(double, cases.len());
    for (at, (half, ..)) in (0..).zip(cases) {
        let value = sketch.load(given, Expr::index(at)).cast(half).cast(double);
        sketch.body.push(store(out, Expr::index(at), value));
    }
    sketch.expect(&[(out, cases.map(|case| Value::Float(case.2)).to_vec())]);
}

#[test]
fn ranked_values_prefer_the_least_position_and_pass_over_nan() {
    let (inf, nan, none) = (f64::INFINITY, f64::NAN, kernel_ir::NO_POSITION.into());
    // The holder, the challenger, and the position that wins for the least and for the greatest.
    let cases = [
        ((1.0, 4), (2.0, 3), [4, 3]),
        ((2.0, 4), (2.0, 3), [3, 3]),
        ((2.0, 3), (2.0, 4), [3, 3]),
        ((2.0, 3), (2.0, -1), [-1, -1]),
        ((2.0, -2), (2.0, -1), [-2, -2]),
        ((inf, none), (inf, 9), [9, 9]),
        ((inf, -9), (inf, none), [-9, -9]),
        ((inf, none), (nan, 0), [-1, -1]),
        ((1.0, 5), (nan, 0), [5, 5]),
        ((nan, 0), (1.0, 5), [5, 5]),
    ];
    let ranked = |(value, position)| {
        let parts = [
            literal(Literal::Float(value), Scalar::F32),
            literal(Literal::Int(position), Scalar::I64),
        ];
        Expr::op(Op::Rank, parts, Type::Ranked(Scalar::F32))
    };
    let mut sketch = Sketch::new("ranked", &[1], 1);
    let out = sketch.output(Type::INDEX, 2 * cases.len());
    let pairs = cases.iter().flat_map(|case| [Op::Min, Op::Max].map(|op| (op, case.0, case.1)));
    for (at, (op, holder, challenger)) in (0..).zip(pairs) {
        let winner = ranked(holder).binary(op, ranked(challenger));
        let position = Expr::op(Op::RankedPosition, [winner], Type::INDEX);
        sketch.body.push(store(out, Expr::index(at), position));
    }
    sketch.expect(&[(out, integers(cases.iter().flat_map(|case| case.2), Type::INDEX))]);
}

#[test]
fn indices_divide_downward() {
    let mut sketch = Sketch::new("indices", &[1], 20);
    let out = sketch.output(Type::INDEX, 6 * 20);
    let x = sketch.bind("x", Expr::ITEM.binary(Op::Add, Expr::index(-10)));
    let cases = [1, 3, 4].into_iter().flat_map(|by| [(Op::DivFloor, by), (Op::ModFloor, by)]);
    let mut expected = Vec::new();
    for (row, (op, by)) in (0..).zip(cases) {
        let value = Expr::op(op, [x.clone(), Expr::index(by)], Ty::Index).cast(Type::INDEX);
        sketch.body.push(store(out, Expr::index(20 * row).binary(Op::Add, Expr::ITEM), value));
        let divide = if op == Op::DivFloor { i64::div_euclid } else { i64::rem_euclid };
        expected.extend((-10..10).map(|x| divide(x, by)));
    }
    sketch.expect(&[(out, integers(expected, Type::INDEX))]);
}

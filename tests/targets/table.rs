//! Many operations in one kernel, each on every pair of its types' awkward values, compared with
//! what Rust and the `libm` crate compute.

use crate::sketch::{Sketch, affine, store};
use kernel_compiler::code::{Expr, MemoryLocation};
use kernel_ir::reference::{Value, apply, integer_range};
use kernel_ir::{Math, Op, Scalar, Type};
use kernel_runtime::num_complex::Complex64;
use std::collections::BTreeMap;

const VALUES: usize = 24;
const POINTS: usize = VALUES * VALUES;

pub struct Table {
    name: &'static str,
    /// The values of each type to try.
    pool: fn(Scalar) -> [Value; VALUES],
    /// By the type in which their results are stored.
    rows: BTreeMap<Type, Vec<Row>>,
}

struct Row {
    op: Op,
    operands: Vec<Type>,
    result: Type,
    /// A literal for the last operand.
    constant: Option<i128>,
}

pub fn awkward(scalar: Scalar) -> [Value; VALUES] {
    if scalar.is_complex() {
        let parts = [0.0, 1.0, -0.75, 2.5, -3.0, 1e-3, 25.0, -1.0];
        let part = |n: usize| parts[n % parts.len()];
        let value = |n| Complex64::new(part(n), part(n / 8 * 3 + n * (n / 8)));
        return std::array::from_fn(|n| Value::complex(value(n), scalar));
    }
    if scalar.is_float() {
        let (greatest, tiny) =
            if scalar == Scalar::F64 { (f64::MAX, 1e-310) } else { (3e38, 1e-40) };
        #[rustfmt::skip]
        let values = [
            0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 0.1, -0.7, 3.0, 7.25, -128.5, 255.5, 65519.0, 6e-8,
            2147483648.0, -9223372036854775808.0, 18446744073709551616.0, 1e-20, tiny, greatest,
            -greatest, f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
        ];
        return values.map(|value| Value::real(value, scalar));
    }
    let (least, most) = integer_range(scalar);
    #[rustfmt::skip]
    let values = [
        0, 1, -1, 2, -2, 3, 7, -7, 8, 16, 31, 32, 33, 63, 64, 100, 255, -129, 16777217,
        0x1234_5678_9abc_def1, least, least + 1, most, most - 1,
    ];
    values
        .map(|value| Value::integer(if scalar == Scalar::Bool { value % 2 } else { value }, scalar))
}

/// Masks pass through memory as bytes.
fn stored(ty: Type) -> Type {
    match ty {
        Type::Vector(Scalar::Bool, lanes) => Type::Vector(Scalar::U8, lanes),
        _ => ty,
    }
}

/// An array's element type, and how many make one value. A wide vector spans scalars, as it does
/// in a vector loop.
fn cells(ty: Type) -> (Type, usize) {
    if ty.bytes() > 16 { (Type::Scalar(ty.scalar()), ty.lanes()) } else { (ty, 1) }
}

impl Table {
    pub fn new(name: &'static str, pool: fn(Scalar) -> [Value; VALUES]) -> Table {
        Table { name, pool, rows: BTreeMap::new() }
    }

    pub fn add(&mut self, op: Op, operands: &[Type], result: Type) {
        let row = Row { op, operands: operands.to_vec(), result, constant: None };
        self.rows.entry(stored(result)).or_default().push(row);
    }

    pub fn add_with_constant(&mut self, op: Op, ty: Type, constant: i128) {
        let row = Row { op, operands: vec![ty, ty], result: ty, constant: Some(constant) };
        self.rows.entry(ty).or_default().push(row);
    }

    /// An operand's value at each point.
    fn column(&self, ty: Type, position: usize) -> Vec<Value> {
        let pool = (self.pool)(ty.scalar());
        let at = |point: usize| {
            let digit = [point, point / VALUES, point * 7 + point / VALUES][position % 3];
            pool[(digit + position / 3) % VALUES].clone()
        };
        let value = |point| match ty {
            Type::Vector(..) => Value::Vector(
                (0..ty.lanes()).map(|lane| at((point + 29 * lane) % POINTS)).collect(),
            ),
            _ => at(point),
        };
        (0..POINTS).map(value).collect()
    }

    pub fn check(&self) {
        let mut sketch = Sketch::new(self.name, &[POINTS as i64 / 16], 16);
        let point = sketch.bind("point", sketch.point());
        let at = |row: usize, ty: Type| {
            let count = cells(ty).1;
            affine(count as i64, point.clone(), Expr::index((row * POINTS * count) as i64))
        };

        let mut counts = BTreeMap::new();
        for row in self.rows.values().flatten() {
            for (position, ty) in row.operands.iter().enumerate() {
                let count = counts.entry(*ty).or_insert(0);
                *count = (position + 1).max(*count);
            }
        }
        let mut operands = BTreeMap::new();
        for (ty, count) in counts {
            let columns: Vec<_> = (0..count).map(|position| self.column(ty, position)).collect();
            let (held, (element, count)) = (stored(ty), cells(stored(ty)));
            let split = |value: &Value| match count {
                1 => vec![value.cast(held)],
                _ => (0..count).map(|lane| value.lane(lane).clone()).collect(),
            };
            let values: Vec<_> = columns.iter().flatten().flat_map(split).collect();
            let array = sketch.input(element, &values);
            for (position, column) in columns.into_iter().enumerate() {
                let value =
                    Expr::load(MemoryLocation::new(array, at(position, held)), held).cast(ty);
                operands.insert((ty, position), (sketch.bind("x", value), column));
            }
        }

        let mut expected = Vec::new();
        for (ty, rows) in &self.rows {
            let (element, count) = cells(*ty);
            let output = sketch.output(element, rows.len() * POINTS * count);
            for (number, row) in rows.iter().enumerate() {
                let each = row.operands.iter().enumerate();
                let (mut exprs, columns): (Vec<_>, Vec<_>) = each
                    .map(|(position, ty)| &operands[&(*ty, position)])
                    .map(|(expr, column)| (expr.clone(), column))
                    .unzip();
                let literal = row.constant.map(kernel_ir::Literal::Int);
                if let Some(literal) = literal {
                    exprs[1] = Expr::literal(literal, ty.scalar()).cast(*ty);
                }
                let value = Expr::op(row.op, exprs, row.result).cast(*ty);
                sketch.body.push(store(output, at(number, *ty), value));
                for point in 0..POINTS {
                    let mut given: Vec<_> = columns.iter().map(|c| c[point].clone()).collect();
                    if let Some(literal) = literal {
                        given[1] = Value::literal(literal, *ty);
                    }
                    let value = apply(row.op, &given, row.result, &mut false).cast(*ty);
                    expected.push((output, number * POINTS + point, row, given, value));
                }
            }
        }

        sketch.run(|arrays| {
            let mut wrong = BTreeMap::new();
            for (output, at, row, given, expected) in &expected {
                let got = &match cells(stored(row.result)).1 {
                    1 => arrays[output][*at].clone(),
                    count => Value::Vector(arrays[output][at * count..][..count].into()),
                };
                for lane in (0..row.result.lanes()).filter(|_| got != expected) {
                    let (got, expected) = (got.lane(lane), expected.lane(lane));
                    let given: Vec<_> = given.iter().map(|value| value.lane(lane)).collect();
                    if !agrees(row, &given, got, expected) {
                        let Row { op, operands, result, .. } = row;
                        let key = format!("{op:?} from {} to {result}", operands[0]);
                        wrong.insert(key, format!("{given:?} gave {got:?}, not {expected:?}"));
                    }
                }
            }
            assert!(wrong.is_empty(), "{wrong:#?}");
        });
    }
}

fn agrees(row: &Row, given: &[&Value], got: &Value, expected: &Value) -> bool {
    let is_single = row.result.scalar().real() == Scalar::F32;
    let (epsilon, tiny) = match is_single {
        true => (f64::from(f32::EPSILON), f64::from(f32::MIN_POSITIVE)),
        false => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let is_complex = row.operands[0].scalar().is_complex();
    match (got, expected) {
        (Value::Float(got), Value::Float(expected)) if !is_complex => {
            // OpenCL allows the least accurate of its functions 16 units in the last place.
            let (units, scale) = match row.op {
                Op::Math(Math::Floor | Math::Ceil | Math::Round | Math::Trunc) => (0.0, 0.0),
                Op::Math(Math::Sqrt | Math::Copysign | Math::Fma) => (0.0, 0.0),
                Op::Math(Math::Lgamma) => (16.0, 1.0),
                Op::Math(_) => (16.0, tiny),
                Op::BesselJ | Op::BesselY => {
                    let [order, x] = [0, 1].map(|at| given[at].to_complex().re.abs());
                    // Where the functions oscillate, the error is relative to their envelope.
                    (32.0 + order, if x > order { x.max(1.0).powf(-0.5) } else { tiny })
                }
                _ => (0.0, 0.0),
            };
            let allowed = units * epsilon * expected.abs().max(scale);
            // Infinity comes one unit after the greatest number, so an inexact function may give it.
            let greatest = if is_single { f64::from(f32::MAX) } else { f64::MAX };
            let overflows = got.is_infinite() && units > 0.0;
            let nearest = if overflows { greatest.copysign(*got) } else { *got };
            got == expected
                || got.is_nan() && expected.is_nan()
                || expected.is_finite() && (nearest - expected).abs() <= allowed
        }
        (Value::Float(_) | Value::Complex(_), _) => {
            let (got, expected) = (got.to_complex(), expected.to_complex());
            let size = given.iter().map(|value| value.to_complex().norm()).fold(1.0, f64::max);
            let units = match row.op {
                Op::Math(Math::Pow) => 32.0 * size,
                _ if is_complex => 16.0,
                _ => return format!("{got}") == format!("{expected}"),
            };
            // Which parts of an infinite result are NaN is not promised.
            (got - expected).norm() <= units * epsilon * expected.norm().max(tiny)
                || !expected.is_finite() && !got.is_finite()
        }
        _ => got == expected,
    }
}

//! Sizes and data for a program. The kernel's name seeds them, and an argument's name says what it
//! holds.
//!
//! | A name that starts with | Holds |
//! |---|---|
//! | `ix` | Subscripts or bounds, mostly in range |
//! | `rows` | Pointers to the rows of a matrix with `z` entries |
//! | `w`, `x` | Any values of its type, with its edges among them |
//! | `far` | A size, of which all large values give one result |
//! | `alpha` | [`ALPHA`] |
//! | Anything else | [`small_numbers`] |

use fastrand::Rng;
use kernel_ir::reference::{Value, integer_range};
use kernel_ir::{Array, ArrayKind, DataRead, Expr, ExprKind, Loop, Program, Scalar, Type, Var};
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

pub const ALPHA: i64 = 3;
/// Of all but `far`.
pub const LARGEST_SIZE: i64 = 70;
/// A subscript, a bound or a `far` of this size is past every array and loop, as any larger one is.
const BEYOND: i64 = 100;
/// Sizes are the largest at which a run takes no more accesses than this, if there are any.
const MOST_STEPS: i64 = 2000;

#[derive(Clone, Debug)]
pub struct Data {
    /// In the order of the program's sizes.
    pub sizes: Vec<i64>,
    pub scalars: Vec<Value>,
    /// Row-major, for each of the program's arrays; empty for a temporary.
    pub arrays: Vec<Vec<u8>>,
}

/// Data with huge sizes, bounds or subscripts.
pub struct Extreme {
    pub data: Data,
    /// The same with [`BEYOND`] for each of those. It has the same result, and overflows nothing.
    pub stand_in: Data,
    /// A bound past its limit is a fault, and a launch may refuse a size as large.
    pub passes_limit: bool,
}

/// The last has the greatest magnitude.
pub fn small_numbers(scalar: Scalar) -> RangeInclusive<i64> {
    match scalar {
        Scalar::Bool => 0..=1,
        _ if scalar.is_complex() => -2..=2,
        _ if scalar.is_float() => -3..=3,
        _ if scalar.is_signed() => -9..=19,
        _ => 0..=19,
    }
}

/// Each argument has its own numbers, which it keeps while shrinking removes the others.
fn rng_for(program: &Program, name: &str, round: u64) -> Rng {
    Rng::with_seed(rustc_hash::FxBuildHasher.hash_one((&program.name, name, round)))
}

impl Data {
    /// Several draws, from sizes that fill tiles to sizes of zero.
    pub fn assorted(program: &Program) -> Vec<Data> {
        let largest =
            |sizes: &[i64]| sizes.iter().copied().find(|n| steps(program, *n) <= MOST_STEPS);
        let usual = largest(&[9, 7, 5]).unwrap_or(4);
        let mut ranges = vec![usual / 2..=usual, 1..=4];
        if !program.sizes.is_empty() {
            ranges.push(0..=2);
            ranges.extend(largest(&[LARGEST_SIZE, 37, 19]).map(|size| size - 3..=size));
        }
        ranges
            .into_iter()
            .zip(0..)
            .filter_map(|(sizes, round)| Data::draw(program, sizes, round))
            .collect()
    }

    fn draw(program: &Program, sizes: RangeInclusive<i64>, round: u64) -> Option<Data> {
        let mut rng = rng_for(program, "", round);
        let mut size = |var| rng.i64(if is_far(program, var) { 0..=3 } else { sizes.clone() });
        (0..50).find_map(|_| {
            let given = Vec::from_iter(program.given_sizes().map(&mut size));
            Data::with_sizes(program, program.all_sizes(&given), round)
        })
    }

    /// `None` if the sizes break an assumption.
    pub fn with_sizes(program: &Program, sizes: Vec<i64>, round: u64) -> Option<Data> {
        let mut data = Data { sizes, scalars: Vec::new(), arrays: Vec::new() };
        program.facts().eval(&|var| data.size(program, var))?.then_some(())?;
        // Subscripts are mostly within the shortest axis, so that most runs have no fault.
        let arguments = program.arrays.iter().filter(|array| array.is_argument());
        let shortest = arguments.flat_map(|array| data.shape(program, array)).min().unwrap_or(1);
        let entries = program.sizes.iter().find(|var| program.vars.name(**var) == "z");
        let entries = entries.map_or(0, |var| data.size(program, *var));
        let elements = |name: &str, ty: Type, count: usize| {
            let (rng, scalar) = (&mut rng_for(program, name, round), ty.scalar());
            let is_corrupt = rng.u8(..8) == 0;
            let mut parts = vec![0; count * ty.bytes() / scalar.real().bytes()];
            let range = match name {
                "alpha" => Some(ALPHA..=ALPHA),
                _ if name.starts_with("rows") => Some(0..=entries),
                _ if name.starts_with("ix") && is_corrupt => {
                    Some(-i64::from(scalar.is_signed())..=8)
                }
                _ if name.starts_with("ix") => Some(0..=shortest.max(1) as i64 - 1),
                _ if name.starts_with(['w', 'x']) => None,
                _ => Some(small_numbers(scalar)),
            };
            range.iter().for_each(|range| parts.fill_with(|| rng.i64(range.clone())));
            if name.starts_with("rows") && !is_corrupt {
                parts.sort_unstable();
            }
            let (mut bytes, part) = (vec![0; count * ty.bytes()], scalar.real());
            for (bytes, number) in bytes.chunks_mut(part.bytes()).zip(parts) {
                let value = match range {
                    Some(_) => Value::integer(number.into(), part),
                    None => any_value(rng, part, round % 2 == 1),
                };
                value.write(bytes, Type::Scalar(part));
            }
            bytes
        };
        let scalars =
            program.scalars.iter().map(|s| Value::read(&elements(&s.name, s.ty, 1), s.ty));
        let arrays = program.arrays.iter().map(|array| {
            let count = || data.shape(program, array).iter().product::<usize>();
            match array.kind {
                ArrayKind::Temporary { .. } | ArrayKind::Table => Vec::new(),
                ArrayKind::Output => vec![0; count() * array.ty.bytes()],
                _ => elements(&array.name, array.ty, count()),
            }
        });
        (data.scalars, data.arrays) = (scalars.collect(), arrays.collect());
        Some(data)
    }

    /// Data with one huge `far`, subscript or bound, if the program has any of those.
    pub fn extreme(program: &Program, round: u64) -> Option<Extreme> {
        enum Site {
            Far(usize),
            Scalar(usize),
            Array(usize),
        }
        let is_index = |name: &str| name.starts_with("ix") || name.starts_with("rows");
        // A prefix's work grows with the offset of its moving end.
        let has_prefix = kernel_compiler::prefixes::needs(program).is_some();
        let fars = (0..program.sizes.len())
            .filter(|at| !has_prefix && is_far(program, program.sizes[*at]));
        let scalars = (0..program.scalars.len()).filter(|at| is_index(&program.scalars[*at].name));
        let arrays = (0..program.arrays.len()).filter(|at| is_index(&program.arrays[*at].name));
        let sites =
            fars.map(Site::Far).chain(scalars.map(Site::Scalar)).chain(arrays.map(Site::Array));
        let rng = &mut rng_for(program, "extreme", round);
        let site = rng.choice(sites.collect::<Vec<_>>())?;
        let mut data = Data::draw(program, 2..=4, round)?;
        let mut stand_in = data.clone();
        let near = |number: i128| number.clamp((-BEYOND).into(), BEYOND.into());
        let number = match site {
            Site::Far(at) => {
                let power = rng.choice([29, 30, 31, 32, 40, 61, 62, 62, 62, 63, 63])?;
                let far = ((1i128 << power) - rng.i128(0..=2)).min(i64::MAX.into());
                (data.sizes[at], stand_in.sizes[at]) = (far as i64, BEYOND);
                far
            }
            Site::Scalar(at) => {
                let scalar = program.scalars[at].ty.scalar();
                let number = huge(rng, scalar);
                data.scalars[at] = Value::integer(number, scalar);
                stand_in.scalars[at] = Value::integer(near(number), scalar);
                number
            }
            Site::Array(at) => {
                let ty = program.arrays[at].ty;
                let number = huge(rng, ty.scalar());
                let start = ty.bytes() * rng.choice(0..data.arrays[at].len() / ty.bytes())?;
                for (data, number) in [(&mut data, number), (&mut stand_in, near(number))] {
                    Value::integer(number, ty.scalar()).write(&mut data.arrays[at][start..], ty);
                }
                number
            }
        };
        Some(Extreme { data, stand_in, passes_limit: number.abs() > DataRead::LIMIT.into() })
    }

    pub fn size(&self, program: &Program, var: Var) -> i64 {
        program.sizes.iter().position(|size| *size == var).map_or(0, |at| self.sizes[at])
    }

    fn shape(&self, program: &Program, array: &Array) -> Vec<usize> {
        let extents = array.shape.iter().map(|extent| extent.eval(&|var| self.size(program, var)));
        extents.map(|extent| extent.expect("small sizes").max(0) as usize).collect()
    }

    /// Whether a run of `program` at these sizes is cheap.
    pub fn is_small_for(&self, program: &Program) -> bool {
        let sizes =
            program.sizes.iter().zip(&self.sizes).filter(|(var, _)| !is_far(program, **var));
        steps(program, sizes.map(|(_, size)| *size).max().unwrap_or(0)) <= 20 * MOST_STEPS
    }
}

fn is_far(program: &Program, var: Var) -> bool {
    program.vars.name(var) == "far"
}

/// At an end of its type, or what would be in range if it lost its upper bits.
fn huge(rng: &mut Rng, scalar: Scalar) -> i128 {
    let (least, greatest) = integer_range(scalar);
    let powers = [8, 16, 31, 32, 41, 63].map(|power| (1 << power) + 1);
    let numbers = powers.into_iter().chain([greatest, greatest - 1, least, -(1 << 32), -(1 << 41)]);
    let fitting = numbers.filter(|number| (least..=greatest).contains(number));
    rng.choice(fitting.collect::<Vec<_>>()).expect("the type's ends fit")
}

/// A NaN or an infinity spreads until little else is compared, so only some data has them.
fn any_value(rng: &mut Rng, scalar: Scalar, may_be_nan: bool) -> Value {
    match (rng.u8(..10), scalar.is_float()) {
        (0..4, _) => Value::integer(rng.i64(small_numbers(scalar)).into(), scalar),
        (4..8, true) => Value::real((rng.f64() - 0.5) * f64::from(1 << rng.u8(..14)), scalar),
        (8, true) if may_be_nan => {
            Value::real([f64::NAN, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..3)], scalar)
        }
        (_, true) => {
            let edges =
                [0.5, 2.5, 127.5, 256.0, 2049.0, 65504.0, 2f64.powi(31), 1e10, 2f64.powi(63)];
            let count = if scalar == Scalar::F16 { 6 } else { edges.len() };
            Value::real(edges[rng.usize(..count)] * if rng.bool() { 1.0 } else { -1.0 }, scalar)
        }
        _ if scalar == Scalar::Bool => Value::Bool(rng.bool()),
        (4..8, false) => Value::integer((rng.i64(..) >> rng.u8(..64)).into(), scalar),
        _ => {
            let (least, greatest) = integer_range(scalar);
            Value::integer([least, least + 1, greatest, -1][rng.usize(..4)], scalar)
        }
    }
}

/// Roughly how many operations the program does when every size is `size`.
fn steps(program: &Program, size: i64) -> i64 {
    let length = |each: &Loop| match (each.start.as_constant(), each.end.as_constant()) {
        _ if each.is_while() => 5,
        (Some(start), Some(end)) => (end - start).max(1),
        _ => size,
    };
    let points = |loops: &[Loop]| loops.iter().map(length).fold(1, i64::saturating_mul);
    let mut operations = |expr: &Expr, inside: Vec<i64>| {
        let inside = inside.into_iter().fold(0, i64::saturating_add);
        match &expr.kind {
            ExprKind::Reduce(sum) => inside.max(1).saturating_mul(points(&sum.domain.loops)),
            ExprKind::Load(_) => inside.saturating_add(1),
            _ => inside,
        }
    };
    let mut total = 0i64;
    for statement in &program.statements {
        let each = statement.work.exprs().into_iter().map(|expr| expr.fold(&mut operations));
        let each = each.fold(1, i64::saturating_add);
        total = total.saturating_add(each.saturating_mul(points(&statement.domain.loops)));
    }
    let arguments = program.arrays.iter().filter(|array| array.is_argument());
    let elements = arguments.map(|array| {
        array.shape.iter().filter_map(|n| n.eval(&|_| size)).fold(1, i64::saturating_mul)
    });
    elements.fold(total, i64::saturating_add)
}

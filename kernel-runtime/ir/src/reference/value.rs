//! Values of every type, their conversions and their bytes.

use crate::{Literal, Scalar, Type};
use half::{bf16, f16};
use num_complex::Complex64;
use std::cmp::Ordering;

/// A value, held in the widest form of its kind and already rounded or wrapped to its type.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Complex(Complex64),
    Vector(Box<[Value]>),
    Ranked(Box<Value>, i64),
}

impl Value {
    pub fn zero(ty: Type) -> Value {
        match ty {
            Type::Ranked(scalar) => Value::Ranked(Box::new(Value::integer(0, scalar)), 0),
            _ => Value::Signed(0).cast(ty),
        }
    }

    pub fn literal(literal: Literal, ty: Type) -> Value {
        match literal {
            Literal::Bool(value) => Value::Bool(value),
            Literal::Int(value) => Value::integer(value, ty.scalar()),
            Literal::Float(value) => Value::Float(value),
        }
        .cast(ty)
    }

    /// `value as scalar`.
    pub fn integer(value: i128, scalar: Scalar) -> Value {
        match scalar {
            Scalar::Bool => Value::Bool(value != 0),
            Scalar::I8 => Value::Signed(value as i8 as i64),
            Scalar::I16 => Value::Signed(value as i16 as i64),
            Scalar::I32 => Value::Signed(value as i32 as i64),
            Scalar::I64 => Value::Signed(value as i64),
            Scalar::U8 => Value::Unsigned(value as u8 as u64),
            Scalar::U16 => Value::Unsigned(value as u16 as u64),
            Scalar::U32 => Value::Unsigned(value as u32 as u64),
            Scalar::U64 => Value::Unsigned(value as u64),
            // Going through `f64` would round twice.
            Scalar::F32 | Scalar::C32 => Value::real(value as f32 as f64, scalar),
            Scalar::F16 | Scalar::BF16 => {
                let near = value as f32;
                Value::half(near, value.unsigned_abs().cmp(&(near.abs() as u128)), scalar)
            }
            _ => Value::real(value as f64, scalar),
        }
    }

    /// `value as scalar`.
    pub fn real(value: f64, scalar: Scalar) -> Value {
        match scalar {
            Scalar::F32 => Value::Float(value as f32 as f64),
            Scalar::F64 => Value::Float(value),
            Scalar::F16 | Scalar::BF16 => {
                let near = value as f32;
                let beyond = value.abs().partial_cmp(&near.abs().into());
                Value::half(near, beyond.unwrap_or(Ordering::Equal), scalar)
            }
            Scalar::C32 | Scalar::C64 => Value::complex(value.into(), scalar),
            Scalar::Bool => Value::Bool(value != 0.0),
            _ => {
                let (least, greatest) = integer_range(scalar);
                Value::integer((value as i128).clamp(least, greatest), scalar)
            }
        }
    }

    /// Rounds a number once, given the `f32` nearest to it and how its size compares with that.
    /// `half` rounds an `f64` twice.
    fn half(near: f32, beyond: Ordering, scalar: Scalar) -> Value {
        // Of the two neighbours of an inexact number, the odd one cannot be taken for a tie.
        let odd = f32::from_bits(match beyond {
            Ordering::Less => (near.to_bits() - 1) | 1,
            Ordering::Equal => near.to_bits(),
            Ordering::Greater => near.to_bits() | 1,
        });
        Value::Float(match scalar {
            Scalar::F16 => f16::from_f32(odd).to_f64(),
            _ => bf16::from_f32(odd).to_f64(),
        })
    }

    /// `value as scalar`; a real type takes the real part.
    pub fn complex(value: Complex64, scalar: Scalar) -> Value {
        match scalar {
            Scalar::C32 => {
                Value::Complex(Complex64::new(value.re as f32 as f64, value.im as f32 as f64))
            }
            Scalar::C64 => Value::Complex(value),
            Scalar::Bool => Value::Bool(value != Complex64::ZERO),
            _ => Value::real(value.re, scalar),
        }
    }

    pub fn cast(&self, ty: Type) -> Value {
        let scalar = ty.scalar();
        match (self, ty) {
            (Value::Ranked(value, position), _) => {
                Value::Ranked(Box::new(value.cast(Type::Scalar(scalar))), *position)
            }
            (_, Type::Vector(..)) => Value::Vector(
                (0..ty.lanes()).map(|lane| self.lane(lane).cast(Type::Scalar(scalar))).collect(),
            ),
            (Value::Float(value), _) => Value::real(*value, scalar),
            (Value::Complex(value), _) => Value::complex(*value, scalar),
            _ => Value::integer(self.to_i128(), scalar),
        }
    }

    /// A vector's lane. A scalar is the same in every lane.
    pub fn lane(&self, lane: usize) -> &Value {
        match self {
            Value::Vector(lanes) => &lanes[lane],
            scalar => scalar,
        }
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    /// Of an integer or a `bool`.
    pub fn to_i128(&self) -> i128 {
        match self {
            Value::Signed(value) => *value as i128,
            Value::Unsigned(value) => *value as i128,
            Value::Bool(value) => *value as i128,
            other => panic!("{other:?} is not an integer"),
        }
    }

    /// Of any scalar.
    pub fn to_complex(&self) -> Complex64 {
        match self {
            Value::Float(value) => value.into(),
            Value::Complex(value) => *value,
            other => (other.to_i128() as f64).into(),
        }
    }

    /// The value at the start of `bytes`, in the host's byte order.
    pub fn read(bytes: &[u8], ty: Type) -> Value {
        let part = |scalar: Scalar, at: usize| {
            Value::read(&bytes[at * scalar.bytes()..], Type::Scalar(scalar))
        };
        let scalar = match ty {
            Type::Scalar(scalar) => scalar,
            Type::Vector(scalar, _) => {
                return Value::Vector((0..ty.lanes()).map(|lane| part(scalar, lane)).collect());
            }
            Type::Ranked(scalar) => {
                let position = part(Scalar::I64, 1).to_i128() as i64;
                return Value::Ranked(Box::new(part(scalar, 0)), position);
            }
        };
        let two = || u16::from_ne_bytes([bytes[0], bytes[1]]);
        let four = || [bytes[0], bytes[1], bytes[2], bytes[3]];
        let eight = || bytemuck::pod_read_unaligned::<u64>(&bytes[..8]);
        match scalar {
            Scalar::F32 => Value::Float(f32::from_ne_bytes(four()) as f64),
            Scalar::F64 => Value::Float(f64::from_bits(eight())),
            Scalar::F16 => Value::Float(f16::from_bits(two()).to_f64()),
            Scalar::BF16 => Value::Float(bf16::from_bits(two()).to_f64()),
            Scalar::Bool | Scalar::I8 | Scalar::U8 => Value::integer(bytes[0].into(), scalar),
            Scalar::I16 | Scalar::U16 => Value::integer(two().into(), scalar),
            Scalar::I32 | Scalar::U32 => Value::integer(u32::from_ne_bytes(four()).into(), scalar),
            Scalar::I64 | Scalar::U64 => Value::integer(eight().into(), scalar),
            Scalar::C32 | Scalar::C64 => {
                let [re, im] = [0, 1].map(|at| part(scalar.real(), at).to_complex().re);
                Value::Complex(Complex64::new(re, im))
            }
        }
    }

    /// Stores a value of type `ty` at the start of `bytes`.
    pub fn write(&self, bytes: &mut [u8], ty: Type) {
        let scalar = ty.scalar();
        let mut put = |data: &[u8]| bytes[..data.len()].copy_from_slice(data);
        match self {
            Value::Float(value) => match scalar {
                Scalar::F32 => put(&(*value as f32).to_ne_bytes()),
                Scalar::F16 => put(&f16::from_f64(*value).to_ne_bytes()),
                Scalar::BF16 => put(&bf16::from_f64(*value).to_ne_bytes()),
                _ => put(&value.to_ne_bytes()),
            },
            Value::Complex(value) => {
                let parts = [Value::Float(value.re), Value::Float(value.im)];
                write_all(&parts, bytes, scalar.real());
            }
            Value::Vector(lanes) => write_all(lanes, bytes, scalar),
            Value::Ranked(value, position) => {
                value.write(bytes, Type::Scalar(scalar));
                Value::Signed(*position).write(&mut bytes[8..], Type::INDEX);
            }
            integer => match scalar.bytes() {
                1 => put(&[integer.to_i128() as u8]),
                2 => put(&(integer.to_i128() as u16).to_ne_bytes()),
                4 => put(&(integer.to_i128() as u32).to_ne_bytes()),
                _ => put(&(integer.to_i128() as u64).to_ne_bytes()),
            },
        }
    }
}

fn write_all(parts: &[Value], bytes: &mut [u8], scalar: Scalar) {
    for (part, place) in parts.iter().zip(bytes.chunks_mut(scalar.bytes())) {
        part.write(place, Type::Scalar(scalar));
    }
}

/// The least and greatest value of an integer type or of `bool`.
pub fn integer_range(scalar: Scalar) -> (i128, i128) {
    let bits = 8 * scalar.bytes();
    match scalar {
        Scalar::Bool => (0, 1),
        _ if scalar.is_signed() => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        _ => (0, (1 << bits) - 1),
    }
}

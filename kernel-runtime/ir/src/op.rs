//! Operations on values. Operands are already of one type unless a variant says otherwise, and
//! vectors work lane by lane.

use crate::{Literal, Scalar, Type};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// Integers wrap, here and below.
    Neg,
    Add,
    Sub,
    Mul,
    /// Truncates. An integer divisor of zero is a fault and gives 0, as for the next three.
    Div,
    Rem,
    /// On floats too, these round the exact quotient down.
    DivFloor,
    ModFloor,
    /// Logical on `bool`, bitwise on integers, like the next three. These read both operands.
    Not,
    And,
    Or,
    Xor,
    /// The count is taken modulo the width, as in `wrapping_shl`.
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    /// On floats, a NaN loses to a number.
    Min,
    Max,
    /// Of a complex number, its real modulus.
    Abs,
    /// To the expression's type, as Rust's `as` does. Non-zero becomes `true`, a real becomes a
    /// complex number, and a scalar fills every lane of a vector.
    Cast,
    Math(Math),
    IsNan,
    IsInfinite,
    /// `(re, im)`.
    Complex,
    Re,
    Im,
    Conj,
    /// One scalar operand for each lane.
    Vector,
    Lane(u8),
    /// `(mask, a, b)`, lane by lane; reads both arms.
    Blend,
    /// `(value, position: i64)` to a [`Type::Ranked`](crate::Type::Ranked).
    Rank,
    RankedValue,
    /// Gives -1 for [`NO_POSITION`].
    RankedPosition,
    /// `(order: i32, x)`.
    BesselJ,
    BesselY,
    /// Ten rounds: `(counter: u32x4, key: u32x2)` to `u32x4`.
    Philox,
    /// Twenty rounds: `(counter: u32x4, key: u32x4)` to `u32x4`.
    Threefry,
    /// A position in [`Program::foreign`](crate::Program::foreign); taken to be pure.
    Foreign(u32),
    /// The body of a [`ReduceOp::Custom`], and nothing else. Its operands are three lists of one
    /// length: the parts of the identity, of the term, and of two values combined.
    Fold,
    /// In the last of those lists, a part of the earlier value, or past those, of the later one.
    Operand(u16),
}

impl Op {
    /// The real floating-point operations that it counts as, given its result's type. A function
    /// counts as one.
    pub fn flops(self, result: Type) -> u64 {
        let (real, complex) = match self {
            Op::Add | Op::Sub => (1, 2),
            Op::Mul => (1, 6),
            Op::Div => (1, 11),
            Op::Math(Math::Fma) => (2, 8),
            Op::Rem | Op::DivFloor | Op::ModFloor | Op::Min | Op::Max => (1, 1),
            Op::Math(_) | Op::BesselJ | Op::BesselY => (1, 1),
            _ => return 0,
        };
        match result.scalar() {
            scalar if scalar.is_float() => real * result.lanes() as u64,
            scalar if scalar.is_complex() => complex,
            _ => 0,
        }
    }
}

/// Functions of `f32` and `f64`; those up to `Pow` also take complex numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Math {
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Sinh,
    Cosh,
    Tanh,
    Pow,
    Rsqrt,
    Cbrt,
    Exp2,
    Expm1,
    Log2,
    Log10,
    Log1p,
    Asin,
    Acos,
    Atan,
    Atan2,
    Asinh,
    Acosh,
    Atanh,
    Hypot,
    Erf,
    Erfc,
    Tgamma,
    Lgamma,
    Floor,
    Ceil,
    Round,
    Trunc,
    Copysign,
    Fma,
}

/// Where the extreme of no terms is. No index gets this far, so it loses every tie.
pub const NO_POSITION: i64 = i64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReduceOp {
    Sum,
    Product,
    /// The identity is the type's greatest value, infinity for floats.
    Min,
    Max,
    Any,
    All,
    /// On ranked values: the least value, then the least position. NaN values are passed over.
    /// The identity is `Min`'s at [`NO_POSITION`].
    ArgMin,
    ArgMax,
    /// This part of the terms combined in order by the user's operator: see [`Op::Fold`]. It has one
    /// loop, and is written out as statements before any scheduling.
    Custom(u16),
}

impl ReduceOp {
    /// Which part of its value it gives. Only the user's operator has several.
    pub fn part(self) -> usize {
        if let ReduceOp::Custom(part) = self { part.into() } else { 0 }
    }

    pub fn at_part(self, part: usize) -> ReduceOp {
        if let ReduceOp::Custom(_) = self { ReduceOp::Custom(part as u16) } else { self }
    }

    pub fn combiner(self) -> Op {
        match self {
            ReduceOp::Sum => Op::Add,
            ReduceOp::Product => Op::Mul,
            ReduceOp::Min | ReduceOp::ArgMin => Op::Min,
            ReduceOp::Max | ReduceOp::ArgMax => Op::Max,
            ReduceOp::Any => Op::Or,
            ReduceOp::All => Op::And,
            ReduceOp::Custom(_) => unreachable!("the user's operator is an expression"),
        }
    }

    /// Of a real type or `bool`.
    pub fn identity(self, scalar: Scalar) -> Literal {
        let (least, greatest) = scalar.limits();
        let (integer, float) = match self.combiner() {
            Op::Add | Op::Or => (0, 0.0),
            Op::Mul | Op::And => (1, 1.0),
            Op::Min => (greatest, f64::INFINITY),
            _ => (least, f64::NEG_INFINITY),
        };
        match scalar {
            Scalar::Bool => Literal::Bool(integer != 0),
            _ if scalar.is_float() => Literal::Float(float),
            _ => Literal::Int(integer),
        }
    }

    /// The real floating-point operations that combining one term counts as.
    pub fn flops(self, result: Type) -> u64 {
        if self == ReduceOp::Product { Op::Mul } else { Op::Add }.flops(result)
    }
}

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    /// Storage only, like `BF16`: casts and copies take it, arithmetic happens in `F32`.
    F16,
    BF16,
    F32,
    F64,
    /// Two `F32`.
    C32,
    /// Two `F64`.
    C64,
}

impl Scalar {
    pub const ALL: [Scalar; 15] = {
        use Scalar::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C32, C64]
    };

    pub fn name(self) -> &'static str {
        [
            "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32",
            "f64", "c32", "c64",
        ][self as usize]
    }

    pub fn bytes(self) -> usize {
        use Scalar::*;
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | C32 => 8,
            C64 => 16,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F16 | Scalar::BF16 | Scalar::F32 | Scalar::F64)
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Scalar::C32 | Scalar::C64)
    }

    /// Whether it is a float or a complex number.
    pub fn is_inexact(self) -> bool {
        self.real().is_float()
    }

    /// The least and the greatest value of an integer type.
    pub fn limits(self) -> (i128, i128) {
        let values = 1i128 << (8 * self.bytes()).min(64);
        if self.is_signed() { (-values / 2, values / 2 - 1) } else { (0, values - 1) }
    }

    /// The type that arithmetic on a float happens in.
    pub fn widened(self) -> Scalar {
        if matches!(self, Scalar::F16 | Scalar::BF16) { Scalar::F32 } else { self }
    }

    /// The type of a complex number's parts; any other type itself.
    pub fn real(self) -> Scalar {
        match self {
            Scalar::C32 => Scalar::F32,
            Scalar::C64 => Scalar::F64,
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Type {
    Scalar(Scalar),
    /// 2, 3, 4, 8 or 16 lanes of an integer type, `F32` or `F64`, stored packed like `[T; N]`.
    /// Comparing vectors gives `Bool` lanes, which are never stored.
    Vector(Scalar, u8),
    /// A real value with an `i64` position: what `argmin` and `argmax` combine.
    Ranked(Scalar),
}

impl Type {
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    pub const INDEX: Type = Type::Scalar(Scalar::I64);

    pub fn scalar(self) -> Scalar {
        match self {
            Type::Scalar(scalar) | Type::Vector(scalar, _) | Type::Ranked(scalar) => scalar,
        }
    }

    pub fn lanes(self) -> usize {
        match self {
            Type::Vector(_, lanes) => lanes.into(),
            _ => 1,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Type::Ranked(_) => 16,
            _ => self.scalar().bytes() * self.lanes(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => f.write_str(scalar.name()),
            Type::Vector(scalar, lanes) => write!(f, "{}x{lanes}", scalar.name()),
            Type::Ranked(scalar) => write!(f, "({}, i64)", scalar.name()),
        }
    }
}

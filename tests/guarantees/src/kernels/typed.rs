//! Expressions that know their types, by the rules of the manual and not by the compiler's.
//!
//! A device may fuse a product into a sum, and add a reduction's terms in any order. So floats are
//! multiplied and summed only where they are whole numbers too small for anything to round. Every
//! other operation rounds correctly and takes any operands, and results can be compared exactly.

use super::{chance, one_of};
use crate::data;
use crate::text::{Text, text};
use fastrand::Rng;
use kernel_ir::reference::integer_range;
use kernel_ir::{Scalar, Type};

/// An `f32` holds every whole number up to this.
pub const EXACT: f64 = (1 << 24) as f64;

pub const INTEGERS: [Scalar; 8] = {
    use Scalar::*;
    [I8, I16, I32, I64, U8, U16, U32, U64]
};

#[derive(Clone)]
pub struct Typed {
    pub text: Text,
    pub ty: Type,
    /// Each lane or part is a whole number no larger than this. Infinite if that is not known.
    pub whole: f64,
}

/// The types of one kernel. Its vectors all have one length.
pub fn palette(rng: &mut Rng) -> Vec<Type> {
    let lanes = one_of(rng, &[2, 2, 3, 3, 4, 4, 4, 8, 16]);
    let count = one_of(rng, &[1, 1, 2, 2, 3, 4]);
    let draw = |_| {
        let scalar = match chance(rng, 25) {
            true => one_of(rng, &[Scalar::I32, Scalar::F32, Scalar::F64]),
            false => one_of(rng, &Scalar::ALL),
        };
        let has_vectors = scalar.is_integer() || matches!(scalar, Scalar::F32 | Scalar::F64);
        match has_vectors && chance(rng, 15) {
            true => Type::Vector(scalar, lanes),
            false => Type::Scalar(scalar),
        }
    };
    (0..count).map(draw).collect()
}

/// Any type but `bool`.
pub fn number(rng: &mut Rng) -> Type {
    let ty = palette(rng)[0];
    if ty == Type::BOOL { Type::Scalar(Scalar::I32) } else { ty }
}

pub fn is_inexact(ty: Type) -> bool {
    ty.scalar().real().is_float()
}

pub fn with_lanes(scalar: Scalar, lanes: usize) -> Type {
    if lanes == 1 { Type::Scalar(scalar) } else { Type::Vector(scalar, lanes as u8) }
}

/// The type of arithmetic on mixed operands.
pub fn meet(a: Type, b: Type) -> Type {
    use Scalar::*;
    let pair = [a.scalar(), b.scalar()];
    let is_double = pair.iter().any(|each| each.real() == F64);
    let holds_both = |wide: &Scalar| {
        let (least, greatest) = integer_range(*wide);
        pair.iter().map(|each| integer_range(*each)).all(|own| least <= own.0 && own.1 <= greatest)
    };
    let scalar = match () {
        () if pair.iter().any(|each| each.is_complex()) => [C32, C64][usize::from(is_double)],
        () if pair.iter().any(|each| each.is_float()) => [F32, F64][usize::from(is_double)],
        () if pair[0] == Bool => pair[1],
        () if pair[1] == Bool => pair[0],
        () => [U8, I8, U16, I16, U32, I32, I64].into_iter().find(holds_both).unwrap_or(U64),
    };
    with_lanes(scalar, a.lanes().max(b.lanes()))
}

impl Typed {
    /// Of which only the type is known.
    pub fn new(text: Text, ty: Type) -> Typed {
        let whole =
            if is_inexact(ty) { f64::INFINITY } else { integer_range(ty.scalar()).1 as f64 };
        Typed { text, ty, whole: whole + f64::from(ty.scalar().is_signed()) }
    }

    /// An element of an array that holds small numbers.
    pub fn small(text: Text, ty: Type) -> Typed {
        Typed { text, ty, whole: *data::small_numbers(ty.scalar()).end() as f64 }
    }

    pub fn alpha() -> Typed {
        Typed { text: text!["alpha"], ty: Type::Scalar(Scalar::I32), whole: data::ALPHA as f64 }
    }

    /// Lets shrinking replace it by something plain of its type.
    pub fn replaceable(self) -> Typed {
        Typed { text: self.text.or(format!("(alpha as {})", self.ty)), ..self }
    }

    /// One lane of a vector, or any other value itself.
    pub fn lane(self, rng: &mut Rng) -> Typed {
        if self.ty.lanes() == 1 {
            return self;
        }
        let text = text![self.text, format!(".s{}", rng.usize(..self.ty.lanes()))];
        Typed { text, ty: Type::Scalar(self.ty.scalar()), ..self }
    }

    /// One part of a complex number, or any other value itself.
    pub fn real(self, rng: &mut Rng) -> Typed {
        if !self.ty.scalar().is_complex() {
            return self;
        }
        let text = text![self.text, one_of(rng, &[".re", ".im"])];
        Typed { text, ty: Type::Scalar(self.ty.scalar().real()), ..self }
    }

    /// As much of it as can be converted to `ty`.
    pub fn fit(self, rng: &mut Rng, ty: Type) -> Typed {
        let value = if ty.lanes() == 1 { self.lane(rng) } else { self };
        if ty.scalar().is_complex() { value } else { value.real(rng) }
    }

    pub fn to(self, rng: &mut Rng, ty: Type) -> Typed {
        let value = self.fit(rng, ty);
        if value.ty == ty {
            return value;
        }
        let cast = Typed::new(text!["(", value.text, format!(" as {ty})")], ty);
        let kept = match ty.scalar() {
            Scalar::F16 | Scalar::BF16 => 256.0,
            _ if is_inexact(ty) => EXACT,
            scalar if scalar.is_signed() => integer_range(scalar).1 as f64,
            _ => 0.0,
        };
        if value.whole <= kept { Typed { whole: value.whole, ..cast } } else { cast }
    }

    /// A number of the same type that is whole and no larger than `most`, which is at least 128.
    pub fn within(self, rng: &mut Rng, most: f64) -> Typed {
        let ty = self.ty;
        match self.whole <= most {
            true => self,
            false if ty.scalar().is_unsigned() => {
                Typed { text: text!["(", self.text, " & 127)"], ty, whole: 127.0 }
            }
            false => self.to(rng, with_lanes(Scalar::I8, ty.lanes())).to(rng, ty),
        }
    }

    /// A `bool` as an integer, or any other value itself.
    pub fn numeric(self, rng: &mut Rng) -> Typed {
        let integer = Type::Scalar(one_of(rng, &INTEGERS));
        if self.ty == Type::BOOL { self.to(rng, integer) } else { self }
    }
}

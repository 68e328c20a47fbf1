//! The names of types, and literals.

use super::Printer;
use super::dialect::VectorForm;
use super::text::Text;
use crate::code::Ty;
use kernel_ir::{Literal, Scalar, Type};

pub fn unsigned_of(bytes: usize) -> Scalar {
    [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][bytes.ilog2() as usize]
}

/// Whether it is held as its bits, and widened for any arithmetic.
pub fn is_half(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F16 | Scalar::BF16)
}

impl Printer<'_> {
    pub fn type_name(&mut self, ty: impl Into<Ty>) -> String {
        let ty = ty.into();
        match ty {
            Ty::Index => "kr_index".into(),
            Ty::Value(Type::Scalar(Scalar::Bool)) => "bool".into(),
            Ty::Value(Type::Scalar(Scalar::F32)) => "float".into(),
            Ty::Value(Type::Scalar(Scalar::F64)) => "double".into(),
            Ty::Value(Type::Scalar(scalar)) if scalar.is_integer() => {
                self.words.integers[scalar as usize - Scalar::I8 as usize].into()
            }
            Ty::Value(Type::Vector(scalar, lanes)) => match self.vector_form(scalar, lanes) {
                VectorForm::Native if scalar == Scalar::Bool => {
                    self.type_name(Type::Vector(Scalar::I32, lanes))
                }
                VectorForm::Native if is_half(scalar) => {
                    self.type_name(Type::Vector(Scalar::U16, lanes))
                }
                VectorForm::Parts => {
                    self.piece("parts", Ty::Index);
                    self.piece("type", ty)
                }
                VectorForm::Builtin => format!("{}{lanes}", self.type_name(scalar)),
                _ => self.piece("type", ty),
            },
            _ => self.piece("type", ty),
        }
    }

    /// The type of an array's elements in memory.
    pub fn stored_type_name(&mut self, ty: Ty) -> String {
        match ty {
            Ty::BOOL => self.type_name(Scalar::U8),
            _ if self.is_stored_as_scalars(ty) => match ty.scalar() {
                Scalar::Bool => self.type_name(Scalar::I32),
                scalar => self.type_name(scalar),
            },
            _ => self.type_name(ty),
        }
    }

    pub fn is_stored_as_scalars(&self, ty: Ty) -> bool {
        matches!(ty, Ty::Value(Type::Vector(_, 3))) && self.dialect.pads_three_lanes()
    }

    /// What follows an array's name in its declaration.
    pub fn extent(&self, ty: Ty, len: usize) -> String {
        format!("[{}]", len.max(1) * if self.is_stored_as_scalars(ty) { 3 } else { 1 })
    }

    pub fn literal(&mut self, literal: Literal, ty: Ty) -> Text {
        let scalar = ty.scalar();
        let plain = match scalar.real() {
            _ if ty == Ty::Index => ty,
            half if is_half(half) => Scalar::F32.into(),
            real => real.into(),
        };
        if plain != ty {
            let value = self.literal(literal, plain);
            return self.cast(value, plain, ty);
        }
        match literal {
            Literal::Bool(value) if scalar == Scalar::Bool => Text::atom(value.to_string()),
            Literal::Bool(value) => self.literal(Literal::Int(value.into()), ty),
            Literal::Int(value) if scalar == Scalar::Bool => Text::atom((value != 0).to_string()),
            Literal::Int(value) if scalar.is_float() => self.float(value as f64, scalar),
            Literal::Int(value) => Text { integer: Some(value), ..self.integer(value, ty) },
            Literal::Float(value) => self.float(value, scalar),
        }
    }

    fn integer(&mut self, value: i128, ty: Ty) -> Text {
        let scalar = match ty {
            Ty::Index if i32::try_from(value).is_ok() => Scalar::I32,
            _ => ty.scalar(),
        };
        if scalar.bytes() < 4 {
            return Text::number(value.to_string()).cast(&self.type_name(scalar));
        }
        let unsigned = if scalar.is_unsigned() { "U" } else { "" };
        let long = if scalar.bytes() == 8 { self.words.long_suffix } else { "" };
        // The least value has no literal, since its magnitude does not fit.
        if value == -(1 << (8 * scalar.bytes() - 1)) {
            return Text::atom(format!("({}{long} - 1)", value + 1));
        }
        Text::number(format!("{value}{unsigned}{long}"))
    }

    fn float(&mut self, value: f64, scalar: Scalar) -> Text {
        let value = if scalar == Scalar::F32 { f64::from(value as f32) } else { value };
        if !value.is_finite() {
            let special = self.piece(if value.is_nan() { "nan" } else { "infinity" }, scalar);
            let special = Text::atom(special);
            return if value < 0.0 { special.prefix("-") } else { special };
        }
        let (digits, suffix) = match scalar {
            Scalar::F32 => (format!("{:?}", value as f32), "f"),
            _ => (format!("{value:?}"), self.words.double_suffix),
        };
        let digits = if digits.contains('.') { digits } else { digits.replace('e', ".0e") };
        Text::number(digits + suffix)
    }
}

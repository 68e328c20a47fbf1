//! Conversions, with the meaning of Rust's `as`.

use super::Printer;
use super::dialect::VectorForm;
use super::expression::Signature;
use super::text::Text;
use super::types::is_half;
use crate::code::Ty;
use kernel_ir::{Literal, Op, Scalar, Type};

impl Printer<'_> {
    pub fn cast(&mut self, value: Text, from: Ty, to: Ty) -> Text {
        match (from.value(), to.value()) {
            _ if from == to => value,
            (Type::Scalar(_), Type::Scalar(_)) => self.cast_scalar(value, from, to),
            (Type::Scalar(_), Type::Vector(scalar, _)) => {
                let lane = self.cast(value, from, scalar.into());
                self.splat(lane, to.value())
            }
            (Type::Vector(source, _), Type::Vector(target, _)) => {
                let is_plain = |scalar| scalar != Scalar::Bool && !is_half(scalar);
                let saturates = source.is_float() && target.is_integer();
                let converts = self.is_native(from) || self.has_form(from, VectorForm::Parts);
                if is_plain(source) && is_plain(target) && !saturates && converts {
                    let (lane, source) = (self.type_name(source), self.type_name(from));
                    let variant = format!("from_{}", from.value());
                    let bindings = [("S", &*source), ("lane", &lane)];
                    let function = self.piece_with("convert", &variant, to, &bindings);
                    return Text::call(&function, [value]);
                }
                self.lane_by_lane(
                    Signature { op: Op::Cast, operands: &[from], result: to },
                    vec![value],
                )
            }
            (from, to) => {
                self.cannot_express(&format!("a cast from `{from}` to `{to}`"));
                value
            }
        }
    }

    fn cast_scalar(&mut self, value: Text, from: Ty, to: Ty) -> Text {
        let (source, target) = (from.scalar(), to.scalar());
        let via = |printer: &mut Self, value, middle: Scalar| {
            let value = printer.cast(value, from, middle.into());
            printer.cast(value, middle.into(), to)
        };
        match (source, target) {
            (Scalar::F16 | Scalar::BF16, Scalar::F32) => {
                self.call_piece("widen", from, vec![value])
            }
            (Scalar::F16 | Scalar::BF16, _) => via(self, value, Scalar::F32),
            (Scalar::C32 | Scalar::C64, Scalar::Bool) => {
                self.call_piece("nonzero", from, vec![value])
            }
            (Scalar::C32 | Scalar::C64, Scalar::C32 | Scalar::C64) => {
                self.call_piece("convert", to, vec![value])
            }
            (Scalar::C32 | Scalar::C64, _) => {
                let real = self.member(value, source.into(), ".x", source.real().into());
                self.cast(real, source.real().into(), to)
            }
            (_, Scalar::C32 | Scalar::C64) => {
                let real = target.real().into();
                let parts = vec![self.cast(value, from, real), self.literal(Literal::Int(0), real)];
                self.call_piece("complex", to, parts)
            }
            (_, Scalar::Bool) => value.infix("!=", self.literal(Literal::Int(0), from)),
            (Scalar::Bool, _) if !is_half(target) => {
                let [one, zero] = [1, 0].map(|number| self.literal(Literal::Int(number), to));
                self.narrowed(value.select(one, zero), to)
            }
            (_, Scalar::F16 | Scalar::BF16) => {
                // Rounding to `f32` first must not make a tie where there was none.
                let single = match source {
                    Scalar::F32 | Scalar::Bool => self.cast(value, from, Scalar::F32.into()),
                    _ if source.bytes() < 4 => self.cast(value, from, Scalar::F32.into()),
                    _ => self.call_piece("round_to_odd", source, vec![value]),
                };
                self.call_piece("narrow", to, vec![single])
            }
            (Scalar::F32 | Scalar::F64, _) if target.is_integer() => {
                let bits = 8 * target.bytes() as i32 - i32::from(target.is_signed());
                let past = 2f64.powi(bits);
                let top = if source == Scalar::F32 {
                    (past as f32).next_down().into()
                } else {
                    past.next_down()
                };
                let [least, past, top] = [if target.is_signed() { -past } else { 0.0 }, past, top]
                    .map(|limit| self.literal(Literal::Float(limit), from).text);
                let name = self.type_name(from);
                let bindings =
                    [("S", name.as_str()), ("least", &least), ("past", &past), ("top", &top)];
                let variant = format!("saturate_{}", source.name());
                let function = self.piece_with("saturate", &variant, target.into(), &bindings);
                self.cast(Text::call(&function, [value]), target.into(), to)
            }
            (Scalar::U16 | Scalar::U32 | Scalar::U64, Scalar::F32 | Scalar::F64)
                if self.find_piece("opaque", from).is_some() =>
            {
                self.call_piece("opaque", from, vec![value]).cast(&self.type_name(to))
            }
            _ => value.cast(&self.type_name(to)),
        }
    }
}

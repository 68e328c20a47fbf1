//! Literals, the user's constants and the language's own.

use super::context::{Context, Res};
use super::state::{Global, Lexical, Reporting};
use super::values::{Item, Value, integer_range, literal};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, Decimal, Name};
use kernel_ir::{Literal, Op, Scalar, Span, Type};
use std::f64::consts;
use std::rc::Rc;

/// Those that also go without a type's name.
pub const BARE: [&str; 5] = ["PI", "TAU", "INFINITY", "NEG_INFINITY", "NAN"];

const FLOATS: [(&str, f64); 11] = [
    ("PI", consts::PI),
    ("TAU", consts::TAU),
    ("E", consts::E),
    ("SQRT_2", consts::SQRT_2),
    ("LN_2", consts::LN_2),
    ("LN_10", consts::LN_10),
    ("FRAC_1_PI", consts::FRAC_1_PI),
    ("FRAC_PI_2", consts::FRAC_PI_2),
    ("INFINITY", f64::INFINITY),
    ("NEG_INFINITY", f64::NEG_INFINITY),
    ("NAN", f64::NAN),
];

fn float_named(name: &str) -> Option<f64> {
    FLOATS.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

impl<'k> Context<'k> {
    pub fn float(&self, value: f64, span: Span) -> Value {
        Value::weak(literal(Literal::Float(value), self.declared.precision, span))
    }

    pub fn decimal(&mut self, decimal: Decimal, span: Span) -> Value {
        if decimal.double as f32 != decimal.single {
            self.body.singles.insert(decimal.double.to_bits(), decimal.single);
        }
        self.float(decimal.double, span)
    }

    pub fn suffixed(&mut self, number: Value, suffix: &str) -> Res<Value> {
        let span = number.expr.span;
        if suffix.is_empty() {
            return Ok(number);
        }
        if suffix == "j" {
            return self.complex(self.float(0.0, span), number, span);
        }
        match self.type_named(suffix) {
            Some(ty @ Type::Scalar(scalar)) if scalar.is_integer() && number.as_integer().is_some() => {
                self.operand(number, ty).map(Value::strong)
            }
            Some(ty @ Type::Scalar(scalar)) if scalar.is_float() => self.convert(number, ty).map(Value::strong),
            _ => self.fail_with(
                span,
                format!("this number cannot have the suffix `{suffix}`"),
                "a suffix is the number's type, or `j` for an imaginary number; a product needs its `*`",
            ),
        }
    }

    pub fn bare_constant(&self, name: &Name) -> Option<Value> {
        let value = float_named(&name.text).filter(|_| BARE.contains(&name.text.as_str()))?;
        Some(self.float(value, name.span))
    }

    /// `f32::NAN`, `T::MAX`.
    pub fn type_constant(&mut self, ty: &Name, name: &Name, span: Span) -> Res<Value> {
        let ty = self.element_type(ty)?;
        let scalar = ty.scalar();
        let (max, epsilon, tiny) = match scalar.real() {
            Scalar::F16 => (65504.0, 2f64.powi(-10), 2f64.powi(-14)),
            Scalar::BF16 => (255.0 * 2f64.powi(120), 2f64.powi(-7), 2f64.powi(-126)),
            Scalar::F32 => (f32::MAX.into(), f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            _ => (f64::MAX, f64::EPSILON, f64::MIN_POSITIVE),
        };
        let float = |value: f64| self.float(value, span);
        let value = match name.text.as_str() {
            _ if scalar == Scalar::Bool => None,
            "MIN" if scalar.is_integer() => {
                Some(Value::integer(*integer_range(scalar).start(), span))
            }
            "MAX" if scalar.is_integer() => {
                Some(Value::integer(*integer_range(scalar).end(), span))
            }
            _ if scalar.is_integer() => None,
            "MIN" => Some(float(-max)),
            "MAX" => Some(float(max)),
            "EPSILON" => Some(float(epsilon)),
            "MIN_POSITIVE" => Some(float(tiny)),
            other => float_named(other).map(float),
        };
        let Some(value) = value else {
            let known = FLOATS.iter().map(|entry| entry.0).chain(["EPSILON", "MIN_POSITIVE"]);
            let known = known.filter(|_| scalar.is_inexact()).chain(["MIN", "MAX"]);
            let error =
                Diagnostic::error(name.span, format!("`{ty}` has no constant `{}`", name.text));
            return Err(self.report(error.nearest(&name.text, known.filter(|k| *k != name.text))));
        };
        if scalar.is_complex() && name.text == "NAN" {
            let part = self.convert(value, Type::Scalar(scalar.real()))?;
            return Ok(Value::strong(super::values::op(
                Op::Complex,
                vec![part.clone(), part],
                ty,
                span,
            )));
        }
        self.convert(value, ty).map(Value::strong)
    }

    /// A constant's value, in which a list is an array. `None` if the name is not a constant's.
    pub fn constant_named(&mut self, name: &Name) -> Option<Res<Rc<Item>>> {
        match self.global(&name.text) {
            Some(Global::Const(definition)) if self.lexical_value(&name.text).is_none() => {
                Some(self.define_constant(name, definition))
            }
            _ => None,
        }
    }

    fn define_constant(&mut self, name: &Name, definition: &'k ast::Expr) -> Res<Rc<Item>> {
        if let Some(known) = self.declared.const_values.get(&definition.span) {
            return known.clone();
        }
        let lexical = Lexical { values: Vec::new(), closed: Some("a constant") };
        let item = self.expand_with(name, definition, lexical, Self::listed).map(Rc::new);
        if self.messages.reporting == Reporting::All || item.is_ok() {
            self.declared.const_values.insert(definition.span, item.clone());
        }
        item
    }

    /// A constant as a value of its own. A list is a vector, unless it is declared as an array.
    pub fn constant(&mut self, name: &Name, definition: &'k ast::Expr) -> Res<Item> {
        let item = self.define_constant(name, definition)?;
        let mut item = self.copy_item(&item);
        if !matches!(definition.kind, ast::ExprKind::Typed(..)) {
            item = self.as_vector(item, None, name.span)?;
        }
        if let Item::One(value) = &mut item {
            value.expr.span = name.span;
        }
        Ok(item)
    }

    /// Gives directives the integer constants. A shared one need not make sense in every kernel.
    pub fn list_constants(&mut self) {
        let reported_on = self.declared.const_values.clone();
        for (text, (global, span)) in self.declared.globals.clone() {
            let name = Name { text, span };
            let value = match global {
                Global::Integer(value) => Some(value.into()),
                Global::Type(ty) => {
                    let size = format!("size_of({})", name.text);
                    self.program.constants.push((size, ty.bytes() as i64));
                    None
                }
                Global::Const(definition) => {
                    self.begin(definition.span);
                    self.messages.reporting = Reporting::Nothing;
                    let item = self.define_constant(&name, definition);
                    self.messages.reporting = Reporting::All;
                    if let Ok(Item::One(value)) = item.as_deref() {
                        value.as_integer()
                    } else {
                        None
                    }
                }
                _ => None,
            };
            if let Some(Ok(value)) = value.map(i64::try_from) {
                self.program.constants.push((name.text, value));
            }
        }
        // What was read in silence is read again if it is used, for its warnings.
        self.declared.const_values = reported_on;
    }
}

//! Counter-based random numbers, and uniform floats made from them.

use super::context::{Context, Res};
use super::values::{Item, Value, op};
use crate::syntax::ast::{BinaryOp, Comparison};
use kernel_ir::{Op, Scalar, Span, Type};

/// A name, its operation, and the float type of its uniforms if it gives those.
pub type Generator = (&'static str, Op, Option<Scalar>);

pub const GENERATORS: [Generator; 6] = [
    ("philox4x32", Op::Philox, None),
    ("philox4x32_f32", Op::Philox, Some(Scalar::F32)),
    ("philox4x32_f64", Op::Philox, Some(Scalar::F64)),
    ("threefry4x32", Op::Threefry, None),
    ("threefry4x32_f32", Op::Threefry, Some(Scalar::F32)),
    ("threefry4x32_f64", Op::Threefry, Some(Scalar::F64)),
];

const BLOCK: Type = Type::Vector(Scalar::U32, 4);

impl Context<'_> {
    pub fn random(&mut self, generator: &Generator, values: Vec<Value>, span: Span) -> Res<Item> {
        let (name, operation, uniform) = *generator;
        let key_type = Type::Vector(Scalar::U32, if operation == Op::Philox { 2 } else { 4 });
        let expected = [("counter", BLOCK), ("key", key_type)];
        let values =
            self.each(values.into_iter().zip(expected), |context, (value, (role, ty))| {
                if value.expr.ty.lanes() != ty.lanes() || !value.expr.ty.scalar().is_integer() {
                    let message =
                        format!("the {role} of `{name}` is a `{ty}`, not {}", value.describe());
                    return context.fail_with(
                        value.expr.span,
                        message,
                        format!("make one with `{ty}(…)`"),
                    );
                }
                context.convert(value, ty).map(Value::strong)
            })?;
        let (counter, key) = (&values[0], &values[1]);
        let block = |context: &mut Self, counter: &Value| {
            Value::strong(op(
                operation,
                vec![context.copy(counter).expr, context.copy(key).expr],
                BLOCK,
                span,
            ))
        };
        let mut bits = block(self, counter);
        let Some(float) = uniform else { return Ok(Item::One(bits)) };
        let (blocks, kept) = if float == Scalar::F32 { (1, 24) } else { (2, 53) };
        if blocks == 2 {
            let second = self.advance(counter, 1, span)?;
            let low = block(self, &second);
            let high = Value::strong(self.convert(bits, Type::Vector(Scalar::U64, 4))?);
            let high = self.binary(BinaryOp::Shl, high, Value::integer(32, span), span)?;
            bits = self.binary(BinaryOp::BitOr, high, low, span)?;
        }
        // As many leading bits as the float holds exactly, so that the result is below 1.
        let leading =
            self.binary(BinaryOp::Shr, bits, Value::integer(32 * blocks - kept, span), span)?;
        let whole = Value::strong(self.convert(leading, Type::Vector(float, 4))?);
        let uniforms =
            self.binary(BinaryOp::Mul, whole, self.float(0.5f64.powi(kept as i32), span), span)?;
        Ok(Item::tuple([uniforms, self.advance(counter, blocks, span)?]))
    }

    /// Adds to a counter as to one 128-bit number whose lane 0 is least significant.
    fn advance(&mut self, counter: &Value, steps: i128, span: Span) -> Res<Value> {
        let mut lanes = Vec::new();
        let mut carry = Value::integer(steps, span);
        for lane in 0..4 {
            let old = self.lane(counter, lane, span);
            let (added, limit) = (self.copy(&carry), if lane == 0 { steps } else { 1 });
            let first_to_wrap = Value::integer((1 << 32) - limit, span);
            let wraps = self.compare(Comparison::Ge, old.clone(), first_to_wrap, span)?;
            carry =
                if lane == 0 { wraps } else { self.binary(BinaryOp::BitAnd, carry, wraps, span)? };
            lanes.push(self.binary(BinaryOp::Add, old, added, span)?);
        }
        self.vector(lanes, Some(Scalar::U32), span)
    }
}

//! Operations on indices and scalars.

use super::expression::{Signature, op_name};
use super::text::{Binding, Text, exactly};
use super::types::{is_half, unsigned_of};
use super::{Printer, Target};
use crate::code::Ty;
use kernel_ir::{Literal, Op, Scalar, Type};

/// C's operator of the same name.
pub fn operator(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::Add => "+",
        Op::Neg | Op::Sub => "-",
        Op::Mul => "*",
        Op::Div => "/",
        Op::Rem => "%",
        Op::Not => "~",
        Op::And => "&",
        Op::Or => "|",
        Op::Xor => "^",
        Op::Shl => "<<",
        Op::Shr => ">>",
        Op::Eq => "==",
        Op::Ne => "!=",
        Op::Lt => "<",
        Op::Le => "<=",
        _ => return None,
    })
}

/// Applies C's operator of the same name.
pub fn arithmetic(op: Op, operands: Vec<Text>) -> Text {
    let operator = operator(op).expect("the operation is not one of C's");
    let result = operands.into_iter().reduce(|a, b| a.infix(operator, b));
    let result = result.expect("an operation has no operands");
    if matches!(op, Op::Neg | Op::Not) { result.prefix(operator) } else { result }
}

fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le)
}

impl Printer<'_> {
    pub fn scalar_operation(&mut self, signature: Signature, operands: Vec<Text>) -> Text {
        let (op, subject) = (signature.op, signature.subject());
        let scalar = subject.scalar();
        match op {
            Op::Blend if !self.module.for_cpu => {
                self.call_piece("select", signature.result, operands)
            }
            Op::Blend => {
                let [mask, a, b] = exactly(operands);
                self.narrowed(mask.select(a, b), subject)
            }
            _ if subject == Ty::Index => self.index_operation(op, operands),
            _ if is_half(scalar) => self.widened(signature, Scalar::F32, operands),
            _ if scalar == Scalar::Bool => self.logic(signature, operands),
            _ if scalar.is_complex() => self.call_piece(&op_name(op), subject, operands),
            _ if is_comparison(op) => arithmetic(op, operands),
            _ if scalar.is_integer() => self.integer_operation(op, scalar, operands),
            Op::Neg | Op::Add | Op::Sub | Op::Mul | Op::Div => arithmetic(op, operands),
            _ => self.call_piece(&op_name(op), subject, operands),
        }
    }

    fn index_operation(&mut self, op: Op, mut operands: Vec<Text>) -> Text {
        let power = operands.get(1).and_then(|b| b.integer).filter(|b| b.count_ones() == 1);
        match (op, power) {
            (Op::Add, _) if operands[1].binding >= Binding::Product => {
                let is_negative = operands[1].text.starts_with('-');
                if is_negative {
                    operands[1].text.remove(0);
                }
                arithmetic(if is_negative { Op::Sub } else { Op::Add }, operands)
            }
            (Op::DivFloor, Some(power)) => {
                operands[1] = Text::atom(power.ilog2().to_string());
                arithmetic(Op::Shr, operands)
            }
            (Op::ModFloor, Some(power)) => {
                operands[1] = self.literal(Literal::Int(power - 1), Ty::Index);
                arithmetic(Op::And, operands)
            }
            _ if operator(op).is_some() => arithmetic(op, operands),
            _ => self.call_piece(&op_name(op), Ty::Index, operands),
        }
    }

    fn logic(&mut self, signature: Signature, operands: Vec<Text>) -> Text {
        let operator = match signature.op {
            Op::Not => return exactly::<1>(operands)[0].clone().prefix("!"),
            Op::And | Op::Min => "&&",
            Op::Or | Op::Max => "||",
            Op::Xor | Op::Ne => "!=",
            Op::Eq => "==",
            _ => return self.widened(signature, Scalar::I32, operands),
        };
        let [a, b] = exactly(operands);
        a.infix(operator, b)
    }

    fn integer_operation(&mut self, op: Op, scalar: Scalar, mut operands: Vec<Text>) -> Text {
        let constant = operands.get(1).and_then(|b| b.integer);
        let is_plain_division = constant.is_some_and(|divisor| divisor > 0);
        let result = match op {
            Op::Neg | Op::Add | Op::Sub | Op::Mul => {
                if matches!(scalar, Scalar::U32 | Scalar::U64) {
                    return arithmetic(op, operands);
                }
                let carried = operands.into_iter().map(|a| self.in_carrier(a, scalar)).collect();
                return arithmetic(op, carried).cast(&self.type_name(scalar));
            }
            Op::Not | Op::And | Op::Or | Op::Xor => arithmetic(op, operands),
            Op::Div | Op::Rem if is_plain_division => arithmetic(op, operands),
            // PoCL 3 can drop work round the branch that this adds.
            Op::Rem | Op::ModFloor
                if constant.is_none()
                    && scalar.is_signed()
                    && self.words.target != Target::OpenCl =>
            {
                return self.call_piece(&format!("{}_lazily", op_name(op)), scalar, operands);
            }
            Op::Shl | Op::Shr if constant.is_some() && (op == Op::Shr || scalar.is_unsigned()) => {
                let count = constant.unwrap_or(0).rem_euclid(8 * scalar.bytes() as i128);
                operands[1] = Text::atom(count.to_string());
                arithmetic(op, operands)
            }
            _ => return self.call_piece(&op_name(op), scalar, operands),
        };
        self.narrowed(result, scalar.into())
    }

    /// Does the operation in a wider type.
    fn widened(&mut self, signature: Signature, wide: Scalar, operands: Vec<Text>) -> Text {
        let subject = signature.subject();
        let widen = |ty: Ty| if ty == subject { wide.into() } else { ty };
        let types: Vec<Ty> = signature.operands.iter().map(|ty| widen(*ty)).collect();
        let operands = (operands.into_iter().zip(signature.operands))
            .map(|(operand, ty)| self.cast(operand, *ty, widen(*ty)))
            .collect();
        let result = if is_comparison(signature.op) { Ty::BOOL } else { widen(signature.result) };
        let value = self.operation(Signature { operands: &types, result, ..signature }, operands);
        self.cast(value, result, signature.result)
    }

    /// Converts an integer to an unsigned type in which arithmetic wraps and is not promoted.
    pub fn in_carrier(&mut self, value: Text, scalar: Scalar) -> Text {
        let carrier = unsigned_of(scalar.bytes().max(4));
        match value.integer {
            Some(integer) if integer >= 0 => self.literal(Literal::Int(integer), carrier.into()),
            _ => value.cast(&self.type_name(carrier)),
        }
    }

    /// Undoes C's promotion of a narrow integer.
    pub fn narrowed(&mut self, value: Text, ty: Ty) -> Text {
        match ty {
            Ty::Value(Type::Scalar(scalar)) if scalar != Scalar::Bool && scalar.bytes() < 4 => {
                value.cast(&self.type_name(ty))
            }
            _ => value,
        }
    }
}

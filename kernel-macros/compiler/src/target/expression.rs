//! Walks expressions, and sends each operation to the code that spells it for its type.

use super::Printer;
use super::text::{Text, exactly};
use crate::code::{Expr, ExprKind, MemoryLocation, Ty};
use kernel_ir::{Literal, Op, Scalar, Type};

/// The operation's name in the device library.
pub fn op_name(op: Op) -> String {
    match op {
        Op::Math(function) => format!("{function:?}").to_lowercase(),
        Op::DivFloor => "div_floor".into(),
        Op::ModFloor => "mod_floor".into(),
        Op::IsInfinite => "isinf".into(),
        Op::BesselJ => "bessel_jn".into(),
        Op::BesselY => "bessel_yn".into(),
        _ => format!("{op:?}").to_lowercase(),
    }
}

/// The types of one use of an operation.
#[derive(Clone, Copy)]
pub struct Signature<'a> {
    pub op: Op,
    pub operands: &'a [Ty],
    pub result: Ty,
}

impl Signature<'_> {
    /// The type that decides how the operation is done.
    pub fn subject(&self) -> Ty {
        match self.op {
            Op::Blend | Op::BesselJ | Op::BesselY | Op::Complex | Op::Rank | Op::Vector => {
                self.result
            }
            _ => self.operands.first().copied().unwrap_or(self.result),
        }
    }
}

impl Printer<'_> {
    pub fn expr(&mut self, expr: &Expr) -> Text {
        match &expr.kind {
            ExprKind::Literal(literal) => self.literal(*literal, expr.ty),
            ExprKind::Read(id) if self.is_per_item(*id) => {
                self.load(&MemoryLocation::new(*id, Expr::index(0)), expr.ty)
            }
            ExprKind::Read(id) => Text::atom(self.names.of(*id)),
            ExprKind::Group(axis) => Text::atom(format!("kr_group{axis}")),
            ExprKind::Item => self.item(),
            ExprKind::Load(place) => self.load(place, expr.ty),
            ExprKind::Shuffle(sources, picks) => self.shuffle(sources, picks, expr.ty),
            ExprKind::InBounds(value, _) => self.expr(value),
            ExprKind::If(parts) => self.conditional(parts),
            ExprKind::Op(..) if is_wrapping(expr) => {
                let carried = self.carried(expr);
                carried.cast(&self.type_name(expr.ty))
            }
            ExprKind::Op(op, operands) if let Some(digit) = self.item_digit(*op, operands) => digit,
            ExprKind::Op(op, operands) => self.apply(*op, operands, expr.ty),
        }
    }

    fn conditional(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Text {
        let condition = self.expr(condition);
        match (&then.kind, &otherwise.kind) {
            (_, ExprKind::Literal(Literal::Bool(false))) if then.ty == Ty::BOOL => {
                condition.infix("&&", self.expr(then))
            }
            (ExprKind::Literal(Literal::Bool(true)), _) if then.ty == Ty::BOOL => {
                condition.infix("||", self.expr(otherwise))
            }
            _ => {
                let chosen = condition.select(self.expr(then), self.expr(otherwise));
                self.narrowed(chosen, then.ty)
            }
        }
    }

    fn apply(&mut self, op: Op, operands: &[Expr], result: Ty) -> Text {
        let mut texts = Vec::with_capacity(operands.len());
        for (position, operand) in operands.iter().enumerate() {
            // One of the first two operands must stay a vector.
            let may_be_scalar = position > 0 || operands.get(1).is_some_and(|b| splat(b).is_none());
            texts.push(match splat(operand) {
                Some(scalar) if may_be_scalar && self.mixes_scalars(op, result) => {
                    self.expr(scalar)
                }
                _ => self.expr(operand),
            });
        }
        if matches!(op, Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or) {
            let signature = Signature { op, operands: &[result, result], result };
            let folded = texts.into_iter().reduce(|a, b| self.operation(signature, vec![a, b]));
            return folded.expect("an operation has no operands");
        }
        let types: Vec<Ty> = operands.iter().map(|operand| operand.ty).collect();
        self.operation(Signature { op, operands: &types, result }, texts)
    }

    /// A whole tree of wrapping arithmetic, in the unsigned type that carries it.
    fn carried(&mut self, expr: &Expr) -> Text {
        match &expr.kind {
            ExprKind::Op(op, operands) if is_wrapping(expr) => {
                let operands = operands.iter().map(|operand| self.carried(operand)).collect();
                super::scalar::arithmetic(*op, operands)
            }
            _ => {
                let value = self.expr(expr);
                self.in_carrier(value, expr.ty.scalar())
            }
        }
    }

    /// A part of a struct or a vector, through a function where the target's library has one.
    pub fn member(&mut self, whole: Text, ty: Ty, suffix: &str, part: Ty) -> Text {
        if whole.is_place() || self.find_piece("member", ty).is_none() {
            return whole.postfix(suffix);
        }
        let (part, variant) = (self.type_name(part), suffix.replace('.', "member_"));
        let bindings = [("part", part.as_str()), ("suffix", suffix)];
        Text::call(&self.piece_with("member", &variant, ty, &bindings), [whole])
    }

    pub fn operation(&mut self, signature: Signature, operands: Vec<Text>) -> Text {
        let (op, subject) = (signature.op, signature.subject());
        let member = |printer: &mut Self, operands, suffix: &str| {
            let [whole] = exactly(operands);
            printer.member(whole, subject, suffix, signature.result)
        };
        match op {
            Op::Cast => {
                let [value] = exactly(operands);
                self.cast(value, subject, signature.result)
            }
            Op::Foreign(position) => {
                Text::call(&self.module.foreign[position as usize].name, operands)
            }
            Op::Vector => self.vector(subject.value(), operands),
            Op::Lane(lane) => {
                let [vector] = exactly(operands);
                self.lane(vector, subject.value(), lane.into())
            }
            Op::RankedValue => member(self, operands, ".value"),
            Op::RankedPosition => self.call_piece("position", subject, operands),
            Op::Philox | Op::Threefry => self.call_piece(&op_name(op), subject, operands),
            _ => match subject {
                Ty::Value(Type::Vector(..)) => self.vector_operation(signature, operands),
                Ty::Value(Type::Ranked(_)) if op != Op::Blend => {
                    self.call_piece(&op_name(op), subject, operands)
                }
                _ if op == Op::Re && subject.scalar().is_complex() => member(self, operands, ".x"),
                _ if op == Op::Im && subject.scalar().is_complex() => member(self, operands, ".y"),
                _ => self.scalar_operation(signature, operands),
            },
        }
    }
}

/// Whether C's own operator might overflow here, or give a wider type.
fn is_wrapping(expr: &Expr) -> bool {
    let Ty::Value(Type::Scalar(scalar)) = expr.ty else { return false };
    matches!(expr.kind, ExprKind::Op(Op::Neg | Op::Add | Op::Sub | Op::Mul, _))
        && scalar.is_integer()
        && !matches!(scalar, Scalar::U32 | Scalar::U64)
}

/// The scalar that fills every lane, if this is nothing more.
fn splat(expr: &Expr) -> Option<&Expr> {
    match (&expr.kind, expr.ty) {
        (ExprKind::Op(Op::Cast, operands), Ty::Value(Type::Vector(scalar, _))) => {
            operands.first().filter(|operand| operand.ty == scalar.into())
        }
        _ => None,
    }
}

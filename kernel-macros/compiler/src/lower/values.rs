//! Expressions, with the statements that must run before them.

use super::address::Address;
use super::state::Lowering;
use super::terms::{Known, KnownValue, Mode, Term, can_run_both_arms, has_lanes};
use crate::code::{self, Expr, Stmt, Ty};
use kernel_ir::spec::Param;
use kernel_ir::{ExprKind, Literal, Loop, Math, Op, Scalar, Tag, Type};

/// A real number, given as both an integer and a float, in any type but a ranked one.
pub fn constant(ty: Type, integer: i128, float: f64) -> Expr {
    let real = match ty.scalar() {
        Scalar::Bool => Expr::bool(integer != 0),
        scalar if scalar.is_integer() => Expr::literal(Literal::Int(integer), scalar),
        scalar => Expr::literal(Literal::Float(float), scalar.real().widened()),
    };
    real.cast(ty)
}

pub fn zero(ty: Type) -> Expr {
    match ty {
        Type::Ranked(scalar) => {
            Expr::op(Op::Rank, [zero(Type::Scalar(scalar)), zero(Type::INDEX)], ty)
        }
        _ => constant(ty, 0, 0.0),
    }
}

fn bool_literal(expr: &Expr) -> Option<bool> {
    match expr.kind {
        code::ExprKind::Literal(Literal::Bool(value)) => Some(value),
        _ => None,
    }
}

/// Whether data chooses between unrolled sums with no costly function, both of which may run.
fn is_brief_choice(term: &Term) -> bool {
    let (mut has_sums, mut is_brief) =
        (false, !matches!(term.children[0].expr.kind, ExprKind::Holds(_)));
    for arm in &term.children[1..] {
        arm.expr.walk(&mut |expr| match &expr.kind {
            ExprKind::Reduce(sum) => {
                let is_short = |each: &Loop| {
                    each.tag == Tag::Unroll && each.end.as_constant().is_some_and(|end| end <= 4)
                };
                (has_sums, is_brief) = (true, is_brief && sum.domain.loops.iter().all(is_short));
            }
            ExprKind::Op(Op::Math(Math::Pow), parts)
                if matches!(parts[1].kind, ExprKind::Literal(_)) => {}
            ExprKind::Op(Op::Math(_) | Op::Div | Op::BesselJ | Op::BesselY, _) => is_brief = false,
            _ => {}
        });
    }
    has_sums && is_brief && has_lanes(term.expr.ty) && can_run_both_arms(term)
}

/// An operation, with a chain of one kind kept flat and an index converted in one step.
pub fn operation(op: Op, mut operands: Vec<Expr>, ty: Type) -> Expr {
    if let Some(Expr { kind: code::ExprKind::Op(inner, first), .. }) = operands.first_mut() {
        if matches!(op, Op::Add | Op::Mul) && *inner == op {
            let mut chain = std::mem::take(first);
            chain.extend(operands.drain(1..));
            return Expr::op(op, chain, ty);
        }
        let is_real = ty.scalar().is_integer() || matches!(ty.scalar(), Scalar::F32 | Scalar::F64);
        if op == Op::Cast && *inner == op && first[0].ty == Ty::Index && is_real && ty.lanes() == 1
        {
            let index = first[0].clone();
            if operands[0].ty == Type::INDEX.into() {
                return index.cast(ty);
            }
        }
    }
    Expr::op(op, operands, ty)
}

impl Lowering<'_> {
    fn lane_of(&self, term: &Term) -> Option<u8> {
        match self.mode {
            Mode::Lane(lane) if term.varies.get() => Some(lane),
            _ => None,
        }
    }

    pub(super) fn recall(&self, term: &Term) -> impl Iterator<Item = &KnownValue> {
        let (class, lane) = (term.class, self.lane_of(term));
        let same =
            self.known.iter().filter(move |known| known.class == class && known.lane == lane);
        same.map(|known| &known.value)
    }

    pub(super) fn remember(&mut self, term: &Term, value: KnownValue) {
        self.known.push(Known { class: term.class, lane: self.lane_of(term), value });
    }

    /// The term's value: a vector if it varies along the lanes being computed.
    pub(super) fn value(&mut self, term: &Term) -> Expr {
        if !term.is_named() && self.lane_of(term).is_none() {
            return self.compute(term);
        }
        if let Some(value) = self.recall(term).find_map(|known| match known {
            KnownValue::Value(value) => Some(value.clone()),
            KnownValue::Subscript(..) => None,
        }) {
            return value;
        }
        let mut value = self.compute(term);
        if !term.is_named() {
            return value;
        }
        // A reduction's accumulator has a name already, and does not change again.
        if !matches!(value.kind, code::ExprKind::Read(_)) {
            value = self.named("value", value);
        }
        self.remember(term, KnownValue::Value(value.clone()));
        value
    }

    fn compute(&mut self, term: &Term) -> Expr {
        let ty = term.expr.ty;
        self.need(ty);
        if let (Mode::Vector { lanes, .. }, true) = (&self.mode, term.varies.get()) {
            return self.vector_value(term, *lanes);
        }
        match &term.expr.kind {
            ExprKind::Literal(literal) => Expr::literal(*literal, ty),
            ExprKind::Index(aff) => {
                let aff = self.indices.resolve(aff);
                match aff.as_constant() {
                    Some(value) => Expr::literal(Literal::Int(value.into()), ty),
                    None => self.index(&aff).cast(ty),
                }
            }
            ExprKind::Holds(cond) => self.test(&self.remaining(cond)),
            ExprKind::Scalar(at) => {
                let id = self.param(Param::Scalar(*at));
                self.module.read(id)
            }
            ExprKind::Load(access)
                if self.exchange_of(term).is_some_and(|e| e.combines.is_none()) =>
            {
                self.load_from_peer(access, ty)
            }
            // The exchange has left the result in each peer's register.
            ExprKind::Reduce(_)
                if let [.., body] = &term.children[..]
                    && self
                        .exchange_of(body)
                        .is_some_and(|exchange| exchange.combines.is_some()) =>
            {
                self.value(body)
            }
            ExprKind::Load(access) => {
                let address = self.address(access, &term.children);
                let value = self.load(&address, ty);
                match address.valid {
                    Some(valid) => Expr::select(valid, value, zero(ty)),
                    None => value,
                }
            }
            ExprKind::Op(..) if let Some(power) = self.small_power(term) => power,
            ExprKind::Op(op, _) => {
                let mut operands: Vec<Expr> = term.children.iter().map(|c| self.value(c)).collect();
                if term.expr.is_checked_division() {
                    operands[1] = self.check_divisor(operands[1].clone());
                }
                operation(*op, operands, ty)
            }
            ExprKind::If(_) => self.choice(term, &|this, arm| this.value(arm)),
            ExprKind::Reduce(reduction) => self.reduce(reduction, term, ty),
            ExprKind::Rule(_) => unreachable!("a tree holds no rules"),
        }
    }

    /// A square, a cube or a fourth power as products, which a device's `pow` takes a hundred times longer for.
    pub(super) fn small_power(&mut self, term: &Term) -> Option<Expr> {
        let (ExprKind::Op(Op::Math(Math::Pow), _), [base, exponent]) =
            (&term.expr.kind, &term.children[..])
        else {
            return None;
        };
        let ExprKind::Literal(Literal::Float(exponent)) = exponent.expr.kind else { return None };
        let count = (2..=4)
            .find(|count| f64::from(*count) == exponent)
            .filter(|_| has_lanes(term.expr.ty))?;
        let base = self.value(base);
        let base = self.named("base", base);
        Some(Expr::op(Op::Mul, vec![base.clone(); count as usize], base.ty))
    }

    pub(super) fn load(&mut self, address: &Address, ty: Type) -> Expr {
        match self.is_variable(address) {
            true => self.module.read(address.array),
            false => Expr::load(self.place(address, 1), ty),
        }
    }

    fn check_divisor(&mut self, divisor: Expr) -> Expr {
        let divisor = self.named("divisor", divisor);
        let ty = divisor.ty.value();
        let lane = |lane| match ty {
            Type::Vector(scalar, _) => Expr::op(Op::Lane(lane), [divisor.clone()], scalar),
            _ => divisor.clone(),
        };
        let nonzero = |at| lane(at).compare(Op::Ne, zero(Type::Scalar(ty.scalar())));
        let all =
            (1..ty.lanes() as u8).fold(nonzero(0), |all, at| all.binary(Op::And, nonzero(at)));
        self.fault_unless(all, "an integer divisor was zero".into());
        divisor
    }

    /// An `If` with one condition for all lanes. Only the taken arm runs.
    pub(super) fn choice(&mut self, term: &Term, arm: &dyn Fn(&mut Self, &Term) -> Expr) -> Expr {
        let test = self.value(&term.children[0]);
        if let Some(taken) = bool_literal(&test) {
            return arm(self, &term.children[if taken { 1 } else { 2 }]);
        }
        // Behind a branch, the iterations of an unrolled loop could not share their loads.
        let is_in_tile = self.frame.unrolled.is_some() && !matches!(self.mode, Mode::Vector { .. });
        if is_in_tile && !self.module.for_cpu && is_brief_choice(term) {
            let [then, otherwise] = [1, 2].map(|at| arm(self, &term.children[at]));
            let ty = then.ty;
            return Expr::op(Op::Blend, [test, then, otherwise], ty);
        }
        let arms = [1, 2].map(|at| self.scope(|this| arm(this, &term.children[at])));
        self.either(test, arms)
    }

    /// The value of one of two arms, each with the statements that come before it.
    pub(super) fn either(&mut self, test: Expr, arms: [(Vec<Stmt>, Expr); 2]) -> Expr {
        let [(mut first, then), (mut second, otherwise)] = arms;
        if first.is_empty() && second.is_empty() {
            return Expr::select(test, then, otherwise);
        }
        let chosen = self.emit_variable("chosen", then.ty, None);
        first.push(Stmt::Assign(chosen, then));
        second.push(Stmt::Assign(chosen, otherwise));
        self.out.push(Stmt::If(test, first, second));
        self.module.read(chosen)
    }
}

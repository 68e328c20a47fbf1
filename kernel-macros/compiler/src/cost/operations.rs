//! The instructions of an expression.

use super::nest::{Kind, Loops, Meter};
use crate::analysis::sites;
use kernel_ir::estimate::Kind as Direction;
use kernel_ir::{Expr, ExprKind, Literal, Loop, Math, Op, Reduction, Scalar, Tag, Type};
use std::hash::{DefaultHasher, Hash, Hasher};

/// The instructions that could issue while a vector's lanes are folded, each step waiting for the last.
const FOLD: f64 = 96.0;

#[derive(Clone, Copy, Default)]
pub struct Value {
    /// Those that it depends on.
    pub loops: Loops,
    /// Equal for equal expressions.
    pub key: u64,
    /// How many loads from device memory it waits for, one after another.
    pub hops: u32,
}

pub fn key(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// In multiply-adds of the type.
fn weight(op: Op, ty: Type) -> f64 {
    let is_wide = ty.scalar().real().bytes() == 8;
    let real = match op {
        Op::Neg | Op::Re | Op::Im | Op::Complex | Op::Vector | Op::Lane(_) | Op::Conj => 0.0,
        Op::Math(Math::Rsqrt) if !is_wide => 3.0,
        Op::Div | Op::Rem | Op::DivFloor | Op::ModFloor if ty.scalar().is_integer() => 20.0,
        Op::Div | Op::Math(Math::Sqrt | Math::Rsqrt) => 10.0,
        Op::Math(Math::Fma | Math::Floor | Math::Ceil | Math::Trunc | Math::Copysign) => 1.0,
        Op::Math(_) | Op::Rem | Op::DivFloor | Op::ModFloor | Op::Foreign(_) => 20.0,
        Op::BesselJ | Op::BesselY | Op::Philox | Op::Threefry => 60.0,
        Op::Mul if ty.scalar().is_complex() => 2.0,
        _ => 1.0,
    };
    real * ty.lanes() as f64 * if ty.scalar().is_complex() { 2.0 } else { 1.0 }
}

impl Meter<'_> {
    /// The lanes of the vector loop that one instruction covers for what depends on these loops.
    pub fn vector_lanes(&self, loops: Loops, bytes: usize) -> f64 {
        let vector = self.among(loops).find(|level| level.kind == Kind::Vector);
        let length = vector.and_then(|level| level.length).unwrap_or(1).max(1) as f64;
        length / (length * bytes as f64 / self.machine.vector_bytes as f64).ceil()
    }

    fn arithmetic(&mut self, loops: Loops, weight: f64, ty: Type) {
        let rate = match self.machine.is_gpu {
            true if ty.scalar().real().bytes() == 8 => 0.5,
            true => 1.0,
            // Two of a cycle's three instructions can be arithmetic.
            false => self.vector_lanes(loops, ty.bytes()) / 1.5,
        };
        self.charge(loops, |charge, count| {
            charge.instructions += count * weight / rate;
            charge.arithmetic += count * weight / rate;
        });
    }

    /// A product that `is_added` takes no instruction of its own.
    pub fn value(&mut self, expr: &Expr, is_added: bool) -> Value {
        let plain = |loops, key| Value { loops, key, hops: 0 };
        let op = match &expr.kind {
            ExprKind::Literal(Literal::Float(value)) => return plain(0, key(value.to_bits())),
            ExprKind::Literal(Literal::Int(value)) => return plain(0, key(value)),
            ExprKind::Literal(_) | ExprKind::Rule(_) => return Value::default(),
            ExprKind::Scalar(at) => return plain(0, key(("scalar", at))),
            ExprKind::Index(index) => return plain(self.loops_of(index), key(index)),
            ExprKind::Holds(cond) => {
                let mut loops = 0;
                cond.each_var(&mut |var| loops |= self.loops_of_var(var));
                return plain(loops, key(cond));
            }
            ExprKind::Load(access) => return self.access(access, Direction::Load),
            ExprKind::Reduce(reduction) => return self.reduction(reduction),
            ExprKind::If(_) => Op::Blend,
            ExprKind::Op(op, _) => *op,
        };
        let mut value = plain(0, key((op, expr.ty)));
        let mut adds = matches!(op, Op::Add | Op::Sub);
        for child in expr.children() {
            let own = self.value(child, adds);
            adds &= !matches!(child.kind, ExprKind::Op(Op::Mul, _));
            let (loops, hops) = (value.loops | own.loops, value.hops.max(own.hops));
            value = Value { loops, key: key((value.key, own.key)), hops };
        }
        let is_fused = is_added && op == Op::Mul && !expr.ty.scalar().is_complex();
        // An `If` on the indices is decided outside most of the code.
        let is_free =
            is_fused || op == Op::Blend && expr.children()[0].ty == Type::Scalar(Scalar::Bool);
        if self.computed.insert(value.key) && !is_free {
            self.arithmetic(value.loops, weight(op, expr.ty), expr.ty);
        }
        value
    }

    /// A term of an accumulator that the loops round it have one of for each iteration.
    pub fn term(&mut self, body: &Expr) -> Value {
        let value = self.value(body, true);
        self.arithmetic(self.everything(), weight(Op::Add, body.ty), body.ty);
        value
    }

    fn reduction(&mut self, reduction: &Reduction) -> Value {
        if let ExprKind::Load(access) = &reduction.body.kind
            && let Some(exchange) = self.tree.storage.get(&access.array).and_then(|s| s.exchange)
            && exchange.combines.is_some()
        {
            return Value { loops: self.everything(), key: key(access.array), hops: 0 };
        }
        for read in &reduction.domain.reads {
            let mut loads = sites(&reduction.body).into_iter();
            self.read(read, loads.find_map(|site| self.entries(site.access)));
        }
        let outside = self.everything();
        let value = self.terms(reduction, &reduction.domain.loops, outside);
        Value { loops: value.loops & outside, key: key(("sum", value.key)), hops: value.hops }
    }

    fn terms(&mut self, reduction: &Reduction, loops: &[Loop], outside: Loops) -> Value {
        let mut value = Value::default();
        let Some((first, rest)) = loops.split_first() else {
            let Reduction { body, .. } = reduction;
            value = self.value(body, true);
            if self.computed.insert(key(("term", value.key))) {
                let own = self.everything() & !outside;
                self.arithmetic(value.loops | own, weight(Op::Add, body.ty), body.ty);
                if self.among(own).any(|level| level.kind == Kind::Rolled) {
                    self.wait(self.machine.addition_cycles as f64);
                }
            }
            return value;
        };
        // A loop that stays one is not shared between the unrolled iterations round it.
        self.in_loop(first, &mut |this| value = this.terms(reduction, rest, outside));
        if first.tag == Tag::Vector {
            self.charge(self.everything(), |charge, count| charge.instructions += count * FOLD);
        }
        value
    }
}

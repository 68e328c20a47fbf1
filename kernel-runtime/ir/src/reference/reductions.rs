//! Reductions: running totals for prefixes and suffixes, and a test of the user's operator.

use super::machine::{MEMO_LIMIT, Machine};
use super::prepare::{Reduce, Running, Term};
use super::{Fault, Value, combine, identity};
use crate::{ReduceOp, Scalar, Type};
use std::collections::HashMap;

/// A prefix of fewer terms is computed afresh.
const SHORT: i64 = 64;
/// How many triples of terms each use of the user's operator is tried on.
const TRIALS: usize = 4096;

/// The parts of a value.
type Total = Vec<Value>;

/// What one reduction remembers.
#[derive(Default)]
pub struct Runs {
    /// The totals of 0, 1, 2, … terms, by the end that stays and the variables of the terms.
    totals: HashMap<Vec<i64>, Vec<Total>>,
    count: usize,
    stores: u64,
    trials: usize,
    /// The latest terms.
    recent: Vec<Total>,
}

impl Machine<'_> {
    pub fn reduce(&mut self, reduction: &Reduce) -> Value {
        let remembered = reduction.running.as_ref().and_then(|own| self.running(reduction, own));
        let mut total = remembered.unwrap_or_else(|| {
            let mut total = self.start(reduction);
            self.visit(&reduction.nest, 0, &mut |machine| {
                machine.take_term(reduction, &mut total, false)
            });
            total
        });
        total.swap_remove(reduction.op.part()).cast(reduction.ty)
    }

    fn values(&mut self, terms: &[Term]) -> Total {
        terms.iter().map(|term| self.value(term)).collect()
    }

    fn start(&mut self, reduction: &Reduce) -> Total {
        self.runs[reduction.id].recent.clear();
        match reduction.op {
            ReduceOp::Custom(_) => self.values(&reduction.identity),
            op => vec![identity(op, total_type(reduction))],
        }
    }

    fn take_term(&mut self, reduction: &Reduce, total: &mut Total, goes_first: bool) {
        if let ReduceOp::Custom(_) = reduction.op {
            let term = self.values(&reduction.terms);
            self.try_operator(reduction, &term);
            let pair = if goes_first { [&term, &*total] } else { [&*total, &term] };
            return *total = self.combined(reduction, pair);
        }
        self.flops += reduction.op.flops(reduction.ty);
        match (reduction.op, &mut total[0], self.value(&reduction.terms[0])) {
            (ReduceOp::Sum, Value::Float(total), Value::Float(term)) => *total += term,
            (op, total, term) => *total = combine(op, total.clone(), term, total_type(reduction)),
        }
    }

    fn combined(&mut self, reduction: &Reduce, [earlier, later]: [&Total; 2]) -> Total {
        self.operands = [&earlier[..], later].concat();
        self.values(&reduction.combined)
    }

    fn running(&mut self, reduction: &Reduce, running: &Running) -> Option<Total> {
        let each = &reduction.nest.loops[0];
        let range = self.range(each);
        let length = range.end.checked_sub(range.start).filter(|length| *length > SHORT)? as usize;
        let stores = running.arrays.iter().map(|array| self.arrays[array.0].stores).sum();
        let mut key = Vec::from_iter(running.vars.iter().map(|var| self.vars[var.0 as usize]));
        key.push(if running.is_suffix { range.end } else { range.start });
        let runs = &mut self.runs[reduction.id];
        let mut totals = runs.totals.remove(&key).filter(|_| runs.stores == stores);
        if totals.is_none() && (runs.stores != stores || runs.count > MEMO_LIMIT) {
            (runs.totals, runs.count, runs.stores) = (HashMap::new(), 0, stores);
        }
        let mut totals = totals.take().unwrap_or_else(|| vec![self.start(reduction)]);
        for taken in totals.len() as i64 - 1..length as i64 {
            let at = if running.is_suffix { range.end - 1 - taken } else { range.start + taken };
            let mut total = totals[taken as usize].clone();
            self.each(each, at..at + 1, &mut |machine| {
                machine.take_term(reduction, &mut total, running.is_suffix)
            });
            totals.push(total);
            self.runs[reduction.id].count += 1;
        }
        let total = totals[length].clone();
        self.runs[reduction.id].totals.insert(key, totals);
        Some(total)
    }

    /// Looks for a broken promise among the latest terms.
    fn try_operator(&mut self, reduction: &Reduce, term: &Total) {
        let runs = &mut self.runs[reduction.id];
        if runs.trials >= TRIALS || self.fault.is_some() {
            return;
        }
        runs.trials += 1;
        runs.recent.push(term.clone());
        let recent = runs.recent[runs.recent.len().saturating_sub(3)..].to_vec();
        let flops = self.flops;
        if let [a, b, c] = &recent[..] {
            let (ab, bc) = (self.combined(reduction, [a, b]), self.combined(reduction, [b, c]));
            let (left, right) =
                (self.combined(reduction, [&ab, c]), self.combined(reduction, [a, &bc]));
            if !agree(&left, &right, &[a, b, c, &ab, &bc]) {
                self.fault = Some(Fault::NotAssociative);
            }
        }
        // An operator that is not associative seldom has an identity, and that says less.
        if recent.len() == 3 {
            let unit = &self.values(&reduction.identity);
            for (pair, meant) in [([unit, term], term), ([term, unit], term), ([unit, unit], unit)]
            {
                let found = self.combined(reduction, pair);
                if !agree(&found, meant, &[]) && self.fault.is_none() {
                    self.fault = Some(Fault::NotIdentity);
                }
            }
        }
        self.flops = flops;
    }
}

/// One running `f32` total would make the oracle less accurate than what it judges.
fn total_type(reduction: &Reduce) -> Type {
    match (reduction.op, reduction.ty) {
        (ReduceOp::Sum, Type::Scalar(Scalar::F32)) => Type::Scalar(Scalar::F64),
        (ReduceOp::Sum, Type::Scalar(Scalar::C32)) => Type::Scalar(Scalar::C64),
        (ReduceOp::Sum, Type::Vector(Scalar::F32, lanes)) => Type::Vector(Scalar::F64, lanes),
        (_, ty) => ty,
    }
}

/// Whether two values differ by no more than rounding among the `others` explains.
fn agree(a: &Total, b: &Total, others: &[&Total]) -> bool {
    let all = others.iter().copied().chain([a, b]).flatten();
    let scale = all.flat_map(floats).filter(|x| x.is_finite()).fold(0.0, |m, x| x.abs().max(m));
    // A term that is no number, or a product that overflows, proves nothing.
    let is_wild = others.iter().copied().chain([b]).flatten().flat_map(floats).any(f64::is_nan);
    is_wild
        || a.iter().zip(b).all(|(a, b)| match (floats(a), floats(b)) {
            (left, _) if left.is_empty() => a == b,
            (left, right) => left.iter().zip(right).all(|(x, y)| {
                *x == y || (x - y).abs() <= 1e-3 * scale || x.is_infinite() != y.is_infinite()
            }),
        })
}

fn floats(value: &Value) -> Vec<f64> {
    match value {
        Value::Float(x) => vec![*x],
        Value::Complex(z) => vec![z.re, z.im],
        Value::Vector(lanes) => lanes.iter().flat_map(floats).collect(),
        _ => Vec::new(),
    }
}

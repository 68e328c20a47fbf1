//! Finds the loops that a C compiler must not vectorise.
//!
//! GCC 12 vectorises some loops whose iterations meet in memory, and gets them wrong: those that
//! stride over an array, and those with a loop inside. So it is left only the loops whose iterations
//! plainly keep apart, and innermost loops that step through each written array by one element.
//! Nothing is promised to the compiler about those, so a mistake here cannot make right code wrong.
//!
//! It also mixes up several integer sums in one loop, so such a loop is never left to it.

use crate::code::{Copies, Entry, Expr, ExprKind, For, Id, MemoryLocation, Stmt, Ty};
use kernel_ir::{Op, Type};
use std::collections::{BTreeMap, BTreeSet};

/// By their variables.
pub fn loops_in_order(entry: &Entry) -> BTreeSet<Id> {
    let mut found = BTreeSet::new();
    for stmt in &entry.body {
        stmt.walk(&mut |stmt| match stmt {
            Stmt::For(each) if must_stay_in_order(each, &entry.per_item) => {
                found.insert(each.var);
            }
            _ => {}
        });
    }
    found
}

/// Whether the loop needs a mark that stops the vectoriser. One on a loop inside it serves too.
///
/// The iterations of a loop over work items never meet, and `per_item` storage has a stride that its
/// offsets do not show.
fn must_stay_in_order(each: &For, per_item: &BTreeMap<Id, Copies>) -> bool {
    if each.body.iter().any(|stmt| stmt.any(&|stmt| matches!(stmt, Stmt::Items { .. }))) {
        return true;
    }
    let may_be_misjudged = |each| may_be_misjudged(each, per_item);
    let mut is_marked_inside = false;
    for stmt in &each.body {
        stmt.walk(&mut |stmt| {
            is_marked_inside =
                is_marked_inside || matches!(stmt, Stmt::For(inner) if may_be_misjudged(inner));
        });
    }
    !is_marked_inside && may_be_misjudged(each)
}

fn may_be_misjudged(each: &For, per_item: &BTreeMap<Id, Copies>) -> bool {
    let (mut written, mut own) = (BTreeSet::new(), BTreeSet::new());
    let (mut has_vectors, mut is_innermost) = (false, true);
    let mut values = BTreeMap::from([(each.var, Some(Offset { stride: 1, ..Offset::default() }))]);
    let mut integer_lanes = BTreeMap::new();
    for stmt in &each.body {
        stmt.walk(&mut |stmt| match stmt {
            Stmt::Store { place, value, .. } | Stmt::Atomic { place, value, .. } => {
                written.insert(place.array);
                has_vectors |= is_native_vector(value.ty);
            }
            Stmt::Declare(id, _) => _ = own.insert(*id),
            Stmt::Assign(id, value) => {
                values.insert(*id, None);
                let ty = value.ty.value();
                if ty.scalar().is_integer() && !is_native_vector(value.ty) {
                    integer_lanes.insert(*id, ty.lanes());
                }
            }
            Stmt::For(_) => is_innermost = false,
            _ => {}
        });
    }
    // The vectoriser does not take code that has vectors already.
    if has_vectors {
        return false;
    }
    integer_lanes.retain(|id, _| !own.contains(id));
    if integer_lanes.len() > 1 || integer_lanes.values().any(|lanes| *lanes > 1) {
        return true;
    }
    if !is_innermost && values.keys().any(|assigned| per_item.contains_key(assigned)) {
        return true;
    }
    if written.is_subset(&own) {
        return false;
    }
    let offsets = written.difference(&own).map(|array| (*array, Vec::new())).collect();
    let mut survey = Survey { values, offsets };
    each.body.iter().for_each(|stmt| stmt.walk(&mut |stmt| survey.statement(stmt)));
    let is_safe = |(array, offsets): (Id, Vec<Option<Offset>>)| {
        let Some(offsets) = Option::<Vec<_>>::from_iter(offsets) else { return false };
        let stride = |offset: &Offset| offset.stride.abs();
        let first = &offsets[0];
        let are_alike =
            offsets.iter().all(|o| (o.stride, &o.fixed) == (first.stride, &first.fixed));
        let low = offsets.iter().fold(first.low, |low, offset| low.min(offset.low));
        let high = offsets.iter().fold(first.high, |high, offset| high.max(offset.high));
        let longest_step = i128::from(per_item.get(&array) != Some(&Copies::Interleaved));
        are_alike && high - low < stride(first)
            || is_innermost && offsets.iter().all(|offset| stride(offset) <= longest_step)
    };
    !survey.offsets.into_iter().all(is_safe)
}

fn at_most(expr: &Expr) -> Option<i128> {
    match &expr.kind {
        ExprKind::Op(Op::Min, operands) => operands.iter().filter_map(at_most).min(),
        _ => expr.as_integer(),
    }
}

fn is_native_vector(ty: Ty) -> bool {
    matches!(ty, Ty::Value(Type::Vector(scalar, lanes))
        if lanes.is_power_of_two() && !scalar.is_complex())
}

/// `stride` times the loop's variable, plus what is fixed during the loop, plus `low..=high`.
#[derive(Clone, Default)]
struct Offset {
    stride: i128,
    /// The factor of each term, by its text.
    fixed: BTreeMap<String, i128>,
    low: i128,
    high: i128,
}

impl Offset {
    /// `self + factor * other`, while the numbers stay small enough to multiply again.
    fn plus(mut self, factor: i128, other: Offset) -> Option<Offset> {
        let sum = |a: i128, b: i128| {
            a.checked_add(factor.checked_mul(b)?).filter(|sum| sum.unsigned_abs() < 1 << 64)
        };
        let (low, high) =
            if factor < 0 { (other.high, other.low) } else { (other.low, other.high) };
        for (term, times) in other.fixed {
            let total = self.fixed.entry(term).or_default();
            *total = sum(*total, times)?;
        }
        let stride = sum(self.stride, other.stride)?;
        Some(Offset { stride, low: sum(self.low, low)?, high: sum(self.high, high)?, ..self })
    }
}

struct Survey {
    /// What is bound or changed in the loop; `None` if its value has no such form.
    values: BTreeMap<Id, Option<Offset>>,
    /// Of every access to each array that the loop writes.
    offsets: BTreeMap<Id, Vec<Option<Offset>>>,
}

impl Survey {
    fn statement(&mut self, stmt: &Stmt) {
        for expr in stmt.exprs().into_iter().flatten() {
            expr.walk(&mut |expr| {
                if let ExprKind::Load(place) = &expr.kind {
                    self.access(place);
                }
            });
        }
        let (id, value) = match stmt {
            Stmt::Store { place, .. } | Stmt::Atomic { place, .. } => return self.access(place),
            Stmt::Let(id, value) if value.ty == Ty::Index => (id, self.offset(value)),
            Stmt::Let(id, _) | Stmt::Declare(id, _) => (id, None),
            Stmt::For(inner) => {
                let limits = inner.start.as_integer().zip(at_most(&inner.end));
                let range = |(low, end)| Offset { low, high: end - 1, ..Offset::default() };
                (&inner.var, limits.map(range))
            }
            _ => return,
        };
        self.values.insert(*id, value);
    }

    fn access(&mut self, place: &MemoryLocation) {
        if self.offsets.contains_key(&place.array) {
            let offset = self.offset(&place.offset);
            self.offsets.entry(place.array).or_default().push(offset);
        }
    }

    fn offset(&self, expr: &Expr) -> Option<Offset> {
        let zero = Offset::default();
        match &expr.kind {
            ExprKind::Literal(_) => expr.as_integer().map(|n| Offset { low: n, high: n, ..zero }),
            ExprKind::Read(id) if self.values.contains_key(id) => self.values[id].clone(),
            ExprKind::InBounds(value, _) => self.offset(value),
            ExprKind::Op(Op::Add, terms) => {
                terms.iter().try_fold(zero, |sum, term| sum.plus(1, self.offset(term)?))
            }
            ExprKind::Op(Op::Sub, terms) => {
                self.offset(&terms[0])?.plus(-1, self.offset(&terms[1])?)
            }
            ExprKind::Op(Op::Neg, terms) => zero.plus(-1, self.offset(&terms[0])?),
            ExprKind::Op(Op::Mul, factors)
                if let [a, b] = &factors[..]
                    && let Some((factor, other)) =
                        a.as_integer().map(|n| (n, b)).or(b.as_integer().map(|n| (n, a))) =>
            {
                zero.plus(factor, self.offset(other)?)
            }
            _ => self
                .is_fixed(expr)
                .then(|| Offset { fixed: [(format!("{expr:?}"), 1)].into(), ..zero }),
        }
    }

    fn is_fixed(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Load(place) if self.offsets.contains_key(&place.array) => false,
            ExprKind::Read(id) => self.values.get(id).is_none_or(|value| {
                value.as_ref().is_some_and(|value| value.stride == 0 && value.low == value.high)
            }),
            _ => expr.children().iter().all(|child| self.is_fixed(child)),
        }
    }
}

//! What each variable of the tree stands for in the code, and the values that it can take.

use crate::code::Id;
use crate::tree::Tree;
use kernel_ir::{Aff, Atom, Bound, Cond, Program, Var};

/// What is known of an index's value.
#[derive(Clone, Default)]
pub struct Range {
    pub least: Option<i64>,
    pub greatest: Option<i64>,
    /// Whether a bound read from data has a say in it.
    pub from_data: bool,
}

#[derive(Clone)]
enum Binding {
    Unbound,
    /// A size, or a variable of a loop on the host.
    Parameter(Range),
    Item(Range),
    Symbol(Id, Range),
    /// In terms of variables that are not aliases.
    Alias(Aff),
}

/// A term of a sum as it is computed.
#[derive(Clone, Copy, PartialEq)]
pub enum Piece<'x> {
    Atom(&'x Atom),
    Remainder(&'x Aff, i64),
}

/// A quotient or remainder that has a name of the user's.
pub struct Digit {
    pub value: Aff,
    pub id: Id,
    pub used: bool,
}

pub struct Indices {
    bindings: Vec<Binding>,
    item: Var,
    pub digits: Vec<Digit>,
}

/// The terms of a sum, with each `x - d*floor(x/d)` in it gathered into a remainder, and its
/// constant.
pub fn pieces(aff: &Aff) -> (Vec<(Piece<'_>, i64)>, i64) {
    let mut pieces: Vec<_> =
        aff.terms().iter().map(|(atom, by)| (Piece::Atom(atom), *by)).collect();
    let mut constant = aff.constant;
    for at in 0..pieces.len() {
        let (Piece::Atom(Atom::Floor(inner, divisor)), quotients) = pieces[at] else { continue };
        let place = |atom| pieces.iter().position(|piece| piece.0 == Piece::Atom(atom));
        let gathered = (|| {
            let places: Vec<usize> =
                inner.terms().iter().map(|t| place(&t.0)).collect::<Option<_>>()?;
            let times = pieces[places[0]].1.checked_div(inner.terms()[0].1)?;
            let mut terms = places.iter().zip(inner.terms());
            let whole = terms.all(|(at, term)| term.1.checked_mul(times) == Some(pieces[*at].1));
            let left = quotients.checked_add(times.checked_mul(*divisor)?)?;
            let constant = constant.checked_sub(times.checked_mul(inner.constant)?)?;
            (whole && times.signum() * quotients.signum() < 0)
                .then_some((places, times, left, constant))
        })();
        if let Some((places, times, left, rest)) = gathered {
            places.into_iter().for_each(|at| pieces[at].1 = 0);
            (pieces[at].1, constant) = (left, rest);
            pieces.push((Piece::Remainder(inner, *divisor), times));
        }
    }
    pieces.retain(|piece| piece.1 != 0);
    (pieces, constant)
}

impl Range {
    pub fn between(least: i64, greatest: i64) -> Range {
        Range { least: Some(least), greatest: Some(greatest), from_data: false }
    }
}

impl Indices {
    pub fn new(program: &Program, tree: &Tree) -> Indices {
        let mut bindings = vec![Binding::Unbound; tree.vars.count() as usize + 1];
        for size in &program.sizes {
            let range = Range { least: Some(0), ..Range::default() };
            bindings[size.0 as usize] = Binding::Parameter(range);
        }
        let item = Var(tree.vars.count());
        Indices { bindings, item, digits: Vec::new() }
    }

    /// The variable for the work item's number.
    pub fn item(&self) -> Var {
        self.item
    }

    pub fn fresh(&mut self) -> Var {
        self.bindings.push(Binding::Unbound);
        Var(self.bindings.len() as u32 - 1)
    }

    /// A variable in `0..count` that code never reads.
    pub fn fresh_below(&mut self, count: i64) -> Var {
        self.bindings.push(Binding::Parameter(Range::between(0, count - 1)));
        Var(self.bindings.len() as u32 - 1)
    }

    pub fn bind(&mut self, var: Var, id: Id, range: Range) {
        self.bindings[var.0 as usize] = Binding::Symbol(id, range);
    }

    pub fn bind_loop(&mut self, var: Var, id: Id, start: &Bound, end: &Bound) {
        self.bind(var, id, self.loop_range(start, end));
    }

    pub fn bind_parameter(&mut self, var: Var, start: &Bound, end: &Bound) {
        self.bindings[var.0 as usize] = Binding::Parameter(self.loop_range(start, end));
    }

    pub fn bind_item(&mut self, items: &Bound) -> Var {
        self.bindings[self.item.0 as usize] = Binding::Item(self.loop_range(&0.into(), items));
        self.item
    }

    /// Makes `var` stand for a resolved expression.
    pub fn alias(&mut self, var: Var, value: Aff) {
        self.bindings[var.0 as usize] = Binding::Alias(value);
    }

    /// Whether the host knows the variable's value whenever it launches anything.
    pub fn is_size(&self, var: Var, program: &Program) -> bool {
        matches!(self.bindings[var.0 as usize], Binding::Parameter(_))
            && program.sizes.contains(&var)
    }

    /// Replaces aliases, and quotients that can have only one value.
    pub fn resolve(&self, aff: &Aff) -> Aff {
        let mut kept = aff.filter(|atom| {
            matches!(atom, Atom::Var(var) if !matches!(self.bindings[var.0 as usize], Binding::Alias(_)))
        });
        kept.constant = aff.constant;
        if kept.terms().len() == aff.terms().len() {
            return kept;
        }
        aff.terms().iter().fold(kept, |sum, (atom, coefficient)| match atom {
            Atom::Var(var) => match &self.bindings[var.0 as usize] {
                Binding::Alias(value) => sum.add_scaled(value, *coefficient),
                _ => sum,
            },
            Atom::Floor(inner, divisor) => {
                sum.add_scaled(&self.quotient(&self.resolve(inner), *divisor), *coefficient)
            }
            Atom::Product { small, count, by } => {
                let product = Aff::product(self.resolve(small), *count, self.resolve(by));
                sum.add_scaled(&product, *coefficient)
            }
        })
    }

    /// `floor(value / divisor)`, for a resolved value.
    pub fn quotient(&self, value: &Aff, divisor: i64) -> Aff {
        let quotient = value.div_floor(divisor);
        quotient.terms().iter().fold(quotient.clone(), |sum, (atom, coefficient)| {
            match (atom, self.limits(Piece::Atom(atom))) {
                (Atom::Floor(..), (Some(least), Some(greatest))) if least == greatest => {
                    sum.add_scaled(&(Aff::from(least) - Aff::term(atom.clone(), 1)), *coefficient)
                }
                _ => sum,
            }
        })
    }

    pub fn resolve_bound(&self, bound: &Bound) -> Bound {
        bound.map(&|aff| self.resolve(aff))
    }

    /// Replaces aliases, and drops the parts that the variables' ranges decide.
    pub fn resolve_cond(&self, cond: &Cond) -> Cond {
        match cond {
            Cond::NonNegative(aff) | Cond::Zero(aff) => {
                let aff = self.resolve(aff);
                match (cond, self.interval(&aff)) {
                    (_, (_, Some(..0))) | (Cond::Zero(_), (Some(1..), _)) => Cond::FALSE,
                    (Cond::Zero(_), (Some(0), Some(0))) => Cond::TRUE,
                    (Cond::Zero(_), _) => Cond::zero(aff),
                    (_, (Some(0..), _)) => Cond::TRUE,
                    _ => Cond::non_negative(aff),
                }
            }
            Cond::And(parts) => Cond::all(parts.iter().map(|part| self.resolve_cond(part))),
            Cond::Or(parts) => Cond::any(parts.iter().map(|part| self.resolve_cond(part))),
        }
    }

    fn range(&self, var: Var) -> &Range {
        match &self.bindings[var.0 as usize] {
            Binding::Parameter(range) | Binding::Item(range) | Binding::Symbol(_, range) => range,
            _ => unreachable!("a verified tree binds each variable, and aliases are resolved"),
        }
    }

    fn limits(&self, piece: Piece) -> (Option<i64>, Option<i64>) {
        match piece {
            Piece::Remainder(_, divisor) => (Some(0), Some(divisor - 1)),
            Piece::Atom(Atom::Var(var)) => (self.range(*var).least, self.range(*var).greatest),
            Piece::Atom(Atom::Floor(inner, divisor)) => {
                let (least, greatest) = self.interval(inner);
                (least.map(|v| v.div_euclid(*divisor)), greatest.map(|v| v.div_euclid(*divisor)))
            }
            Piece::Atom(Atom::Product { count, by, .. }) => {
                let (least, greatest) = self.interval(by);
                let scaled = |end: i64| end.checked_mul(count - 1);
                (least.and_then(|v| scaled(v.min(0))), greatest.and_then(|v| scaled(v.max(0))))
            }
        }
    }

    /// Constant limits on a resolved expression.
    pub fn interval(&self, aff: &Aff) -> (Option<i64>, Option<i64>) {
        let (pieces, constant) = pieces(aff);
        kernel_ir::sum_limits(
            constant,
            pieces.into_iter().map(|(piece, by)| (self.limits(piece), by)),
        )
    }

    fn bound_range(&self, bound: &Bound) -> Range {
        let (parts, is_min) = match bound {
            Bound::Exactly(aff) => {
                let (least, greatest) = self.interval(aff);
                let from_data = aff.any_var(|var| self.range(var).from_data);
                return Range { least, greatest, from_data };
            }
            Bound::Min(parts) => (parts, true),
            Bound::Max(parts) => (parts, false),
        };
        let pick = |a: i64, b: i64| if is_min { a.min(b) } else { a.max(b) };
        let both = |a: Option<i64>, b: Option<i64>| Some(pick(a?, b?));
        let either = |a: Option<i64>, b: Option<i64>| both(a, b).or(a).or(b);
        let join = |a: Range, b: Range| Range {
            least: if is_min { both(a.least, b.least) } else { either(a.least, b.least) },
            greatest: if is_min {
                either(a.greatest, b.greatest)
            } else {
                both(a.greatest, b.greatest)
            },
            from_data: a.from_data || b.from_data,
        };
        let ranges = parts.iter().map(|part| self.bound_range(part));
        ranges.reduce(join).expect("a verified loop has limits")
    }

    /// The range of a variable that runs over `start..end`, which are resolved.
    pub fn loop_range(&self, start: &Bound, end: &Bound) -> Range {
        if let (Some(start), Some(end)) = (start.as_constant(), end.as_constant()) {
            return Range::between(start, end.saturating_sub(1));
        }
        let (start, end) = (self.bound_range(start), self.bound_range(end));
        let greatest = end.greatest.map(|end| end.saturating_sub(1));
        Range { least: start.least, greatest, from_data: start.from_data || end.from_data }
    }

    /// The symbol that holds a variable, unless it is a parameter or the work item's number.
    pub fn symbol(&self, var: Var) -> Option<Id> {
        match self.bindings[var.0 as usize] {
            Binding::Symbol(id, _) => Some(id),
            _ => None,
        }
    }

    /// Whether a resolved value depends on a bound from data, or on a loop that has one.
    pub fn follows_data(&self, aff: &Aff) -> bool {
        aff.any_var(|var| self.range(var).from_data)
    }

    pub fn is_lone_datum(&self, pieces: &[(Piece, i64)]) -> bool {
        matches!(pieces, [(Piece::Atom(Atom::Var(var)), 1)] if self.range(*var).from_data)
    }
}

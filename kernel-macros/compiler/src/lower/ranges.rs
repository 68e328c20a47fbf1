//! Follows every operation on indices in the finished code, so that a launch can tell from its
//! sizes whether they need 32 bits, or 64, or more than there are.
//!
//! Whatever it does not understand may be any `i64`, so arithmetic on that is refused.

use crate::code::{Entry, Expr, ExprKind, For, Module, Stmt, SymbolKind, Ty};
use kernel_ir::ranges::{Formula, FormulaId, IndexRange, IndexRanges, interval_product};
use kernel_ir::spec::{self, Param};
use kernel_ir::{Limit, Literal, Op, Type};
use std::collections::BTreeMap;

/// The formula for zero, and so for a place that is always reached.
const ZERO: FormulaId = 0;
const ANY: IndexRange = between(i64::MIN as i128, i64::MAX as i128);

const fn between(low: i128, high: i128) -> IndexRange {
    IndexRange { formula: ZERO, low, high }
}

fn exactly(value: i128) -> IndexRange {
    between(value, value)
}

/// All that a type holds.
fn of_type(ty: Ty) -> IndexRange {
    let Type::Scalar(scalar) = ty.value() else { return ANY };
    let (least, greatest) = scalar.limits();
    if scalar.is_integer() { between(least, greatest) } else { ANY }
}

pub fn index_ranges(module: &Module, entries: &[spec::Entry]) -> IndexRanges {
    let mut walk = Walk {
        module,
        formulas: vec![Formula::Zero],
        positions: BTreeMap::new(),
        results: BTreeMap::new(),
        symbols: module.symbols.iter().map(|symbol| of_type(symbol.ty)).collect(),
        where_true: vec![ZERO; module.symbols.len()],
        groups: Vec::new(),
        item: ANY,
        place: ZERO,
    };
    for (entry, described) in module.entries.iter().zip(entries) {
        walk.entry(entry, &described.params);
    }
    let result = |((place, formula), (low, high))| (place, IndexRange { formula, low, high });
    IndexRanges { formulas: walk.formulas, results: walk.results.into_iter().map(result).collect() }
}

struct Walk<'a> {
    module: &'a Module,
    formulas: Vec<Formula>,
    positions: BTreeMap<Formula, FormulaId>,
    /// For a place and a formula, the least and the greatest that is added to it there.
    results: BTreeMap<(FormulaId, FormulaId), (i128, i128)>,
    symbols: Vec<IndexRange>,
    /// For each symbol that names a condition, a formula that is empty if it never holds.
    where_true: Vec<FormulaId>,
    groups: Vec<IndexRange>,
    item: IndexRange,
    /// A formula that is empty if the code in hand never runs.
    place: FormulaId,
}

impl Walk<'_> {
    fn entry(&mut self, entry: &Entry, params: &[Param]) {
        self.place = ZERO;
        for (param, id) in params.iter().zip(&entry.params) {
            if let Param::Size(var) = param {
                self.symbols[id.0] = self.formula(Formula::Parameter(*var));
            }
        }
        self.groups = entry.groups.iter().map(|count| self.below(count)).collect();
        self.item = self.below(&entry.items);
        for numbers in [&self.groups[..], &[self.item]].concat() {
            self.place = self.both(self.place, numbers.formula);
        }
        entry.locals.iter().for_each(|id| self.storage(self.module.symbol(*id).kind));
        for id in entry.per_item.keys() {
            let count = self.sum(self.item, exactly(1));
            self.operation(
                Op::Mul,
                exactly(self.module.symbol(*id).kind.elements() as i128),
                count,
            );
        }
        self.body(self.place, &entry.body);
    }

    /// A printer adds a vector's lanes to an offset, up to the array's length.
    fn storage(&mut self, kind: SymbolKind) {
        self.result(exactly(kind.elements() as i128));
    }

    fn body(&mut self, place: FormulaId, body: &[Stmt]) {
        let outer = std::mem::replace(&mut self.place, place);
        body.iter().for_each(|stmt| self.statement(stmt));
        self.place = outer;
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(id, test) if test.ty == Ty::BOOL => {
                self.where_true[id.0] = self.test(test)[1]
            }
            Stmt::Let(id, value) => self.symbols[id.0] = self.expr(value),
            Stmt::Declare(id, None) => self.storage(self.module.symbol(*id).kind),
            Stmt::For(each) => self.each(each),
            Stmt::If(test, then, otherwise) => {
                let [failed, passed] = self.test(test);
                self.body(passed, then);
                self.body(failed, otherwise);
            }
            _ => {
                stmt.exprs().into_iter().flatten().for_each(|expr| _ = self.expr(expr));
                stmt.bodies().into_iter().for_each(|body| self.body(self.place, body));
            }
        }
    }

    fn each(&mut self, each: &For) {
        let (start, end) = (self.expr(&each.start), self.expr(&each.end));
        let last = self.sum(end, exactly(-1));
        if each.descending {
            let past = self.sum(start, exactly(-1));
            [last, past].into_iter().for_each(|value| _ = self.result(value));
        }
        let values = self.span(start, last);
        self.symbols[each.var.0] = values;
        let inside = self.both(self.place, values.formula);
        self.body(inside, &each.body);
    }

    /// Follows a condition, and gives the places where it fails and where it holds.
    fn test(&mut self, test: &Expr) -> [FormulaId; 2] {
        let here = self.place;
        match &test.kind {
            ExprKind::Read(id) => [here, self.both(here, self.where_true[id.0])],
            ExprKind::Op(Op::And, parts) => {
                let holds: Vec<FormulaId> = parts.iter().map(|part| self.test(part)[1]).collect();
                [here, holds.into_iter().fold(here, |all, one| self.both(all, one))]
            }
            ExprKind::Op(op @ (Op::Lt | Op::Le | Op::Eq), sides) if sides[0].ty == Ty::Index => {
                let (left, right) = (self.expr(&sides[0]), self.expr(&sides[1]));
                let mut at_most = |place, small, large, margin: i128| {
                    let large = self.sum(large, exactly(-margin));
                    let room = self.span(small, large).formula;
                    self.both(place, room)
                };
                let passed = at_most(here, left, right, (*op == Op::Lt).into());
                match op {
                    Op::Eq => [here, at_most(passed, right, left, 0)],
                    _ => [at_most(here, right, left, (*op == Op::Le).into()), passed],
                }
            }
            ExprKind::If(parts) => {
                let [otherwise, then] = self.test(&parts[0]);
                let [then, otherwise] = [(then, 1), (otherwise, 2)].map(|(place, arm)| {
                    self.place = place;
                    self.test(&parts[arm])
                });
                self.place = here;
                match (&parts[1].kind, &parts[2].kind) {
                    (_, ExprKind::Literal(Literal::Bool(false))) => [here, then[1]],
                    (ExprKind::Literal(Literal::Bool(true)), _) => [otherwise[0], here],
                    _ => [here, here],
                }
            }
            _ => {
                self.operands(test);
                [here, here]
            }
        }
    }

    fn operands(&mut self, expr: &Expr) {
        expr.children().iter().for_each(|operand| _ = self.expr(operand));
    }

    fn expr(&mut self, expr: &Expr) -> IndexRange {
        let is_index = matches!(expr.ty, Ty::Index);
        match &expr.kind {
            ExprKind::Literal(Literal::Int(value)) if is_index => self.result(exactly(*value)),
            ExprKind::Literal(Literal::Int(value)) => exactly(*value),
            ExprKind::Read(id) => self.symbols[id.0],
            ExprKind::Group(axis) => self.groups[usize::from(*axis)],
            ExprKind::Item => self.item,
            ExprKind::InBounds(value, end) => {
                self.operands(value);
                end.as_ref().map_or(ANY, |end| self.below(end))
            }
            ExprKind::If(parts) => {
                let (here, [otherwise, then]) = (self.place, self.test(&parts[0]));
                let [then, otherwise] = [(then, 1), (otherwise, 2)].map(|(place, arm)| {
                    self.place = place;
                    self.expr(&parts[arm])
                });
                self.place = here;
                match (then.formula, otherwise.formula) {
                    (ZERO, ZERO) => {
                        between(then.low.min(otherwise.low), then.high.max(otherwise.high))
                    }
                    _ => of_type(expr.ty),
                }
            }
            ExprKind::Op(Op::Cast, operands) if is_index => {
                let value = self.expr(&operands[0]);
                self.result(value)
            }
            ExprKind::Op(Op::Cast, operands) if widens(operands[0].ty, expr.ty) => {
                self.expr(&operands[0])
            }
            // A bound from data is clamped before it becomes an index.
            ExprKind::Op(op, operands) if is_index || is_clamp(*op, expr.ty) => {
                let first = self.expr(&operands[0]);
                if *op == Op::Neg {
                    return self.operation(Op::Sub, exactly(0), first);
                }
                operands[1..].iter().fold(first, |left, right| {
                    let right = self.expr(right);
                    self.operation(*op, left, right)
                })
            }
            _ => {
                self.operands(expr);
                of_type(expr.ty)
            }
        }
    }

    fn operation(&mut self, op: Op, left: IndexRange, right: IndexRange) -> IndexRange {
        let is_constant = left.formula == ZERO && right.formula == ZERO;
        let divisor = Some(right.low).filter(|by| *by > 0 && right == exactly(*by));
        let value = match (op, divisor) {
            (Op::Add, _) => self.sum(left, right),
            (Op::Sub, _) => {
                let negated = self.product(exactly(-1), right);
                self.sum(left, negated)
            }
            (Op::Mul, _) => self.product(left, right),
            (Op::Min, _) if is_constant => {
                return between(left.low.min(right.low), left.high.min(right.high));
            }
            (Op::Max, _) if is_constant => {
                return between(left.low.max(right.low), left.high.max(right.high));
            }
            (Op::Min, _) => return self.formula(Formula::Min(left, right)),
            (Op::Max, _) => return self.formula(Formula::Max(left, right)),
            (Op::Div | Op::DivFloor, Some(by)) if is_constant => {
                return between(left.low.div_euclid(by), left.high.div_euclid(by));
            }
            (Op::Div | Op::DivFloor, Some(by)) => return self.formula(Formula::Quotient(left, by)),
            // A target adds the divisor to a negative remainder.
            (Op::Rem | Op::ModFloor, Some(by)) => return between(0, by - 1),
            _ => unreachable!("an index takes no {op:?} of this kind"),
        };
        self.result(value)
    }

    fn sum(&mut self, left: IndexRange, right: IndexRange) -> IndexRange {
        let formula = match (left.formula, right.formula) {
            (ZERO, only) | (only, ZERO) => only,
            (left, right) => self.formula(Formula::Sum(left, right)).formula,
        };
        let (low, high) = (left.low.checked_add(right.low), left.high.checked_add(right.high));
        IndexRange { formula, low: Limit::exact(low), high: Limit::exact(high) }
    }

    fn product(&mut self, left: IndexRange, right: IndexRange) -> IndexRange {
        let is_number = |range: IndexRange| range.formula == ZERO && range.low == range.high;
        let (factor, other) = if is_number(left) { (left, right) } else { (right, left) };
        let formula = match (factor.formula, other.formula) {
            (ZERO, ZERO) => ZERO,
            (_, other) if is_number(factor) => {
                self.formula(Formula::Multiple(other, factor.low)).formula
            }
            _ => return self.formula(Formula::Product(left, right)),
        };
        let (low, high) = interval_product((factor.low, factor.high), (other.low, other.high));
        let unsaturated =
            |end: i128| Limit::exact(Some(end).filter(|end| end.unsigned_abs() < 1 << 126));
        IndexRange { formula, low: unsaturated(low), high: unsaturated(high) }
    }

    /// From the least `first` to the greatest `last`.
    fn span(&mut self, first: IndexRange, last: IndexRange) -> IndexRange {
        match first.formula == ZERO && last.formula == ZERO && first.low <= last.high {
            true => between(first.low, last.high),
            false => self.formula(Formula::Between(first, last)),
        }
    }

    fn below(&mut self, end: &Expr) -> IndexRange {
        let end = self.expr(end);
        let last = self.sum(end, exactly(-1));
        self.span(exactly(0), last)
    }

    fn both(&mut self, first: FormulaId, second: FormulaId) -> FormulaId {
        match (first, second) {
            (ZERO, only) | (only, ZERO) => only,
            _ => self.formula(Formula::Both(first, second)).formula,
        }
    }

    fn formula(&mut self, formula: Formula) -> IndexRange {
        let formula = *self.positions.entry(formula).or_insert_with(|| {
            self.formulas.push(formula);
            self.formulas.len() as FormulaId - 1
        });
        IndexRange { formula, low: 0, high: 0 }
    }

    /// Notes that an index has to hold this.
    fn result(&mut self, value: IndexRange) -> IndexRange {
        // Most are small constants, which fit wherever they are.
        let is_small = value.formula == ZERO && value.low >= -1 << 30 && value.high <= 1 << 30;
        let place = if is_small { ZERO } else { self.place };
        let (low, high) =
            self.results.entry((place, value.formula)).or_insert((value.low, value.high));
        (*low, *high) = (value.low.min(*low), value.high.max(*high));
        value
    }
}

/// Whether a cast keeps every value.
fn widens(from: Ty, to: Ty) -> bool {
    let (held, holds) = (of_type(from), of_type(to));
    let is_integer = |ty: Ty| matches!(ty.value(), Type::Scalar(scalar) if scalar.is_integer());
    is_integer(from) && is_integer(to) && holds.low <= held.low && held.high < holds.high
}

fn is_clamp(op: Op, ty: Ty) -> bool {
    matches!(op, Op::Min | Op::Max) && ty == Type::INDEX.into()
}

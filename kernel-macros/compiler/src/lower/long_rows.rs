//! Rows of uneven length. A few work items make each short one, and a whole subgroup each long one.

use super::address::Address;
use super::reductions::{combiner, identity};
use super::state::Lowering;
use super::subgroups::{SHUFFLES, can_shuffle};
use super::terms::Terms;
use crate::code::{self, Collective, For, Stmt, SymbolKind, Ty, Unroll};
use crate::tree::{Exchange, ItemMap, Node, Rows, SUBGROUP_ITEMS};
use kernel_ir::{
    Aff, Bound, Cond, Expr, ExprKind, Literal, Loop, Op, ReduceOp, Reduction, Scalar, Type,
};

/// The terms of a long row that a work item has under way.
const IN_FLIGHT: i64 = 8;

fn reduced(reduction: Reduction, like: &Expr) -> Expr {
    Expr { kind: ExprKind::Reduce(Box::new(reduction)), ..*like }
}

impl Rows<'_> {
    fn whole(&self) -> &Expr {
        &self.leaf.work.assignments[0].value
    }

    /// The reduction, where the condition holds.
    fn only_if(&self, cond: Cond) -> Reduction {
        let mut part = self.reduction.clone();
        part.domain.cond = part.domain.cond & cond;
        part
    }

    /// Whether the condition holds, with the row's bounds read.
    fn test(&self, cond: Cond) -> Expr {
        let (ty, span) = (Type::BOOL, self.whole().span);
        let body = Expr { kind: ExprKind::Literal(Literal::Bool(true)), ty, span };
        let mut any = Reduction { op: ReduceOp::Any, body, ..self.reduction.clone() };
        (any.domain.loops, any.domain.cond) = (Vec::new(), cond);
        Expr { kind: ExprKind::Reduce(Box::new(any)), ty, span }
    }

    /// For each of `count` rounds, `copies` iterations `step` apart. The first round starts `first`
    /// iterations into the row, and each goes on where the last ended.
    fn strided(&self, is_long: &Cond, first: Aff, step: i64, copies: i64, count: Aff) -> Expr {
        let (mut part, whole) = (self.only_if(is_long.clone()), self.whole());
        let (var, cond) = (part.domain.loops[0].var, &self.reduction.domain.cond);
        let copy = |at: i64| {
            let iteration = first.clone() + self.start + (Aff::from(var) * copies + at) * step;
            let mut term = self.reduction.clone();
            (term.domain.loops, term.domain.reads) = (Vec::new(), Vec::new());
            let mut term = if cond.is_true() { term.body } else { reduced(term, whole) };
            term.substitute(&|other| (other == var).then(|| iteration.clone()));
            term
        };
        let join = |a, b| Expr { kind: ExprKind::Op(combiner(part.op), vec![a, b]), ..*whole };
        part.body = (1..copies).map(copy).fold(copy(0), join);
        part.domain.loops = vec![Loop { start: 0.into(), end: count.into(), ..Loop::unbounded(var) }];
        part.domain.cond = is_long.clone();
        reduced(part, whole)
    }
}

impl Lowering<'_> {
    /// Emits the `plain` code of an `Items` node, with a form that shares long rows if its buffer asks.
    pub(super) fn with_long_rows(
        &mut self,
        map: &ItemMap,
        body: &[Node],
        items: &Bound,
        mut plain: Vec<Stmt>,
    ) {
        let shared = Rows::of(body).and_then(|rows| {
            let storage = self.tree.storage.get(&rows.leaf.work.assignments[0].target.array)?;
            let Exchange { lanes, shares_after, .. } = storage.exchange?;
            Some((lanes, shares_after.filter(|_| can_shuffle(rows.whole().ty))?, rows))
        });
        let Some((lanes, most, rows)) = shared else { return self.out.append(&mut plain) };
        self.frame.in_items = true;
        let body = self.with_faults_last(|this| this.long_rows(map, items, &rows, lanes, most));
        self.frame.in_items = false;
        self.frame.row = None;
        let native = vec![Stmt::Items { row: None, body }];
        self.out.push(Stmt::Native { generation: SHUFFLES, native, portable: plain });
    }

    fn long_rows(&mut self, map: &ItemMap, items: &Bound, rows: &Rows, lanes: i64, most: i64) {
        let (ty, op) = (rows.whole().ty, rows.reduction.op);
        let own = Address::at(self.array(rows.leaf.work.assignments[0].target.array), 0);
        let (item, is_long) = (Aff::from(self.indices.item()), Cond::less(most, &rows.length));
        let word = |value| code::Expr::literal(Literal::Int(value), Scalar::U32);
        let long = self.emit_variable("long", Scalar::U32.into(), Some(word(0)));
        self.as_item(map, items, rows, item.clone(), &mut |this| {
            let short = this.evaluate(&reduced(rows.only_if(!is_long.clone()), rows.whole()));
            this.set(&own, short);
            let test = this.evaluate(&rows.test(is_long.clone()));
            this.out.push(Stmt::Assign(long, test.cast(Scalar::U32)));
        });

        let helpers = SUBGROUP_ITEMS / lanes;
        let mut slower = item.clone();
        let (lane, helper) = (self.take_digit(&mut slower, lanes), self.take_digit(&mut slower, helpers));
        let (row, counter) = (self.indices.fresh(), self.module.add("row", Ty::Index, SymbolKind::Value));
        self.indices.bind_loop(row, counter, &0.into(), &helpers.into());
        self.if_any(self.module.read(long), |this| {
            let (body, ()) = this.scope(|this| {
                this.context.push(Cond::within(row, helpers));
                let is_own = this.test(&Cond::equal(&helper, row));
                let asks = code::Expr::select(is_own, this.module.read(long), word(0));
                this.if_any(asks, |this| {
                    let part = this.emit_variable("part", ty.into(), Some(identity(op, ty)));
                    let helped = item.add_scaled(&(Aff::from(row) - &helper), lanes);
                    this.as_item(map, items, rows, helped, &mut |this| {
                        let rounds = rows.length.div_floor(helpers * IN_FLIGHT);
                        let done = rounds.clone() * (helpers * IN_FLIGHT) + &helper;
                        let left = (rows.length.clone() - &done).div_ceil(helpers);
                        let bulk = rows.strided(&is_long, helper.clone(), helpers, IN_FLIGHT, rounds);
                        let rest = rows.strided(&is_long, done, helpers, 1, left);
                        let value = this.evaluate(&bulk).binary(combiner(op), this.evaluate(&rest));
                        this.out.push(Stmt::Assign(part, value));
                    });
                    let total = this.combined(this.module.read(part), combiner(op), SUBGROUP_ITEMS, 1);
                    this.guarded(Cond::equal(&helper, row) & Cond::zero(lane.clone()), |this| {
                        let value = this.load(&own, ty).binary(combiner(op), total);
                        this.set(&own, value);
                    });
                });
            });
            let each = For::new(counter, code::Expr::index(0), code::Expr::index(helpers), body);
            this.out.push(Stmt::For(For { unroll: Unroll::Never, ..each }));
        });
    }

    /// Writes what stands in the place of the leaf, for the work item of this number.
    fn as_item(
        &mut self,
        map: &ItemMap,
        items: &Bound,
        rows: &Rows,
        item: Aff,
        write: &mut dyn FnMut(&mut Self),
    ) {
        let takes_part = self.bind_digits(map, items, item);
        self.indices.digits.clear();
        self.guarded(takes_part & rows.cond.clone(), |this| write(this));
    }

    /// Classes are numbered afresh for each expression.
    pub(super) fn evaluate(&mut self, expr: &Expr) -> code::Expr {
        let known = std::mem::take(&mut self.known);
        let value = self.value(&Terms::default().term(expr));
        self.known = known;
        value
    }

    fn if_any(&mut self, value: code::Expr, write: impl FnOnce(&mut Self)) {
        let (ty, from) = (value.ty, self.emit_let("asks", value));
        let to = self.emit_variable("any", ty, None);
        self.out.push(Stmt::Collective(Collective::Any { to, from }));
        let test = self.module.read(to).compare(Op::Ne, code::Expr::literal(Literal::Int(0), ty));
        self.emit_if(test, write);
    }
}

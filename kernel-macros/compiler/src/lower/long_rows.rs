//! Rows of uneven length. A few work items make each short one, a whole subgroup each long one, and
//! the whole group each huge one.

use super::address::Address;
use super::reductions::identity;
use super::state::Lowering;
use super::subgroups::{SHUFFLES, can_shuffle};
use super::terms::Terms;
use super::values::zero;
use crate::code::{self, Collective, For, Id, Stmt, SymbolKind, Ty, Unroll};
use crate::tree::{Exchange, ItemMap, Node, Rows, SUBGROUP_ITEMS};
use kernel_ir::{
    Aff, Bound, Cond, Expr, ExprKind, Literal, Loop, Op, ReduceOp, Reduction, Scalar, Type,
};

/// The terms of a long row that a work item has under way.
const IN_FLIGHT: i64 = 4;
/// A row of this many times the length at which a subgroup shares it is shared by the whole group.
const HUGE: i64 = 16;
const WORD: Type = Type::Scalar(Scalar::U32);

/// A map's rows, each of which has so many neighbouring work items.
struct Sharing<'s> {
    map: &'s ItemMap,
    items: &'s Bound,
    rows: &'s Rows<'s>,
    lanes: i64,
}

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
        let join = |a, b| Expr { kind: ExprKind::Op(part.op.combiner(), vec![a, b]), ..*whole };
        part.body = (1..copies).map(copy).fold(copy(0), join);
        part.domain.loops =
            vec![Loop { start: 0.into(), end: count.into(), ..Loop::unbounded(var) }];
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
        let (native, ()) =
            self.scope(|this| this.long_rows(&Sharing { map, items, rows: &rows, lanes }, most));
        self.out.push(Stmt::Native { generation: SHUFFLES, native, portable: plain });
    }

    /// Code for each work item.
    fn phase(&mut self, write: impl FnOnce(&mut Self)) {
        self.frame.in_items = true;
        let body = self.with_faults_last(write);
        self.frame.in_items = false;
        self.frame.row = None;
        self.out.push(Stmt::Items { row: None, body });
    }

    fn extra_local(&mut self, name: &str, ty: Type, len: i64) -> Id {
        let id = self.module.add(name, ty, SymbolKind::Local(len as usize));
        self.frame.locals.push((usize::MAX, id));
        id
    }

    fn long_rows(&mut self, on: &Sharing, most: i64) {
        let Sharing { rows, lanes, .. } = *on;
        let (ty, op, items) = (rows.whole().ty, rows.reduction.op.combiner(), self.group_items());
        let own = Address::at(self.array(rows.leaf.work.assignments[0].target.array), 0);
        let (count, subgroups) = (items / lanes, items / SUBGROUP_ITEMS);
        let is_huge = match subgroups > 1 && items % SUBGROUP_ITEMS == 0 {
            true => Cond::less(most.saturating_mul(HUGE), &rows.length),
            false => Cond::FALSE,
        };
        let shared = (!is_huge.is_false()).then(|| {
            [
                self.extra_local("huge", WORD, count),
                self.extra_local("shares", ty, count * subgroups),
            ]
        });
        let mut row = Aff::from(self.indices.item());
        let is_first = Cond::zero(self.take_digit(&mut row, lanes));
        let add = |this: &mut Self, parts: Vec<code::Expr>| {
            let parts = Vec::from_iter([this.load(&own, ty)].into_iter().chain(parts));
            this.set(&own, code::Expr::op(op, parts, ty));
        };

        self.phase(|this| {
            let is_short = Cond::at_most(&rows.length, most);
            let is_long = !is_short.clone() & !is_huge.clone();
            let [long, huge] = ["long", "huge"]
                .map(|name| this.emit_variable(name, WORD.into(), Some(zero(WORD))));
            this.as_item(on, this.indices.item().into(), &mut |this| {
                let short = this.evaluate(&reduced(rows.only_if(is_short.clone()), rows.whole()));
                this.set(&own, short);
                for (flag, cond) in [(long, &is_long), (huge, &is_huge)] {
                    let test = this.evaluate(&rows.test(cond.clone()));
                    this.out.push(Stmt::Assign(flag, test.cast(WORD)));
                }
            });
            if let Some([flags, _]) = shared {
                // The row's work items may differ by one iteration, and so about its kind.
                let any = this.combined(this.module.read(huge), Op::Or, lanes, 1);
                let any = this.named("any", any);
                this.guarded(is_first.clone(), |this| {
                    this.set(&Address::at(flags, row.clone()), any)
                });
            }
            let helpers = SUBGROUP_ITEMS / lanes;
            let helper = this.take_digit(&mut row.clone(), helpers);
            this.if_any(this.module.read(long), |this| {
                this.each_row(helpers, |this, helped| {
                    let is_own = Cond::equal(&helper, &helped);
                    let asks =
                        code::Expr::select(this.test(&is_own), this.module.read(long), zero(WORD));
                    this.if_any(asks, |this| {
                        let total = this.help(on, &is_long, [&helper, &helped], helpers);
                        this.guarded(is_own & is_first.clone(), |this| add(this, vec![total]));
                    });
                });
            });
        });
        let Some([flags, shares]) = shared else { return };
        let flag = |this: &mut Self, row: Aff| this.load(&Address::at(flags, row), WORD);
        let mut subgroup = Aff::from(self.indices.item());
        let lane = self.take_digit(&mut subgroup, SUBGROUP_ITEMS);
        self.out.push(Stmt::Barrier { global: false });
        self.phase(|this| {
            let some = (0..count).step_by(SUBGROUP_ITEMS as usize).map(|first| {
                let at = this.take_digit(&mut (lane.clone() + first), count);
                flag(this, at)
            });
            let some = Vec::from_iter(some).into_iter().reduce(|a, b| a.binary(Op::Or, b));
            this.if_any(some.unwrap_or(zero(WORD)), |this| {
                this.each_row(count, |this, helped| {
                    let asks = flag(this, helped.clone()).compare(Op::Ne, zero(WORD));
                    this.emit_if(asks, |this| {
                        let total = this.help(on, &is_huge, [&row, &helped], count);
                        let share = Address::at(shares, helped * subgroups + &subgroup);
                        this.guarded(Cond::zero(lane.clone()), |this| this.set(&share, total));
                    });
                });
            });
        });
        self.out.push(Stmt::Barrier { global: false });
        self.phase(|this| {
            this.guarded(is_first, |this| {
                let asked = flag(this, row.clone()).compare(Op::Ne, zero(WORD));
                this.emit_if(asked, |this| {
                    let share =
                        |at| this.load(&Address::at(shares, row.clone() * subgroups + at), ty);
                    let parts = (0..subgroups).map(share).collect();
                    add(this, parts);
                });
            });
        });
    }

    fn each_row(&mut self, count: i64, write: impl FnOnce(&mut Self, Aff)) {
        let (row, counter) =
            (self.indices.fresh(), self.module.add("row", Ty::Index, SymbolKind::Value));
        self.indices.bind_loop(row, counter, &0.into(), &count.into());
        let (body, ()) = self.scope(|this| {
            this.context.push(Cond::within(row, count));
            write(this, row.into());
        });
        let each = For::new(counter, code::Expr::index(0), code::Expr::index(count), body);
        self.out.push(Stmt::For(For { unroll: Unroll::Never, ..each }));
    }

    /// What a subgroup makes of the row `helped`, which the work items of `helpers` rows share. This
    /// work item's own row is the `helper`.
    fn help(
        &mut self,
        on: &Sharing,
        applies: &Cond,
        [helper, helped]: [&Aff; 2],
        helpers: i64,
    ) -> code::Expr {
        let (rows, ty, op) = (&on.rows, on.rows.whole().ty, on.rows.reduction.op);
        let part = self.emit_variable("part", ty.into(), Some(identity(op, ty)));
        let item = Aff::from(self.indices.item()).add_scaled(&(helped.clone() - helper), on.lanes);
        self.as_item(on, item, &mut |this| {
            let rounds = rows.length.div_floor(helpers * IN_FLIGHT);
            let done = rounds.clone() * (helpers * IN_FLIGHT) + helper;
            let left = (rows.length.clone() - &done).div_ceil(helpers);
            let bulk = rows.strided(applies, helper.clone(), helpers, IN_FLIGHT, rounds);
            let rest = rows.strided(applies, done, helpers, 1, left);
            let value = this.evaluate(&bulk).binary(op.combiner(), this.evaluate(&rest));
            this.out.push(Stmt::Assign(part, value));
        });
        self.combined(self.module.read(part), op.combiner(), SUBGROUP_ITEMS, 1)
    }

    /// Writes what stands in the place of the leaf, for the work item of this number.
    fn as_item(&mut self, on: &Sharing, item: Aff, write: &mut dyn FnMut(&mut Self)) {
        let takes_part = self.bind_digits(on.map, on.items, item);
        self.indices.digits.clear();
        self.guarded(takes_part & on.rows.cond.clone(), |this| write(this));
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

//! The work items' own code: a block on a grid, and a loop where a group is one thread.

use super::Printer;
use super::text::{Binding, Text};
use crate::code::{Copies, Expr, ExprKind, Id, MemoryLocation, Stmt, Ty};
use kernel_ir::{Literal, Op};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// A group that one thread runs.
pub struct SerialGroup {
    pub items: Expr,
    pub per_item: BTreeMap<Id, Copies>,
    /// Whether the work items are lanes of one loop, which then cannot be split into rows.
    pub are_lanes: bool,
    pub number: ItemNumber,
}

/// What stands for the work item's number at a point of the source.
#[derive(Clone, Copy, PartialEq)]
pub enum ItemNumber {
    /// The code here is the whole group's.
    Absent,
    Zero,
    Counter,
    /// A counter of rows of this width, and one along the row: a C compiler vectorises such a loop,
    /// but not a remainder.
    InRows(i128),
}

impl Printer<'_> {
    pub fn is_between_items(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.number == ItemNumber::Absent)
    }

    pub fn is_per_item(&self, id: Id) -> bool {
        self.group.as_ref().is_some_and(|group| group.per_item.contains_key(&id))
    }

    pub fn items(&mut self, row: Option<i64>, body: &[Stmt]) {
        let (number, scopes) = match &self.group {
            Some(SerialGroup { number: ItemNumber::Absent, items, are_lanes, .. }) => {
                let (row, count) = (row.filter(|_| !are_lanes), self.expr(&items.clone()));
                self.open_item_loops(count, row)
            }
            _ if body.iter().any(Stmt::declares) => return self.block(body),
            _ => return self.statements(body),
        };
        self.group.iter_mut().for_each(|group| group.number = number);
        self.statements(body);
        self.group.iter_mut().for_each(|group| group.number = ItemNumber::Absent);
        (0..scopes).for_each(|_| self.close());
    }

    fn open_item_loops(&mut self, count: Text, row: Option<i64>) -> (ItemNumber, usize) {
        let (Some(count), Some(width)) = (count.integer, row.map(i128::from)) else {
            self.dialect.open_items(self, "kr_item", &count.at_least(Binding::Shift));
            return (ItemNumber::Counter, 1);
        };
        self.dialect.open_items(self, "kr_item_row", &(count / width).to_string());
        self.dialect.open_items(self, "kr_item_column", &width.to_string());
        (ItemNumber::InRows(width), 2)
    }

    pub fn item(&mut self) -> Text {
        match self.group.as_ref().map(|group| group.number) {
            Some(ItemNumber::Zero) => self.literal(Literal::Int(0), Ty::Index),
            Some(ItemNumber::InRows(width)) => Text::number(width.to_string())
                .infix("*", Text::atom("kr_item_row"))
                .infix("+", Text::atom("kr_item_column")),
            _ => Text::atom("kr_item"),
        }
    }

    /// A quotient or remainder of the work item's number, if the rows' counters give it.
    pub fn item_digit(&self, op: Op, operands: &[Expr]) -> Option<Text> {
        let ItemNumber::InRows(width) = self.group.as_ref()?.number else { return None };
        let [Expr { kind: ExprKind::Item, .. }, divisor] = operands else { return None };
        match (op, divisor.as_integer()?) {
            (Op::Rem, by) if by == width => Some(Text::atom("kr_item_column")),
            (Op::Div, by) if by == width => Some(Text::atom("kr_item_row")),
            (Op::Div, by) if by % width == 0 => {
                Some(Text::atom("kr_item_row").infix("/", Text::number((by / width).to_string())))
            }
            _ => None,
        }
    }

    /// The place itself, or the current work item's copy of it.
    pub fn own_copy<'p>(&self, place: &'p MemoryLocation) -> Cow<'p, MemoryLocation> {
        let Some(group) = self.group.as_ref().filter(|_| self.is_per_item(place.array)) else {
            return Cow::Borrowed(place);
        };
        let (len, offset) = (self.symbol(place.array).kind.elements(), place.offset.clone());
        let (step, high, low) = match group.per_item[&place.array] {
            _ if len == 1 => return Cow::Owned(MemoryLocation::new(place.array, Expr::ITEM)),
            Copies::Interleaved => (group.items.clone(), offset, Expr::ITEM),
            Copies::InTurn => (Expr::index(len as i64), Expr::ITEM, offset),
        };
        Cow::Owned(MemoryLocation::new(
            place.array,
            step.binary(Op::Mul, high).binary(Op::Add, low),
        ))
    }
}

//! From a work item's number to the indices that it runs.

use super::indices::{Digit, Piece, pieces};
use super::state::Lowering;
use crate::code::{Expr, Stmt, SymbolKind, Ty};
use crate::tree::{ItemMap, Node};
use kernel_ir::{Aff, Atom, Bound, Cond};

impl<'a> Lowering<'a> {
    pub(super) fn items(&mut self, map: &ItemMap, body: &'a [Node], items: &Bound) {
        self.frame.in_items = true;
        let (statements, ()) = self.scope(|this| {
            let takes_part = this.bind_digits(map, items, this.indices.item().into());
            let digits = std::mem::take(&mut this.indices.digits);
            this.guarded(takes_part, |this| {
                this.indices.digits = digits;
                let mut body = this.with_faults_last(|this| this.nodes(body, items));
                this.declare_digits();
                this.out.append(&mut body);
            });
        });
        self.frame.in_items = false;
        let row = self.frame.row.take();
        self.emit_items(row, statements);
    }

    /// In a group of one work item, that item's own code needs no mark.
    pub(super) fn emit_items(&mut self, row: Option<i64>, mut body: Vec<Stmt>) {
        match self.frame.items {
            Some(1) if body.iter().any(Stmt::declares) => self.out.push(Stmt::Block(body)),
            Some(1) => self.out.append(&mut body),
            _ if body.is_empty() => {}
            _ => self.out.push(Stmt::Items { row, body }),
        }
    }

    /// What `write` emits, with its faults recorded after all of it. A device's compiler moves no
    /// load across the atomic that records one, so gathers with one between them wait in turn.
    pub(super) fn with_faults_last(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        if self.frame.flags.is_some() {
            return self.scope(write).0;
        }
        self.frame.flags = Some(Vec::new());
        let (mut body, ()) = self.scope(write);
        for (number, flag) in self.frame.flags.take().unwrap_or_default() {
            body.insert(0, Stmt::Declare(flag, Some(Expr::bool(false))));
            body.push(Stmt::If(self.module.read(flag), vec![Stmt::Fault(number)], Vec::new()));
        }
        body
    }

    /// Makes each variable an alias, so that an address which joins digits again has no division
    /// left. Gives the condition for a work item to take part.
    pub(super) fn bind_digits(&mut self, map: &ItemMap, items: &Bound, item: Aff) -> Cond {
        let Some(first) = map.fields.first() else { return Cond::zero(item) };
        let mut rest = self.indices.quotient(&item, first.stride);
        let mut conditions = vec![Cond::zero(item.add_scaled(&rest, -first.stride))];
        for (at, field) in map.fields.iter().enumerate() {
            let position = match map.fields.get(at + 1) {
                Some(next) => self.take_digit(&mut rest, next.stride / field.stride),
                None => rest.clone(),
            };
            let size = self.indices.resolve_bound(&field.size);
            if at + 1 < map.fields.len() || size.map(&|aff| aff.clone() * field.stride) != *items {
                conditions.push(size.above(&position));
            }
            let mut number = position + self.indices.resolve(&field.offset);
            if field.digits.is_empty() {
                conditions.push(Cond::zero(number.clone()));
            }
            let first_digit = self.indices.digits.len();
            for (place, (var, radix)) in field.digits.iter().enumerate().rev() {
                let value = match place {
                    0 => number.clone(),
                    _ => self.take_digit(&mut number, *radix),
                };
                if let ([(piece, 1)], 0) = (&pieces(&value).0[..], pieces(&value).1)
                    && !matches!(piece, Piece::Atom(Atom::Var(v)) if *v != self.indices.item())
                {
                    let id =
                        self.module.add(self.tree.vars.name(*var), Ty::Index, SymbolKind::Value);
                    let digit = Digit { value: value.clone(), id, used: false };
                    self.indices.digits.insert(first_digit, digit);
                }
                self.indices.alias(*var, value);
            }
        }
        Cond::all(conditions)
    }

    /// Divides `number` by the radix and gives the remainder.
    pub(super) fn take_digit(&self, number: &mut Aff, radix: i64) -> Aff {
        let quotient = self.indices.quotient(number, radix);
        std::mem::replace(number, quotient).add_scaled(number, -radix)
    }

    fn declare_digits(&mut self) {
        for digit in std::mem::take(&mut self.indices.digits).iter().filter(|digit| digit.used) {
            let value = self.index(&digit.value);
            self.out.push(Stmt::Let(digit.id, value));
        }
    }
}

//! Turns the code of one work item into the code of a whole group, for a thread to run.
//!
//! Each stretch between barriers becomes a loop over the work items. A value that a later stretch
//! needs is computed once if the group shares it, again if it follows from the item's number, and
//! is otherwise kept in an array with room for every item.

use super::{Entry, Expr, ExprKind, For, Id, Place, Stmt, Symbol, SymbolKind, Ty, Unroll};
use kernel_ir::Op;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

/// Code with no barriers and no `Item`.
pub struct SerialGroup {
    pub body: Vec<Stmt>,
    /// The variable of every loop over all the work items.
    pub item: Id,
    /// Further local arrays.
    pub widened: Vec<Id>,
}

/// With `items_are_lanes`, every stretch gets exactly one loop, over [`SerialGroup::item`].
pub fn fission(entry: &Entry, symbols: &mut Cow<[Symbol]>, items_are_lanes: bool) -> SerialGroup {
    let symbols = symbols.to_mut();
    let [item, row, column] = ["item", "item_row", "item_column"].map(|name| {
        symbols.push(Symbol { name: name.into(), ty: Ty::Index, kind: SymbolKind::Value });
        Id(symbols.len() - 1)
    });
    let mut pass = Fission {
        symbols,
        items: &entry.items,
        items_are_lanes,
        loops: [item, row, column],
        homes: BTreeMap::new(),
        widened: BTreeMap::new(),
        spanned: BTreeSet::new(),
    };
    let mut body = entry.body.clone();
    if !items_are_lanes && entry.items.as_integer() == Some(1) {
        pass.rewrite(&mut body, &Position::first());
    } else {
        pass.find_spanned(&body);
        body = pass.split(body);
    }
    SerialGroup { body, item, widened: pass.widened.into_values().collect() }
}

/// Where a value that is declared outside the loops over items is found.
enum Home {
    Shared,
    Recomputed(Expr),
    /// In this array, with this many elements for each item.
    Widened(Id, usize),
    /// In the only stretch that uses it.
    Stretch,
}

/// What stands for the work item's number.
struct Position {
    item: Expr,
    /// Its quotient and remainder by a width, where those have loops of their own.
    digits: Option<(i128, Id, Id)>,
}

impl Position {
    fn first() -> Position {
        Position { item: Expr::index(0), digits: None }
    }
}

struct Fission<'a> {
    symbols: &'a mut Vec<Symbol>,
    items: &'a Expr,
    items_are_lanes: bool,
    loops: [Id; 3],
    homes: BTreeMap<Id, Home>,
    widened: BTreeMap<Id, Id>,
    /// The arrays that some vector spans, whose elements must stay side by side.
    spanned: BTreeSet<Id>,
}

impl Fission<'_> {
    fn find_spanned(&mut self, body: &[Stmt]) {
        let mut note = |place: &Place, ty: Ty| {
            if self.symbols[place.array.0].ty != ty {
                self.spanned.insert(place.array);
            }
        };
        for stmt in body {
            stmt.walk(&mut |stmt| {
                if let Stmt::Store { place, value, .. } = stmt {
                    note(place, value.ty);
                }
            });
            stmt.walk_exprs(&mut |expr| {
                if let ExprKind::Load(place) = &expr.kind {
                    note(place, expr.ty);
                }
            });
        }
    }

    fn split(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let waits: Vec<bool> = body.iter().map(has_barrier).collect();
        let first_wait = waits.iter().position(|waits| *waits).unwrap_or(body.len());
        let mut last_use = BTreeMap::new();
        for (position, stmt) in body.iter().enumerate().skip(first_wait) {
            each_use(stmt, &mut |id| _ = last_use.insert(id, position));
        }
        let (mut group, mut stretch) = (Vec::new(), Vec::new());
        let mut next_wait = first_wait;
        for (position, stmt) in body.into_iter().enumerate() {
            if waits[position] {
                self.close(std::mem::take(&mut stretch), &mut group);
                group.extend(self.split_within(stmt));
                next_wait += 1 + waits[position + 1..].iter().take_while(|waits| !**waits).count();
                continue;
            }
            if let Stmt::Let(id, _) | Stmt::Declare(id, _) = stmt {
                let crosses = last_use.get(&id).is_some_and(|last| *last >= next_wait);
                let home = self.home(&stmt, id, crosses);
                let is_placed = matches!(home, Home::Shared | Home::Recomputed(_));
                if matches!(home, Home::Shared) {
                    group.push(stmt.clone());
                }
                self.homes.insert(id, home);
                if is_placed {
                    continue;
                }
            }
            stretch.push(stmt);
        }
        self.close(stretch, &mut group);
        group
    }

    /// Every item has the same limits and conditions round a barrier, so the first one's serve.
    fn split_within(&mut self, mut stmt: Stmt) -> Option<Stmt> {
        for expr in stmt.exprs_mut().into_iter().flatten() {
            self.rewrite_expr(expr, &Position::first());
        }
        Some(match stmt {
            Stmt::For(each) => {
                self.homes.insert(each.var, Home::Shared);
                Stmt::For(For { body: self.split(each.body), unroll: Unroll::Freely, ..each })
            }
            Stmt::If(test, then, otherwise) => {
                Stmt::If(test, self.split(then), self.split(otherwise))
            }
            Stmt::Block(body) => Stmt::Block(self.split(body)),
            _ => return None,
        })
    }

    fn home(&mut self, declaration: &Stmt, id: Id, crosses: bool) -> Home {
        if let Stmt::Let(_, value) = declaration {
            let (mut is_shared, mut is_repeatable) = (true, true);
            value.walk(&mut |expr| match &expr.kind {
                ExprKind::Item => is_shared = false,
                ExprKind::Read(id) => match self.homes.get(id) {
                    Some(Home::Recomputed(_)) => is_shared = false,
                    Some(Home::Widened(..) | Home::Stretch) => is_repeatable = false,
                    Some(Home::Shared) | None => {}
                },
                ExprKind::Load(place) => {
                    use SymbolKind::*;
                    let kind = self.symbols[place.array.0].kind;
                    is_repeatable &=
                        matches!(kind, Global { written: false } | Constant | ByValue(_));
                }
                _ => {}
            });
            match (is_repeatable, is_shared, value.ty) {
                (true, true, _) => return Home::Shared,
                (true, false, Ty::Index | Ty::BOOL) => return Home::Recomputed(value.clone()),
                _ => {}
            }
        }
        if !crosses {
            return Home::Stretch;
        }
        let Symbol { name, ty, kind } = self.symbols[id.0].clone();
        let len = if let SymbolKind::Private(len) = kind { len.max(1) } else { 1 };
        let kind = match self.items.as_integer() {
            Some(items) => SymbolKind::Local(len * items.max(1) as usize),
            None => SymbolKind::PerItem(len),
        };
        let array = *self.widened.entry(id).or_insert_with(|| {
            self.symbols.push(Symbol { name, ty, kind });
            Id(self.symbols.len() - 1)
        });
        Home::Widened(array, len)
    }

    /// Adds a stretch to the group's code, inside its loop.
    fn close(&mut self, mut stretch: Vec<Stmt>, group: &mut Vec<Stmt>) {
        if stretch.iter().all(|stmt| matches!(stmt, Stmt::Comment(_))) {
            return group.append(&mut stretch);
        }
        let (mut body, mut known) = (Vec::new(), BTreeSet::new());
        for stmt in &stretch {
            stmt.walk(&mut |inner| {
                // A symbol may be declared again, where an earlier one's home no longer applies.
                if let (Some(id), false) = (declared(inner), std::ptr::eq(inner, stmt)) {
                    self.homes.remove(&id);
                } else if let Stmt::For(each) = inner {
                    self.homes.remove(&each.var);
                }
            });
            each_use(stmt, &mut |id| self.recompute(id, &mut known, &mut body));
        }
        body.append(&mut stretch);
        let [item, row, column] = self.loops;
        let up_to = |var, end, body| Stmt::For(For::new(var, Expr::index(0), end, body));
        let Some((rows, width)) = self.rows(&body) else {
            self.rewrite(&mut body, &Position { item: read(item), digits: None });
            if !body.is_empty() {
                group.push(up_to(item, self.items.clone(), body));
            }
            return;
        };
        let number = scaled(read(row), width, read(column));
        self.rewrite(&mut body, &Position { item: number, digits: Some((width, row, column)) });
        let along = up_to(column, Expr::index(width as i64), body);
        group.push(up_to(row, Expr::index(rows as i64), vec![along]));
    }

    fn recompute(&self, id: Id, known: &mut BTreeSet<Id>, body: &mut Vec<Stmt>) {
        let Some(Home::Recomputed(value)) = self.homes.get(&id) else { return };
        if known.insert(id) {
            value.walk(&mut |expr| {
                if let ExprKind::Read(id) = expr.kind {
                    self.recompute(id, known, body);
                }
            });
            body.push(Stmt::Let(id, value.clone()));
        }
    }

    /// Rows and their width, if the code takes the item's number apart: a C compiler vectorises a
    /// loop along a row, but not a remainder.
    fn rows(&self, body: &[Stmt]) -> Option<(i128, i128)> {
        let items = self.items.as_integer().filter(|_| !self.items_are_lanes)?;
        let mut width = items;
        for stmt in body {
            stmt.walk_exprs(&mut |expr| match item_division(expr) {
                Some((_, divisor)) if divisor > 1 && items % divisor == 0 => {
                    width = width.min(divisor);
                }
                _ => {}
            });
        }
        (width < items).then(|| (items / width, width))
    }

    fn rewrite(&self, body: &mut Vec<Stmt>, position: &Position) {
        body.retain_mut(|stmt| {
            for expr in stmt.exprs_mut().into_iter().flatten() {
                self.rewrite_expr(expr, position);
            }
            match stmt {
                Stmt::Let(id, value) | Stmt::Assign(id, value) | Stmt::Declare(id, Some(value)) => {
                    if let Some(place) = self.widened_place(*id, None, position) {
                        let value = std::mem::replace(value, Expr::index(0));
                        *stmt = Stmt::Store { place, value, streaming: false };
                    }
                }
                Stmt::Declare(id, None) => {
                    return !matches!(self.homes.get(id), Some(Home::Widened(..)));
                }
                Stmt::Store { place, .. } => self.rewrite_place(place, position),
                Stmt::For(For { body, .. }) | Stmt::Block(body) => self.rewrite(body, position),
                Stmt::If(_, then, otherwise) => {
                    self.rewrite(then, position);
                    self.rewrite(otherwise, position);
                }
                Stmt::Barrier { .. } => return false,
                Stmt::Comment(_) | Stmt::Atomic { .. } | Stmt::Prefetch { .. } | Stmt::Fault(_) => {
                }
            }
            true
        });
    }

    fn rewrite_expr(&self, expr: &mut Expr, position: &Position) {
        if let (Some((op, divisor)), Some((width, row, column))) =
            (item_division(expr), position.digits)
        {
            match op {
                Op::Rem if divisor == width => return *expr = read(column),
                Op::Div if divisor == width => return *expr = read(row),
                Op::Div if divisor % width == 0 => {
                    return *expr = read(row).binary(op, Expr::index((divisor / width) as i64));
                }
                _ => {}
            }
        }
        for child in expr.children_mut() {
            self.rewrite_expr(child, position);
        }
        match &mut expr.kind {
            ExprKind::Item => *expr = position.item.clone(),
            ExprKind::Load(place) => self.rewrite_place(place, position),
            ExprKind::Read(id) => {
                if let Some(place) = self.widened_place(*id, None, position) {
                    *expr = Expr::load(place, expr.ty);
                }
            }
            _ => {}
        }
    }

    fn rewrite_place(&self, place: &mut Place, position: &Position) {
        if let Some(widened) = self.widened_place(place.array, Some(&place.offset), position) {
            *place = widened;
        }
    }

    /// The items' copies of one element lie side by side where they can, as lanes would.
    fn widened_place(&self, id: Id, offset: Option<&Expr>, position: &Position) -> Option<Place> {
        let Some(&Home::Widened(array, len)) = self.homes.get(&id) else { return None };
        let item = position.item.clone();
        let offset = match (offset.cloned(), self.items.as_integer()) {
            (None, _) => item,
            (Some(offset), Some(items)) if !self.spanned.contains(&id) => {
                scaled(offset, items, item)
            }
            (Some(offset), _) => scaled(item, len as i128, offset),
        };
        Some(Place::new(array, offset))
    }
}

fn read(id: Id) -> Expr {
    Expr { kind: ExprKind::Read(id), ty: Ty::Index }
}

/// `high * radix + low`.
fn scaled(high: Expr, radix: i128, low: Expr) -> Expr {
    match high.as_integer() {
        Some(0) => low,
        Some(high) => Expr::index((high * radix) as i64).binary(Op::Add, low),
        None => Expr::index(radix as i64).binary(Op::Mul, high).binary(Op::Add, low),
    }
}

/// `Div` or `Rem`, and the divisor, if this divides the item's number by a constant.
fn item_division(expr: &Expr) -> Option<(Op, i128)> {
    let ExprKind::Op(op, operands) = &expr.kind else { return None };
    let [Expr { kind: ExprKind::Item, .. }, divisor] = &operands[..] else { return None };
    match op {
        Op::Div | Op::DivFloor => Some((Op::Div, divisor.as_integer()?)),
        Op::Rem | Op::ModFloor => Some((Op::Rem, divisor.as_integer()?)),
        _ => None,
    }
}

fn has_barrier(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Barrier { .. }) || stmt.bodies().into_iter().flatten().any(has_barrier)
}

fn declared(stmt: &Stmt) -> Option<Id> {
    match stmt {
        Stmt::Let(id, _) | Stmt::Declare(id, _) => Some(*id),
        _ => None,
    }
}

/// Visits each symbol that the statement reads or changes.
fn each_use(stmt: &Stmt, visit: &mut dyn FnMut(Id)) {
    stmt.walk(&mut |stmt| match stmt {
        Stmt::Assign(id, _) => visit(*id),
        Stmt::Store { place, .. } => visit(place.array),
        _ => {}
    });
    stmt.walk_exprs(&mut |expr| match &expr.kind {
        ExprKind::Read(id) => visit(*id),
        ExprKind::Load(place) => visit(place.array),
        _ => {}
    });
}

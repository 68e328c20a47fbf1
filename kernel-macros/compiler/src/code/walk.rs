//! Traversals of low-level code.

use super::{Expr, ExprKind, Stmt};

impl Expr {
    pub fn children(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::Load(place) => std::slice::from_ref(&place.offset),
            ExprKind::Op(_, operands) => operands,
            ExprKind::Shuffle(sources, _) => &sources[..],
            ExprKind::If(parts) => &parts[..],
            ExprKind::InBounds(value, _) => std::slice::from_ref(value),
            _ => &[],
        }
    }

    pub fn children_mut(&mut self) -> &mut [Expr] {
        match &mut self.kind {
            ExprKind::Load(place) => std::slice::from_mut(&mut place.offset),
            ExprKind::Op(_, operands) => operands,
            ExprKind::Shuffle(sources, _) => &mut sources[..],
            ExprKind::If(parts) => &mut parts[..],
            ExprKind::InBounds(value, _) => std::slice::from_mut(value),
            _ => &mut [],
        }
    }

    /// Visits this and every expression in it, outermost first.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        for child in self.children() {
            child.walk(visit);
        }
    }
}

impl Stmt {
    /// The expressions of this statement itself, not of those nested in it.
    pub fn exprs(&self) -> [Option<&Expr>; 2] {
        match self {
            Stmt::Let(_, value) | Stmt::Assign(_, value) | Stmt::If(value, ..) => {
                [Some(value), None]
            }
            Stmt::Declare(_, value) => [value.as_ref(), None],
            Stmt::Store { place, value, .. }
            | Stmt::Atomic { place, value, .. }
            | Stmt::Prefetch { place, distance: value, .. } => [Some(&place.offset), Some(value)],
            Stmt::Copy { to, from, .. } => [Some(&to.offset), Some(&from.offset)],
            Stmt::For(each) => [Some(&each.start), Some(&each.end)],
            _ => [None, None],
        }
    }

    pub fn exprs_mut(&mut self) -> [Option<&mut Expr>; 2] {
        match self {
            Stmt::Let(_, value) | Stmt::Assign(_, value) | Stmt::If(value, ..) => {
                [Some(value), None]
            }
            Stmt::Declare(_, value) => [value.as_mut(), None],
            Stmt::Store { place, value, .. }
            | Stmt::Atomic { place, value, .. }
            | Stmt::Prefetch { place, distance: value, .. } => {
                [Some(&mut place.offset), Some(value)]
            }
            Stmt::Copy { to, from, .. } => [Some(&mut to.offset), Some(&mut from.offset)],
            Stmt::For(each) => [Some(&mut each.start), Some(&mut each.end)],
            _ => [None, None],
        }
    }

    pub fn bodies(&self) -> [&[Stmt]; 2] {
        match self {
            Stmt::For(each) => [&each.body, &[]],
            Stmt::If(_, then, otherwise) => [then, otherwise],
            Stmt::Native { native, portable, .. } => [native, portable],
            Stmt::Block(body) | Stmt::Items { body, .. } => [body, &[]],
            _ => [&[], &[]],
        }
    }

    pub fn bodies_mut(&mut self) -> [&mut [Stmt]; 2] {
        match self {
            Stmt::For(each) => [&mut each.body, &mut []],
            Stmt::If(_, then, otherwise) => [then, otherwise],
            Stmt::Native { native, portable, .. } => [native, portable],
            Stmt::Block(body) | Stmt::Items { body, .. } => [body, &mut []],
            _ => [&mut [], &mut []],
        }
    }

    /// Whether this or any statement in it passes the test.
    pub fn any(&self, test: &dyn Fn(&Stmt) -> bool) -> bool {
        test(self) || self.bodies().into_iter().flatten().any(|stmt| stmt.any(test))
    }

    /// Whether it brings a name into its scope.
    pub fn declares(&self) -> bool {
        matches!(self, Stmt::Let(..) | Stmt::Declare(..))
    }

    /// Visits this and every statement in it, in text order.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Stmt)) {
        visit(self);
        for body in self.bodies() {
            for stmt in body {
                stmt.walk(visit);
            }
        }
    }

    /// Visits every expression in this statement and in those nested in it.
    pub fn walk_exprs<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        self.walk(&mut |stmt| {
            for expr in stmt.exprs().into_iter().flatten() {
                expr.walk(visit);
            }
        });
    }
}

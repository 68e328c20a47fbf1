//! Takes hints from code that is not trusted, and sees to it that they are only hints.

use crate::code::{Advice, Entry, Expr, ExprKind, Module, Stmt, Ty, Unroll};
use kernel_ir::{Op, Type};

pub type Adviser<'a> = &'a dyn Fn(&Module, &Entry) -> Advice;

/// Whether `advised` is `plain` with more `Prefetch`es, and with more loops left rolled.
pub fn only_adds_hints(plain: &[Stmt], advised: &[Stmt]) -> bool {
    let mut plain = plain.iter().peekable();
    let all_known = advised.iter().all(|stmt| match stmt {
        _ if let Some(old) = plain.next_if(|old| has_same_head(old, stmt)) => {
            old.bodies().into_iter().zip(stmt.bodies()).all(|(old, new)| only_adds_hints(old, new))
        }
        Stmt::Prefetch { place, distance, .. } => {
            [&place.offset, distance].into_iter().all(is_arithmetic)
        }
        _ => false,
    });
    all_known && plain.next().is_none()
}

/// Whether two statements are the same but for the bodies in them.
fn has_same_head(old: &Stmt, new: &Stmt) -> bool {
    match (old, new) {
        (Stmt::For(a), Stmt::For(b)) => {
            (a.var, &a.start, &a.end, a.descending, a.until)
                == (b.var, &b.start, &b.end, b.descending, b.until)
                && (a.unroll == b.unroll || b.unroll == Unroll::Never)
        }
        (Stmt::If(a, ..), Stmt::If(b, ..)) => a == b,
        (Stmt::Block(_), Stmt::Block(_)) => true,
        (Stmt::Native { generation: a, .. }, Stmt::Native { generation: b, .. }) => a == b,
        (Stmt::Items { row: a, .. }, Stmt::Items { row: b, .. }) => a == b,
        _ => old == new,
    }
}

/// Whether it reads no memory, and claims nothing about its own range.
fn is_arithmetic(expr: &Expr) -> bool {
    let is_plain = match &expr.kind {
        ExprKind::Literal(_) | ExprKind::Read(_) => true,
        ExprKind::Op(Op::Foreign(_), _) => false,
        ExprKind::Op(..) => expr.ty == Ty::Index || expr.ty == Type::INDEX.into(),
        _ => false,
    };
    is_plain && expr.children().iter().all(is_arithmetic)
}

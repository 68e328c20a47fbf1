//! What an expression has in it.

use kernel_ir::{ArrayId, Expr, ExprKind, Reduction};
use std::collections::BTreeSet;

/// The operations in it, with each rule counted once.
pub fn size(expr: &Expr) -> usize {
    let mut count = 0;
    expr.walk(&mut |_| count += 1);
    count
}

pub fn has_reduction(expr: &Expr, test: impl Fn(&Reduction) -> bool) -> bool {
    let mut found = false;
    expr.walk(&mut |expr| found |= matches!(&expr.kind, ExprKind::Reduce(own) if test(own)));
    found
}

pub fn loaded<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> BTreeSet<ArrayId> {
    let mut found = BTreeSet::new();
    for expr in exprs {
        expr.walk(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind {
                found.insert(access.array);
            }
        });
    }
    found
}

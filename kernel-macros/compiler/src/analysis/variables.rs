//! The indices that an expression depends on.

use kernel_ir::{Expr, ExprKind, Var};
use std::cell::RefCell;

/// The indices that a value depends on, in order.
pub fn free_vars(expr: &Expr, sizes: &[Var]) -> Vec<Var> {
    let found = RefCell::new(Vec::new());
    expr.clone().substitute(&|var| {
        found.borrow_mut().push(var);
        None
    });
    let mut free = found.into_inner();
    free.sort();
    free.dedup();
    free.retain(|var| !sizes.contains(var));
    remove_bound(expr, &mut free);
    free
}

/// A rule's body sees only its parameters, so what it binds says nothing of the variables here.
fn remove_bound(expr: &Expr, free: &mut Vec<Var>) {
    match &expr.kind {
        ExprKind::Rule(_) => return,
        ExprKind::Reduce(reduction) => {
            let (own, reads) = (reduction.domain.vars(), &reduction.domain.reads);
            free.retain(|var| !own.contains(var) && reads.iter().all(|read| read.var != *var));
        }
        _ => {}
    }
    expr.children().into_iter().for_each(|child| remove_bound(child, free));
}

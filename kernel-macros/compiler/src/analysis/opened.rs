//! A statement in the form that its accesses are listed from, however deep its rules go.

use super::loaded;
use kernel_ir::{
    Aff, ArrayId, Expr, ExprKind, INLINED_SIZE, Literal, RuleKey, Work, too_many_uses,
};
use std::collections::HashSet;

/// An expression up to this size is simply written out.
const SMALL: usize = 1000;

/// The work without rules, and with every access to a `wanted` array that it may make. Values are
/// lost: a large expression keeps no rule that reads nothing wanted, and no repeat of a use.
pub fn opened(work: &Work, wanted: &dyn Fn(ArrayId) -> bool) -> Work {
    let mut copy = work.clone();
    for expr in copy.exprs_mut() {
        match expr.inlined_size() <= SMALL {
            true => expr.inline_rules(),
            false => Opener { wanted, size: 0 }.open(expr, &mut HashSet::new()),
        }
    }
    copy
}

struct Opener<'a> {
    wanted: &'a dyn Fn(ArrayId) -> bool,
    size: usize,
}

impl Opener<'_> {
    /// `seen` holds the uses already opened under the same conditions.
    fn open(&mut self, expr: &mut Expr, seen: &mut HashSet<(RuleKey, Vec<Aff>)>) {
        self.size += 1;
        if self.size > INLINED_SIZE {
            too_many_uses();
        }
        if let ExprKind::Rule(used) = &expr.kind {
            if !seen.insert((used.key(), used.args.clone())) || !self.reads_wanted(&used.body) {
                expr.kind = ExprKind::Literal(Literal::Int(0));
                return;
            }
            expr.open_rule();
        }
        let has_conditions = matches!(expr.kind, ExprKind::If(_) | ExprKind::Reduce(_));
        for child in expr.children_mut() {
            match has_conditions {
                true => self.open(child, &mut HashSet::new()),
                false => self.open(child, seen),
            }
        }
    }

    fn reads_wanted(&self, body: &Expr) -> bool {
        loaded([body]).into_iter().any(|id| (self.wanted)(id))
    }
}

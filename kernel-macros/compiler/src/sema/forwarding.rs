//! Computing a simple `let` again in a reader with more indices, so that `let alpha = a * b;` does
//! not make a parallel statement wait for a sequential one.

use super::context::{Context, size};
use super::ranges::IndexScope;
use super::rules::Shortcut;
use kernel_ir::{Access, Assignment, Expr, ExprKind, Var};

/// A value with more operations is always stored.
const LARGEST_FORMULA: usize = 256;

impl Context<'_> {
    /// Records the value of a `let` that is never assigned again, if computing it twice is the same.
    pub fn note_formula(&mut self, assignment: &Assignment) {
        let implicit = self.body.temporaries[&assignment.target.array].implicit();
        if size(&assignment.value) > LARGEST_FORMULA
            || assignment.target.subscripts.len() > implicit
        {
            return;
        }
        let (mut formula, mut pure) = (assignment.value.clone(), true);
        formula.walk_mut(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind
                && let Some(inner) = self.formula_at(access)
            {
                *expr = inner;
            }
            pure &= match &expr.kind {
                ExprKind::Load(access) => self.program.array(access.array).is_read_only(),
                kind => !matches!(kind, ExprKind::Reduce(_)),
            };
        });
        if pure && !formula.may_fault() && size(&formula) <= LARGEST_FORMULA {
            self.body
                .temporaries
                .entry(assignment.target.array)
                .and_modify(|temporary| temporary.formula = Some(formula));
        }
    }

    fn formula_at(&self, access: &Access) -> Option<Expr> {
        let temporary = self.body.temporaries.get(&access.array)?;
        let mut formula = temporary.formula.clone()?;
        let indices: Vec<Var> = temporary.fixed.iter().chain(&temporary.own).copied().collect();
        formula.bind(&indices, &access.point()?);
        Some(formula)
    }

    /// Replaces a load by the temporary's formula where the reader has more indices than it.
    pub fn forward(&mut self, load: &mut Expr, scope: &IndexScope) {
        let ExprKind::Load(access) = &load.kind else { return };
        // Inside a reduction, a value that changes with the statement's indices is worth keeping.
        let indices =
            if access.subscripts.is_empty() { scope.loops.len() } else { scope.indices.len() };
        let Some(formula) = self.formula_at(access) else { return };
        let wish =
            if indices > access.subscripts.len() { Shortcut::Forwarded } else { Shortcut::None };
        if self.agree_on(wish) == Shortcut::Forwarded {
            self.body
                .temporaries
                .entry(access.array)
                .and_modify(|temporary| temporary.forwarded = true);
            self.spend(size(&formula));
            *load = formula;
        }
    }

    /// Removes the temporaries that forwarding left without readers.
    pub fn drop_forwarded(&mut self) {
        if self.messages.failed
            || !self.body.temporaries.values().any(|temporary| temporary.forwarded)
        {
            return;
        }
        let mut kept = vec![true; self.program.arrays.len()];
        for (id, temporary) in &self.body.temporaries {
            kept[id.0] = temporary.formula.is_none();
        }
        let mut statements = std::mem::take(&mut self.program.statements);
        statements.reverse();
        statements.retain_mut(|statement| {
            let barrier = statement.is_gbarrier();
            statement.work.assignments.retain(|assignment| kept[assignment.target.array.0]);
            let live = barrier || !statement.work.assignments.is_empty();
            for expr in statement.work.exprs().into_iter().filter(|_| live) {
                expr.walk(&mut |expr| {
                    if let ExprKind::Load(access) = &expr.kind {
                        kept[access.array.0] = true;
                    }
                });
            }
            live
        });
        statements.reverse();

        self.program.statements = statements;
        self.program.retain_arrays(&kept);
    }
}

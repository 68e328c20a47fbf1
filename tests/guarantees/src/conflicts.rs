//! Confirms by brute force that the example in a refusal is real.

use crate::data::Data;
use crate::machine;
use kernel_compiler::tree::{Space, Tree};
use kernel_compiler::verify::{Conflict, Iteration};
use kernel_ir::{Access, Aff, Cond, Expr, ExprKind, Loop, Program, Var};
use std::collections::BTreeMap;

/// An example can have huge sizes where the indices start far from zero.
pub fn can_be_enumerated(conflict: &Conflict) -> bool {
    conflict.sizes.iter().all(|(_, size)| *size <= 300)
}

/// Why the conflict is not real, if it is not.
pub fn refute(program: &Program, tree: &Tree, conflict: &Conflict) -> Option<&'static str> {
    let sizes = conflict.sizes.iter().map(|(_, value)| *value).collect();
    let Some(data) = Data::with_sizes(program, sizes, 0) else {
        return Some("its sizes break an assumption");
    };
    let [first, second] = &conflict.iterations;
    if !first.writes && !second.writes {
        return Some("neither access writes");
    }
    if !conflict.iterations.iter().all(|iteration| reaches(program, conflict, iteration)) {
        return Some("an iteration does not reach the element");
    }
    if !is_in_order(program, first, second) {
        return Some("the iterations are not in the program's order");
    }
    // With buffers in play, an access need not happen when its statement runs.
    if tree.buffers.is_empty() && !tree.storage.contains_key(&conflict.array) {
        let ran = machine::run(program, tree, &data).instances;
        let when = |each: &Iteration| ran.get(&(each.statement, each.indices.clone()));
        match when(first).zip(when(second)) {
            Some((a, b)) if a.happens_before(b, Space::Global) => {
                return Some("the tree orders them");
            }
            None if !conflict.depends_on_data => return Some("the tree does not run them"),
            _ => {}
        }
    }
    None
}

fn is_in_order(program: &Program, first: &Iteration, second: &Iteration) -> bool {
    let (a, b) = (&program.statements[first.statement], &program.statements[second.statement]);
    let shared =
        if first.statement == second.statement { first.indices.len() } else { a.shared_depth(b) };
    let key = |each: &Iteration| {
        let signed = |(index, each): (&i64, &Loop)| if each.descending { -index } else { *index };
        let indices: Vec<i64> =
            each.indices[..shared].iter().zip(&a.domain.loops).map(signed).collect();
        (indices, each.statement, each.writes)
    };
    key(first) <= key(second)
}

fn reaches(program: &Program, conflict: &Conflict, iteration: &Iteration) -> bool {
    let statement = &program.statements[iteration.statement];
    let indices = statement.domain.vars().into_iter().zip(iteration.indices.iter().copied());
    let mut search =
        Search { conflict, known: conflict.sizes.iter().copied().chain(indices).collect() };
    search.may_hold(&statement.domain.cond)
        && match iteration.writes {
            true => statement.work.assignments.iter().any(|each| search.hits(&each.target)),
            false => {
                let bounds = statement.domain.reads.iter().map(|read| &read.value);
                statement.work.exprs().into_iter().chain(bounds).any(|expr| {
                    let mut expr = expr.clone();
                    expr.inline_rules();
                    search.loads(&expr)
                })
            }
        }
}

/// Looks for an access to the conflict's element. What data decides may go either way.
struct Search<'a> {
    conflict: &'a Conflict,
    known: BTreeMap<Var, i64>,
}

impl Search<'_> {
    /// Wider than any range in the example.
    fn reach(&self) -> i64 {
        40 + self.conflict.sizes.iter().map(|(_, size)| *size).max().unwrap_or(0)
    }

    fn aff(&self, aff: &Aff) -> Option<i64> {
        let known = !aff.any_var(|var| !self.known.contains_key(&var));
        known.then(|| aff.eval(&|var| self.known[&var]))?
    }

    fn may_hold(&self, cond: &Cond) -> bool {
        match cond {
            Cond::NonNegative(aff) => self.aff(aff).is_none_or(|value| value >= 0),
            Cond::Zero(aff) => self.aff(aff).is_none_or(|value| value == 0),
            Cond::And(parts) => parts.iter().all(|part| self.may_hold(part)),
            Cond::Or(parts) => parts.iter().any(|part| self.may_hold(part)),
        }
    }

    fn hits(&self, access: &Access) -> bool {
        access.array == self.conflict.array
            && access.subscripts.iter().zip(&self.conflict.element).all(|(subscript, at)| {
                subscript.known().and_then(|aff| self.aff(aff)).is_none_or(|value| value == *at)
            })
    }

    fn loads(&mut self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Load(access) if self.hits(access) => true,
            ExprKind::If(parts) if let ExprKind::Holds(cond) = &parts[0].kind => {
                (self.may_hold(cond) && self.loads(&parts[1]))
                    || (self.may_hold(&!cond.clone()) && self.loads(&parts[2]))
            }
            ExprKind::Reduce(each) => {
                each.domain.reads.iter().any(|read| self.loads(&read.value))
                    || self.terms(&each.domain.vars(), &each.domain.cond, &each.body)
            }
            _ => expr.children().into_iter().any(|child| self.loads(child)),
        }
    }

    fn terms(&mut self, vars: &[Var], cond: &Cond, body: &Expr) -> bool {
        if !self.may_hold(cond) {
            return false;
        }
        let Some((var, inner)) = vars.split_first() else { return self.loads(body) };
        // An index may start far from zero.
        let limit = |part: &Cond| match part {
            Cond::NonNegative(aff) if aff.coefficient(*var) == 1 && aff.terms().len() == 1 => {
                Some(-aff.constant)
            }
            _ => None,
        };
        let start = cond.conjuncts().iter().find_map(limit).unwrap_or(0);
        let found = (start - self.reach()..start + self.reach()).any(|value| {
            self.known.insert(*var, value);
            self.terms(inner, cond, body)
        });
        self.known.remove(var);
        found
    }
}

//! A bound that the kernel writes has, where it is read, the value that it has at each leaf below.
//!
//! Its load is listed among each such leaf's accesses, and so is checked like any other.

use super::explain::Refusal;
use super::nests::LeafNest;
use super::{Checker, Outcome};
use crate::analysis::bound_sites;
use crate::diagnostics::Diagnostic;
use kernel_ir::{Access, Aff, ArrayId, ExprKind, Program, Statement};

/// Each element that a bound reads from these has had its last store by then.
pub fn settled(program: &Program) -> Vec<ArrayId> {
    let mut settled = Vec::from_iter(program.array_ids());
    for (at, reader) in program.statements.iter().enumerate() {
        for load in bounds_of(reader) {
            let is_done = |(before, writer): (usize, &Statement)| {
                let mut targets = writer.work.assignments.iter().map(|each| &each.target);
                targets.all(|target| {
                    let is_own_axis = |depth: usize| {
                        [(target, writer), (load, reader)].iter().all(|(access, statement)| {
                            let index = Aff::from(statement.domain.loops[depth].var);
                            access.subscripts.get(depth).and_then(|at| at.known()) == Some(&index)
                        })
                    };
                    target.array != load.array
                        || before < at && (0..writer.shared_depth(reader)).all(is_own_axis)
                })
            };
            if !program.array(load.array).is_read_only()
                && !program.statements.iter().enumerate().all(is_done)
            {
                settled.retain(|id| *id != load.array);
            }
        }
    }
    settled
}

/// The loads in the bounds of a statement and of its reductions.
fn bounds_of(statement: &Statement) -> Vec<&Access> {
    let (mut reads, mut loads) = (Vec::from_iter(&statement.domain.reads), Vec::new());
    for expr in statement.work.exprs() {
        expr.walk(&mut |expr| {
            if let ExprKind::Reduce(reduction) = &expr.kind {
                reads.extend(&reduction.domain.reads);
            }
        });
    }
    for read in reads {
        read.value.walk(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind {
                loads.push(access);
            }
        });
    }
    loads
}

impl<'a> Checker<'a> {
    pub(super) fn computed_bounds(&self, nest: &LeafNest<'a>) -> Outcome {
        for (conds, read) in &nest.path.reads {
            let loads = bound_sites([*read]);
            let accesses = loads.iter().flat_map(|load| self.accesses(load.access.array));
            for store in accesses.filter(|each| each.site.writes && each.nest.shares_launch(nest)) {
                // No barrier stands inside `Items`, so none lies between the bound and the leaf.
                let is_above = *conds > nest.items.cond
                    && !store.nest.reads().any(|other| std::ptr::eq(other, *read));
                if !is_above {
                    let blame = nest.map.fields.iter().filter_map(|field| field.blame).next();
                    let message =
                        "work items cannot share a loop whose bound their launch computes";
                    let diagnostic = Diagnostic::error(blame.unwrap_or(read.value.span), message)
                        .note(read.value.span, "the bound is read here")
                        .help("spread only the loops round it, or compute the bound in an earlier launch");
                    return Err(Refusal { diagnostic, conflict: None }.into());
                }
            }
        }
        Ok(())
    }
}

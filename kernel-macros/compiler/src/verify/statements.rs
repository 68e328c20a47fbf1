//! Every instance of every statement runs exactly once, and does what the program says.

use super::accesses::{At, as_declared};
use super::equality::{Bindings, Comparison};
use super::explain::bug;
use super::form::require;
use super::nests::LeafNest;
use super::{Checker, Outcome};
use crate::solver::clash;
use kernel_ir::{Aff, Cond, Statement};

impl<'a> Checker<'a> {
    pub(super) fn statements(&self) -> Vec<Outcome> {
        let mut leaves = vec![Vec::new(); self.program.statements.len()];
        for nest in self.nests {
            if let Some((id, indices)) = nest.statement() {
                leaves[id].push((nest, indices));
            }
        }
        let check = |(statement, leaves): (&'a Statement, Vec<_>)| match leaves[..] {
            [] if statement.is_gbarrier() || self.solver.is_empty(&statement.domain.set()) => {
                Ok(())
            }
            [] => Err(bug(statement.span, "this statement never runs")),
            [(nest, indices)] => self.statement(statement, nest, indices),
            _ => Err(bug(statement.span, "this statement has several leaves")),
        };
        self.program.statements.iter().zip(leaves).map(check).collect()
    }

    fn statement(&self, statement: &'a Statement, nest: &LeafNest<'a>, indices: &[Aff]) -> Outcome {
        let (domain, span) = (&statement.domain, statement.span);
        let vars = domain.vars();
        let mut comparison = Comparison::at(self, nest);
        let bindings = comparison.bind_reads(&domain.reads, Bindings::of(&vars, indices.to_vec()));

        let (given, meant) = (&nest.leaf.work, &statement.work);
        let same = given.manner == meant.manner
            && given.guards.len() == meant.guards.len()
            && given.assignments.len() == meant.assignments.len()
            && given
                .guards
                .iter()
                .zip(&meant.guards)
                .all(|(a, b)| comparison.exprs(a, b, &bindings))
            && given.assignments.iter().zip(&meant.assignments).all(|(a, b)| {
                a.atomic == b.atomic
                    && comparison.targets(&a.target, &b.target, &bindings)
                    && comparison.exprs(&a.value, &b.value, &bindings)
            });
        require(same, span, "this statement computes something else")?;
        let Some(first) = given.assignments.first() else { return Ok(()) };

        let set = domain.set();
        let inside = self.solver.implies(&nest.set, &bindings.cond(&set));
        require(inside, span, "this statement runs outside its domain")?;

        let point: Vec<Aff> = vars.into_iter().map(Aff::from).collect();
        let offer = Cond::all_equal(&self.variables.affs(indices, 1), &point)
            & self.variables.cond(&nest.set, 1);
        let reads: Vec<_> = nest.reads().collect();
        let reached = self.offered(offer, &reads, &as_declared(&domain.reads));
        require(
            self.solver.implies(&set, &reached),
            span,
            "this statement misses some iterations",
        )?;

        let store = self.stores_of(nest, first.target.array).next();
        let twice = store.is_some_and(|store| {
            let (a, b) = (store.at(0), store.at(1));
            self.runs_twice(a, b, Cond::all_equal(indices, &b.affs(indices)))
        });
        require(!twice, span, "this statement repeats some iterations")
    }

    /// Whether two different instances of one leaf meet `given`, which is symmetric in them.
    pub(super) fn runs_twice(&self, a: At, b: At, given: Cond) -> bool {
        let nest = a.access.nest;
        let ways = nest.vars().map(|var| Cond::less(a.var(var), b.var(var)));
        let differ = Cond::any(ways.filter(|way| !clash(way, &given)));
        if differ.is_false() {
            return false;
        }
        let both = [a.copy, b.copy].map(|copy| self.variables.cond(&nest.set, copy));
        !self.solver.is_empty(&(given & Cond::all(both) & self.reads_agree(a, b) & differ))
    }
}

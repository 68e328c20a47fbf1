//! Checks a loop tree against its program, for all sizes, trusting nothing in the tree.
//!
//! [`refusals`] lists the checks in order. Each may rely on those before it.

mod accesses;
mod blame;
mod bounds;
mod computed_bounds;
mod copies;
mod dependences;
mod equality;
mod exits;
mod explain;
mod form;
mod matrices;
mod nests;
mod order;
mod pipelines;
mod repeats;
mod statements;
mod storage;
mod subgroups;
mod updates;
mod values;
mod variables;

pub use explain::{Conflict, Iteration, Refusal};

use crate::diagnostics::{Diagnostic, Severity};
use crate::solver::Solver;
use crate::tree::{Holds, Space, Tree};
use accesses::LeafAccess;
use kernel_ir::{ArrayId, Program};
use nests::LeafNest;
use variables::Variables;

/// A tree that computes what its program means. Only [`verify`] makes one.
#[derive(Clone, Debug)]
pub struct Verified(Tree);

impl Verified {
    pub fn tree(&self) -> &Tree {
        &self.0
    }
}

/// A tree that [`verify`] hands back, with its reasons.
#[derive(Debug)]
pub struct Rejected {
    pub tree: Box<Tree>,
    pub errors: Vec<Diagnostic>,
}

pub fn verify(program: &Program, tree: Tree, solver: &Solver) -> Result<Verified, Rejected> {
    let errors = Vec::from_iter(refusals(program, &tree, solver).into_iter().map(|r| r.diagnostic));
    if errors.is_empty() { Ok(Verified(tree)) } else { Err(Rejected { tree: tree.into(), errors }) }
}

/// Why the tree cannot be trusted, with at most one reason for each directive.
pub fn refusals(program: &Program, tree: &Tree, solver: &Solver) -> Vec<Refusal> {
    let nests = match form::check(program, tree).and_then(|()| nests::list(program, tree)) {
        Ok(nests) => nests,
        Err(refusal) => return vec![*refusal],
    };
    let variables = Variables::new(program, tree);
    let accesses = match accesses::list(tree, &nests, &variables) {
        Ok(accesses) => accesses,
        Err(refusal) => return vec![*refusal],
    };
    let checker = Checker {
        program,
        tree,
        solver,
        variables: &variables,
        nests: &nests,
        accesses: &accesses,
        settled: computed_bounds::settled(program),
    };

    let mut outcomes = checker.statements();
    outcomes.extend(checker.bounds());
    outcomes
        .extend(nests.iter().flat_map(|nest| [checker.exit(nest), checker.computed_bounds(nest)]));
    outcomes.extend(checker.arrays().map(|array| checker.storage(array)));
    outcomes.extend(checker.arrays().map(|array| checker.subgroups(array)));
    outcomes.extend(nests.iter().flat_map(|nest| [checker.matrix(nest), checker.pipelines(nest)]));
    if outcomes.iter().all(Result::is_ok) {
        outcomes.extend(checker.arrays().map(|array| checker.contents(array)));
    }
    if outcomes.iter().all(Result::is_ok) {
        outcomes.extend(checker.arrays().map(|array| checker.reuse(array)));
        outcomes.extend(checker.shared_slots());
    }
    distinct(outcomes.into_iter().filter_map(Result::err).map(|refusal| *refusal).collect())
}

/// A script that is wrong can lead the scheduler astray, so its errors hide the compiler's own.
fn distinct(all: Vec<Refusal>) -> Vec<Refusal> {
    let by_user = |refusal: &Refusal| refusal.diagnostic.severity == Severity::Error;
    let any_by_user = all.iter().any(by_user);
    let mut kept: Vec<Refusal> = Vec::new();
    for refusal in all.into_iter().filter(|refusal| by_user(refusal) == any_by_user) {
        if kept.iter().all(|other| other.diagnostic.span != refusal.diagnostic.span) {
            kept.push(refusal);
        }
    }
    kept
}

type Outcome<T = ()> = Result<T, Box<Refusal>>;

struct Checker<'a> {
    program: &'a Program,
    tree: &'a Tree,
    solver: &'a Solver,
    variables: &'a Variables,
    nests: &'a [LeafNest<'a>],
    /// Every access in the tree, by array.
    accesses: &'a [Vec<LeafAccess<'a>>],
    /// The arrays in which any two bounds that read one element find one value.
    settled: Vec<ArrayId>,
}

impl<'a> Checker<'a> {
    fn arrays(&self) -> impl Iterator<Item = ArrayId> + use<> {
        (0..self.tree.arrays.len()).map(ArrayId)
    }

    fn accesses(&self, array: ArrayId) -> &'a [LeafAccess<'a>] {
        &self.accesses[array.0]
    }

    fn holds(&self, array: ArrayId) -> Option<&'a Holds> {
        self.tree.buffers.get(&array).map(|buffer| &buffer.holds)
    }

    fn space(&self, array: ArrayId) -> Space {
        self.tree.storage.get(&array).map_or(Space::Global, |storage| storage.space)
    }

    /// Every load of the array gives the value that the program means.
    fn contents(&self, array: ArrayId) -> Outcome {
        match self.holds(array) {
            Some(Holds::Value { params, value }) => self.value_buffer(array, params, value),
            Some(Holds::Copy(_)) => self.working_copy(array),
            Some(Holds::Updates(_, op)) => self.gathered_updates(array, *op),
            None => self.dependences(array),
        }
    }
}

//! The terms of one leaf.

use super::terms::{Term, Terms};
use crate::tree::{Leaf, Role, Space, Tree};
use kernel_ir::{ArrayId, Assignment, ExprKind, Op, Var};

/// A leaf's terms.
pub struct Instance<'a> {
    pub leaf: &'a Leaf,
    pub guards: Vec<Term<'a>>,
    pub stores: Vec<Store<'a>>,
}

pub struct Store<'a> {
    pub assignment: &'a Assignment,
    pub value: Term<'a>,
    pub subscripts: Vec<Term<'a>>,
}

impl<'a> Instance<'a> {
    pub fn new(leaf: &'a Leaf) -> Instance<'a> {
        let mut terms = Terms::default();
        let guards = leaf.work.guards.iter().map(|guard| terms.term(guard)).collect();
        let store = |assignment: &'a Assignment| Store {
            assignment,
            value: terms.term(&assignment.value),
            subscripts: terms.subscripts(&assignment.target),
        };
        Instance { leaf, guards, stores: leaf.work.assignments.iter().map(store).collect() }
    }

    fn roots(&self) -> impl Iterator<Item = &Term<'a>> {
        let stored =
            self.stores.iter().flat_map(|store| store.subscripts.iter().chain([&store.value]));
        self.guards.iter().chain(stored)
    }

    pub fn mark(&self, var: Var) {
        for term in self.roots() {
            term.mark(var);
        }
    }

    /// Whether running it a second time changes nothing.
    pub fn is_repeatable(&self, tree: &Tree) -> bool {
        let slot = |array| {
            let shared = tree.storage.get(&array).filter(|storage| storage.space != Space::Private);
            shared.map(|storage| (storage.space, storage.slot))
        };
        let is_stored = |read: ArrayId| {
            let mut targets = self.stores.iter().map(|store| store.assignment.target.array);
            targets
                .any(|target| target == read || slot(read).is_some() && slot(target) == slot(read))
        };
        let mut terms: Vec<&Term> = self.roots().collect();
        while let Some(term) = terms.pop() {
            match &term.expr.kind {
                ExprKind::Op(Op::Foreign(_), _) => return false,
                ExprKind::Load(access) if is_stored(access.array) => return false,
                _ => terms.extend(&term.children),
            }
        }
        !matches!(self.leaf.role, Role::Accumulate { .. })
            && self.stores.iter().all(|store| store.assignment.atomic.is_none())
    }
}

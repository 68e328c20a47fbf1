//! Where private storage is declared: as far in as it can be, so that it is short-lived.

use super::Lowering;
use crate::code::{Stmt, SymbolKind};
use crate::tree::{Launch, Node, Space, Tree};
use kernel_ir::{ArrayId, ExprKind};
use std::collections::BTreeMap;

/// The arrays to declare just before each node.
#[derive(Default)]
pub struct Privates(BTreeMap<*const Node, Vec<ArrayId>>);

struct Search<'a> {
    tree: &'a Tree,
    /// The nodes round this point, outermost first.
    path: Vec<&'a Node>,
    /// The path to each array's first access, down to the body that holds all its accesses.
    homes: BTreeMap<ArrayId, Vec<&'a Node>>,
}

impl Privates {
    pub fn place(tree: &Tree, launch: &Launch, repeats: usize) -> Privates {
        let mut search = Search { tree, path: Vec::new(), homes: BTreeMap::new() };
        search.visit(&launch.body);
        let mut privates = Privates::default();
        for (array, path) in search.homes {
            let depth = tree.storage[&array].depth.saturating_sub(repeats);
            let too_deep = path.iter().filter(|node| matches!(node, Node::Loop(..))).nth(depth);
            let node: &Node = too_deep.unwrap_or(&path[path.len() - 1]);
            privates.0.entry(node).or_default().push(array);
        }
        privates
    }
}

impl<'a> Search<'a> {
    fn visit(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            self.path.push(node);
            if let Node::Leaf(leaf) = node {
                leaf.work.assignments.iter().for_each(|each| self.access(each.target.array));
                for expr in leaf.work.exprs() {
                    expr.walk(&mut |expr| {
                        if let ExprKind::Load(access) = &expr.kind {
                            self.access(access.array);
                        }
                    });
                }
            }
            self.visit(node.children());
            self.path.pop();
        }
    }

    fn access(&mut self, array: ArrayId) {
        if self.tree.storage.get(&array).is_some_and(|storage| storage.space == Space::Private) {
            let home = self.homes.entry(array).or_insert_with(|| self.path.clone());
            let shared = home.iter().zip(&self.path).take_while(|(a, b)| std::ptr::eq(**a, **b));
            home.truncate(shared.count() + 1);
        }
    }
}

impl Lowering<'_> {
    pub(super) fn declare_privates(&mut self, before: &Node) {
        let Some(arrays) = self.frame.privates.0.get(&std::ptr::from_ref(before)) else { return };
        for array in arrays.clone() {
            let (declared, len) = (&self.tree.arrays[array.0], self.constant_len(array));
            let kind = if len == 1 { SymbolKind::Variable } else { SymbolKind::Private(len) };
            let id = self.module.add(&declared.name, declared.ty, kind);
            self.out.push(Stmt::Declare(id, None));
            self.frame.arrays.insert(array, id);
            // Each declaration counts, since a compiler need not let them share memory.
            let bytes = len.saturating_mul(declared.ty.bytes());
            self.frame.private_bytes = self.frame.private_bytes.saturating_add(bytes);
        }
    }
}

//! Where private storage is declared: as far in as it can be, so that it is short-lived.

use crate::analysis::bound_sites;
use crate::tree::{Launch, Node, Tree};
use kernel_ir::{ArrayId, ExprKind, Manner};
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

    pub fn before(&self, node: &Node) -> Vec<ArrayId> {
        self.0.get(&std::ptr::from_ref(node)).cloned().unwrap_or_default()
    }
}

impl<'a> Search<'a> {
    fn visit(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            self.path.push(node);
            if let Node::Leaf(leaf) = node {
                // What an exit stores is never read.
                let stores =
                    leaf.work.assignments.iter().filter(|_| leaf.work.manner != Manner::Exit);
                stores.for_each(|each| self.access(each.target.array));
                for expr in leaf.work.exprs() {
                    expr.walk(&mut |expr| {
                        if let ExprKind::Load(access) = &expr.kind {
                            self.access(access.array);
                        }
                    });
                }
            }
            if let Node::Read(read, _) = node {
                bound_sites([read]).iter().for_each(|site| self.access(site.access.array));
            }
            if let Node::Exchange(array) = node {
                self.access(*array);
            }
            self.visit(node.children());
            self.path.pop();
        }
    }

    fn access(&mut self, array: ArrayId) {
        if self.tree.storage.get(&array).is_some_and(|storage| storage.is_in_items()) {
            let home = self.homes.entry(array).or_insert_with(|| self.path.clone());
            let shared = home.iter().zip(&self.path).take_while(|(a, b)| std::ptr::eq(**a, **b));
            home.truncate(shared.count() + 1);
        }
    }
}

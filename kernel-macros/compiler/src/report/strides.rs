//! How far each access to device memory moves from one work item to the next.

use super::polynomial::Polynomial;
use crate::diagnostics::Diagnostic;
use crate::tree::{ItemMap, Node, Space, Step, Tree};
use kernel_ir::{Access, Aff, ArrayKind, Count, ExprKind, LayoutStep, Placement, Subscript, Var};
use std::cell::Cell;
use std::collections::BTreeSet;

/// Accesses this far apart never share a memory transaction.
const TRANSACTION_BYTES: f64 = kernel_ir::Machine::PORTABLE_GPU.cache_line_bytes as f64;

/// About this many neighbouring work items have their accesses combined.
const NEIGHBOURS: i64 = kernel_ir::Machine::PORTABLE_GPU.subgroup_items / 2;

pub struct Strided<'t> {
    pub access: &'t Access,
    pub writes: bool,
    /// For each index that varies among neighbouring work items, fastest first, the stride in
    /// elements. With no work-item index, the innermost loop's. `None` if only the launch knows.
    pub strides: Vec<(Var, Option<Polynomial>)>,
    items: Option<&'t ItemMap>,
}

pub fn strides(tree: &Tree) -> Vec<Strided<'_>> {
    let mut found = Vec::new();
    let mut steps: Vec<&Step> = tree.steps.iter().rev().collect();
    while let Some(step) = steps.pop() {
        match step {
            Step::Repeat(_, body) => steps.extend(body.iter().rev()),
            Step::Launch(launch) => collect(tree, &launch.body, None, None, &mut found),
        }
    }
    found
}

/// A warning for each array that neighbouring work items access far apart.
pub fn uncoalesced(tree: &Tree) -> Vec<Diagnostic> {
    let mut warned = BTreeSet::new();
    let warning = |site: Strided| {
        let array = &tree.arrays[site.access.array.0];
        let bytes =
            |stride: &Polynomial| stride.as_constant().map(|s| s.abs() * array.ty.bytes() as f64);
        let mut far = None;
        for (var, stride) in &site.strides {
            match bytes(stride.as_ref()?) {
                Some(0.0) => {}
                Some(near) if near < TRANSACTION_BYTES.max(array.ty.bytes() as f64 + 1.0) => {
                    return None;
                }
                _ => far = far.or(Some((*var, stride.as_ref()?))),
            }
        }
        let (var, stride) = far.filter(|far| far.0 == site.strides[0].0)?;
        let blame = site.items?.fields.first()?.blame.unwrap_or(site.access.span);
        let message = format!(
            "the {} of `{}` are not coalesced: neighbouring work items differ in `{}`, which puts \
             them {} elements apart",
            if site.writes { "stores" } else { "loads" },
            array.name,
            tree.vars.name(var),
            stride.show(&tree.vars),
        );
        let help = format!(
            "give `l.0` to the index that runs along the memory of `{}`, or stage the array \
             through local memory",
            array.name
        );
        let matters = !matches!(array.kind, ArrayKind::Constant | ArrayKind::Table)
            && !array.is_interleaved()
            && warned.insert(site.access.array);
        matters.then(|| Diagnostic::warning(blame, message).help(help))
    };
    strides(tree).into_iter().filter_map(warning).collect()
}

fn collect<'t>(
    tree: &'t Tree,
    nodes: &'t [Node],
    items: Option<&'t ItemMap>,
    innermost: Option<Var>,
    found: &mut Vec<Strided<'t>>,
) {
    for node in nodes {
        match node {
            Node::Loop(each, body) => collect(tree, body, items, Some(each.var), found),
            Node::Items(map, body) => {
                collect(tree, body, Some(map).filter(|m| !m.fields.is_empty()), innermost, found)
            }
            Node::Leaf(leaf) => {
                let mut accesses = Vec::new();
                for expr in leaf.work.exprs() {
                    expr.walk(&mut |expr| {
                        if let ExprKind::Load(access) = &expr.kind {
                            accesses.push((access, false));
                        }
                    });
                }
                accesses.extend(leaf.work.assignments.iter().map(|each| (&each.target, true)));
                let along = items.map_or(Vec::from_iter(innermost), neighbours);
                for (access, writes) in accesses {
                    let space = tree.storage.get(&access.array).map_or(Space::Global, |s| s.space);
                    if space == Space::Global && !tree.by_value.contains(&access.array) {
                        let strides =
                            along.iter().map(|v| (*v, stride(tree, access, *v))).collect();
                        found.push(Strided { access, writes, strides, items });
                    }
                }
            }
            _ => collect(tree, node.children(), items, innermost, found),
        }
    }
}

fn neighbours(map: &ItemMap) -> Vec<Var> {
    let mut vars = Vec::new();
    for field in &map.fields {
        let mut step = field.stride;
        for (at, (var, radix)) in field.digits.iter().enumerate().rev() {
            let varies = if at == 0 { field.size.as_constant() != Some(1) } else { *radix > 1 };
            if step < NEIGHBOURS && varies {
                vars.push(*var);
            }
            step = step.saturating_mul(*radix);
        }
    }
    vars
}

fn stride(tree: &Tree, access: &Access, var: Var) -> Option<Polynomial> {
    let array = &tree.arrays[access.array.0];
    let (shape, subscripts) = match tree.storage.get(&access.array) {
        Some(storage) => (&storage.shape, &access.cell),
        None => (&array.shape, &access.subscripts),
    };
    let shape: Vec<Count> = shape.iter().cloned().map(Count::from).collect();
    let mut total = Polynomial::default();
    for axis in Placement::new(&shape, array.ty.bytes(), &array.layout)?.axes {
        let position = axis.position(&known(subscripts.get(axis.logical)?, var)?);
        let at = |value| position.eval(&|other| if other == var { value } else { 0 });
        let step = at(1)? as f64 - at(0)? as f64;
        match &array.layout[..] {
            _ if step == 0.0 => {}
            [LayoutStep::AnyStrides] => return None,
            [LayoutStep::Strides(given)] => total.add(&Polynomial::of(&given[axis.logical]), step),
            _ => total.add(&Polynomial::of_count(&axis.stride), step),
        }
    }
    Some(total)
}

/// A subscript that depends on data but not on `var` is as good as a constant.
fn known(subscript: &Subscript, var: Var) -> Option<Aff> {
    match (subscript.known(), subscript) {
        (None, Subscript::Checked(expr)) => {
            let moves = Cell::new(false);
            expr.clone().substitute(&|other| {
                moves.set(moves.get() || other == var);
                None
            });
            (!moves.get()).then_some(Aff::ZERO)
        }
        (aff, _) => aff.cloned(),
    }
}

//! Tiles that are padded where they leave their arrays.

use crate::scheduled::{Scheduled, checked, refused};
use kernel_compiler::tree::{Node, Role};
use kernel_ir::Cond;

const PRODUCT: &str = "kernel Product(a: [i32; n, n], b: [i32; n, n]) -> (c: [i32; n, n]);
    domain { [i, j, k]: 0 <= i, j, k < n }; c[i, j] = sum(k, a[i, k] * b[k, j]);";

fn tiled(pad: bool) -> Scheduled {
    let script = format!(
        "split_iname(i, 8, outer_tag = g.1); split_iname(j, 8, outer_tag = g.0); split_iname(k, 4);
        add_prefetch(a, [i_inner, k_inner], pad = {pad});
        add_prefetch(b, [k_inner, j_inner], pad = {pad});
        split_iname(i_inner, 2, outer_tag = l.1, inner_tag = ilp);
        split_iname(j_inner, 2, outer_tag = l.0, inner_tag = ilp);"
    );
    checked(PRODUCT, &script, &[0, 1, 8, 13])
}

/// Whether some addition to the register tile has a guard to itself.
fn guards_an_addition(product: &Scheduled) -> bool {
    0 < product.count(|node| match node {
        Node::Guard(_, inside) => matches!(&inside[..], [Node::Leaf(leaf)]
            if matches!(leaf.role, Role::Accumulate { .. })),
        _ => false,
    })
}

#[test]
fn a_padded_product_has_no_guards_in_its_register_tile() {
    assert!(guards_an_addition(&tiled(false)));
    assert!(!guards_an_addition(&tiled(true)));
}

#[test]
fn a_whole_strip_of_a_ragged_tile_has_a_copy_without_guards() {
    let script = "split_iname(i, 8, outer_tag = g.1); split_iname(i_inner, 2, inner_tag = ilp);
        split_iname(j, 4, outer_tag = g.0, inner_tag = vec); split_iname(k, 4);
        prioritize_loops(k_outer, i_inner_outer, k_inner, i_inner_inner);
        add_prefetch(b, [k_inner, j_inner], pad = true);";
    let product = checked(PRODUCT, script, &[1, 8, 13]);
    let is_strip = |cond: &Cond| {
        let mentions = |name| cond.any_var(|var| product.tree.vars.name(var) == name);
        // However few terms are left.
        mentions("i_inner_outer") && !mentions("k_outer")
    };
    assert_eq!(product.count(|node| matches!(node, Node::Version(cond, _) if is_strip(cond))), 1);
}

#[test]
fn padding_never_reaches_a_result() {
    let least = "kernel Least(a: [i32; n, n]) -> (out: [i32; n]);
        domain { [i, k]: 0 <= i, k < n }; out[i] = reduce_min(k, (a[i, k] & 255) + 1);";
    let script = "split_iname(i, 4, outer_tag = g.0, inner_tag = l.0); split_iname(k, 4);
        add_prefetch(a, [i_inner, k_inner], pad = true);";
    // Each work item holds its own row of the tile.
    assert_eq!(checked(least, script, &[1, 6]).held("a_fetch").1, 4);
}

#[test]
fn a_triangular_temporary_is_padded_where_it_is_not_set() {
    let lower = "kernel Lower(a: [i32; n, n]) -> (out: [i32; n]);
        domain { [i, k]: 0 <= i < n and 0 <= k <= i };
        let t[i, k] = 2 * a[k, i]; gbarrier; out[i] = sum(k, t[i, k]);";
    let script = "split_iname(i, 4, outer_tag = g.0, inner_tag = l.0); split_iname(k, 4);
        add_prefetch(t, [i_inner, k_inner], pad = true);";
    assert_eq!(checked(lower, script, &[1, 6]).held("t_fetch").1, 4 * 4);
}

#[test]
fn a_global_copy_has_no_edge_to_pad() {
    let script = "add_prefetch(a, [i, k], space = global, pad = true);";
    refused(PRODUCT, script, "add_prefetch", &["cannot be padded"]);
}

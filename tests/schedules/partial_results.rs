//! `split_reduction_outward` and `split_reduction_inward`.

use crate::scheduled::{checked, refused};
use kernel_compiler::tree::Space::{Global, Private};

const ROWS: &str = "kernel Rows(a: [i32; n, n]) -> (out: [i32; n]);
    domain { [e, k]: 0 <= e, k < n }; out[e] = sum(k, a[e, k]);";

#[test]
fn named_partial_results_can_have_a_launch_of_their_own() {
    for split in ["split_reduction_outward(k_outer", "split_reduction_inward(k_inner"] {
        let script = format!(
            "split_iname(k, 8); {split}, name = part); precompute(part, space = global);
            tag_inames(part_k_outer: g.0, part_e: g.1, e: g.0);"
        );
        let rows = checked(ROWS, &script, &[0, 5, 19]);
        assert_eq!((rows.launches().len(), rows.storage("part").space), (2, Global));
    }
}

#[test]
fn the_inner_loop_can_go_outside() {
    let script = "tag_inames(e: g.0); split_iname(k, 4);
        split_reduction_outward(k_inner, name = part); precompute(part, [k_inner]);";
    assert_eq!(checked(ROWS, script, &[1, 3, 14]).held("part"), (Private, 4));
}

#[test]
fn other_reductions_and_domains_keep_their_results() {
    let script = "split_iname(k, 4); split_reduction_inward(k_inner);";
    for value in
        ["product(k, a[e, k])", "reduce_min(k, a[e, k])", "argmax(k, a[e, k] % 3).1 as i32"]
    {
        let triangle = format!(
            "kernel Lower(a: [i32; n, n]) -> (out: [i32; n]);
            domain {{ [e, k]: 0 <= e < n and 0 <= k <= e }}; out[e] = {value};"
        );
        assert_eq!(checked(&triangle, script, &[1, 11]).reductions(), 2, "{value}");
    }
}

#[test]
fn the_reduction_needs_a_loop_on_each_side() {
    for loop_name in ["k", "e"] {
        let script = format!("split_reduction_outward({loop_name});");
        refused(ROWS, &script, "split_reduction_outward", &["another besides", "split_iname"]);
    }
}

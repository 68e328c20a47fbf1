//! What lies between two barriers: who needs one, what is fetched together, what is overwritten.

use crate::scheduled::checked;

const CHAIN: &str = "kernel Chain(u: [i32; K, 4, 4]) -> (out: [i32; K, 4, 4]);
    domain { [e, i, j]: 0 <= e < K and 0 <= i, j < 4 };
    first(a, b) := 2 * u[e, a, b];
    turned(a, b) := first(b, a) + 1;
    last(a, b) := 3 * turned(a, b);";

#[test]
fn a_buffer_is_replaced_in_place_only_cell_by_cell() {
    let script = "tag_inames(e: g.0, i: l.1, j: l.0); precompute(last, line = a);
        precompute(turned, line = b); precompute(first, line = b);";
    let chain = checked(&format!("{CHAIN} out[e, i, j] = last(j, i);"), script, &[3]);
    let [first, turned, last] = ["first", "turned", "last"].map(|name| chain.storage(name).slot);
    assert!(first != turned && turned == last);
}

#[test]
fn a_stage_that_reads_its_own_line_waits_for_no_barrier() {
    let script = "tag_inames(e: g.0, i: l.1, j: l.0); precompute(last, line = a);
        precompute(turned, line = a);";
    let kernel = format!("{CHAIN} out[e, i, j] = last(j, i) + turned(j, i);");
    assert_eq!(checked(&kernel, script, &[3]).order(), "turned last | out");
}

#[test]
fn neighbouring_fetches_share_one_test_for_a_full_tile() {
    let kernel = "kernel Product(a: [i32; n, n], b: [i32; n, n]) -> (c: [i32; n, n]);
        domain { [i, j, k]: 0 <= i, j, k < n };
        c[i, j] = sum(k, a[i, k] * b[k, j]);";
    let script = "split_iname(i, 2, outer_tag = g.1, inner_tag = l.1);
        split_iname(j, 3, outer_tag = g.0, inner_tag = l.0); split_iname(k, 6);
        add_prefetch(a, [i_inner, k_inner]); add_prefetch(b, [k_inner, j_inner]);";
    assert_eq!(checked(kernel, script, &[6, 7]).versions(), 1);
}

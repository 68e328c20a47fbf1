//! Reductions over work items, lanes and groups.

use crate::scheduled::{checked, compiled, refused};
use kernel_compiler::tree::Space::{Global, Local, Private};

const DOT: &str = "kernel Dot(a: [i32; n], b: [i32; n]) -> (s: i32);
    domain { [i]: 0 <= i < n }; s = sum(i, a[i] * b[i]);";
const ROWS: &str = "kernel Rows(a: [i32; n, n]) -> (out: [i32; n]);
    domain { [e, i]: 0 <= e, i < n }; out[e] = sum(i, a[e, i]);";
const TWO_LEVELS: &str =
    "split_iname(i, 64, outer_tag = g.0); split_iname(i_inner, 32, inner_tag = l.0);";

#[test]
fn work_items_share_a_sum() {
    let rows =
        checked(ROWS, "tag_inames(e: g.0); split_iname(i, 8, inner_tag = l.0);", &[0, 3, 20]);
    assert_eq!((rows.order().as_str(), rows.held("out_part")), ("out_part | out", (Local, 8)));
}

#[test]
fn a_wide_group_combines_in_rounds() {
    let dot = checked(DOT, "split_iname(i, 256, inner_tag = l.0);", &[0, 100, 700]);
    assert_eq!((dot.items(), dot.barriers()), (256, 3));
    checked(DOT, "split_iname(i, 37, inner_tag = l.0);", &[100]);
    checked(DOT, "split_iname(i, 32, inner_tag = l.auto);", &[100]);
}

#[test]
fn several_rows_share_a_group() {
    let script = "split_iname(e, 4, outer_tag = g.0, inner_tag = l.1);
        split_iname(i, 32, inner_tag = l.0);";
    assert_eq!(checked(ROWS, script, &[5, 37]).held("out_part"), (Local, 128));
}

#[test]
fn a_sum_in_a_sequential_loop_reuses_its_memory() {
    let rows = checked(ROWS, "split_iname(i, 8, inner_tag = l.0);", &[11]);
    assert_eq!((rows.barriers(), rows.held("out_part")), (2, (Local, 8)));
}

#[test]
fn lanes_and_ilp_keep_a_partial_result_each() {
    for (tag, nest) in [("vec", "i_inner:vec"), ("ilp", "i_inner:unr")] {
        let dot = checked(DOT, &format!("split_iname(i, 4, inner_tag = {tag});"), &[0, 3, 14]);
        assert_eq!((dot.held("s_part"), dot.nest("s_part").as_str()), ((Private, 4), nest));
        assert_eq!(dot.barriers(), 0);
    }
    let script = "split_iname(i, 4, inner_tag = vec); split_iname(i_outer, 8, inner_tag = l.0);";
    checked(DOT, script, &[75]);
}

#[test]
fn groups_share_a_sum_through_a_second_launch() {
    let dot = checked(DOT, TWO_LEVELS, &[0, 1, 64, 2500]);
    assert_eq!((dot.launches().len(), dot.storage("s_part").space), (2, Global));
    assert_eq!(
        checked(DOT, "chunk_iname(i, 4, outer_tag = g.0);", &[0, 3, 50]).held("s_part").1,
        4
    );
}

#[test]
fn a_fixed_number_of_groups_strides_over_a_sum() {
    let script = "split_iname(i, 16, inner_tag = l.0); split_iname(i_outer, 4, inner_tag = g.0);";
    let dot = checked(DOT, script, &[0, 20, 300]);
    let parts = dot.storage("s_part");
    assert_eq!((parts.space, parts.shape[0].eval(&|_| 1_000_000)), (Global, Some(4)));
}

#[test]
fn columns_are_summed_across_groups() {
    let script =
        "split_iname(e, 8, outer_tag = g.0, inner_tag = l.0); split_iname(i, 4, outer_tag = g.1);";
    assert_eq!(checked(ROWS, script, &[0, 13]).launches().len(), 2);
}

#[test]
fn every_reduction_can_be_spread() {
    let kernel = "kernel All(a: [i32; n], f: [bool; n])
            -> (p: i32, low: i32, high: i32, some: bool, every: bool);
        domain { [i]: 0 <= i < n };
        p = product(i, a[i] | 1); low = reduce_min(i, a[i]); high = reduce_max(i, a[i]);
        some = any(i, f[i]); every = all(i, f[i]);";
    for (outer, has_more_launches) in [("", false), ("outer_tag = g.0,", true)] {
        let all =
            checked(kernel, &format!("split_iname(i, 8, {outer} inner_tag = l.0);"), &[0, 2, 30]);
        assert_eq!((all.items(), all.launches().len() > 1), (8, has_more_launches));
    }
}

#[test]
fn the_first_extreme_wins_however_it_is_spread() {
    let kernel = "kernel Where(a: [i32; n]) -> (low: i32, at: i64);
        domain { [i]: 0 <= i < n }; (low, at) = argmin(i, a[i]);";
    let mut a = [5; 100];
    [70, 37, 38, 69].into_iter().for_each(|at| a[at] = -2);
    let scripts = ["split_iname(i, 32, inner_tag = l.0);", "split_iname(i, 4, inner_tag = vec);"];
    for script in scripts.into_iter().chain([TWO_LEVELS]) {
        let out = compiled(kernel, script).case.size("n", 100).array("a", &a).run();
        assert_eq!((out.get::<i32>("low"), out.get::<i64>("at")), (vec![-2], vec![37]));
    }
}

#[test]
fn a_shared_sum_is_used_by_every_work_item() {
    let kernel = "kernel Centre(a: [i32; n, 16]) -> (out: [i32; n, 16]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 16 };
        let total = sum(i, a[e, i]); out[e, i] = 16 * a[e, i] - total;";
    let centre = checked(kernel, "tag_inames(e: g.0, i: l.0);", &[3]);
    assert_eq!(centre.order(), "total_part | total | out");
}

#[test]
fn nested_and_triangular_sums_can_be_spread() {
    let kernel = "kernel Nested(a: [i32; 6, 6]) -> (s: i32, t: [i32; 6]);
        domain { [i, j]: 0 <= i < 6 and 0 <= j < i };
        s = sum(i, 3 * sum(j, a[i, j])); t[i] = sum(j, a[j, i]);";
    for (tags, items) in [("j: l.0", 5), ("i: l.1, j: l.0", 25), ("i: g.0, j: l.0", 5)] {
        let nested = checked(kernel, &format!("tag_inames({tags});"), &[]);
        assert!(nested.items() >= items && nested.barriers() > 0, "{tags}");
    }
}

#[test]
fn a_spread_sum_can_read_a_prefetch() {
    let script = "tag_inames(e: g.0); split_iname(i, 16); add_prefetch(a, [i_inner]);
        split_iname(i_inner, 4, outer_tag = l.0);";
    let rows = checked(ROWS, script, &[21]);
    // Each work item fetches just its own terms.
    assert_eq!((rows.held("a_fetch").1, rows.items()), (4, 4));
}

#[test]
fn reductions_that_cannot_be_spread_are_refused() {
    refused(DOT, "tag_inames(i: l.0);", "i: l.0", &["length of `i`", "split_iname"]);
    let script = "split_iname(e, 4, inner_tag = l.0); split_iname(i, 4, inner_tag = l.0);";
    refused(ROWS, script, "split_iname(i", &["both tagged `l.0`"]);
    let guarded = "kernel Guarded(a: [i32; 8, 8], ix: [i32; 8]) -> (out: [i32; 8]);
        domain { [e, i]: 0 <= e, i < 8 };
        out[e] = if ix[e] >= 0 { sum(i, a[ix[e], i]) } else { 0 };";
    refused(guarded, "tag_inames(i: l.0);", "i: l.0", &["out of its condition", "can fault"]);
    let staged = "kernel Staged(a: [i32; 8, 8]) -> (out: [i32; 8]);
        domain { [e, i]: 0 <= e, i < 8 }; f(x) := sum(i, a[x, i]); out[e] = f(e);";
    refused(staged, "precompute(f); tag_inames(i: g.0);", "i: g.0", &["space = global"]);
}

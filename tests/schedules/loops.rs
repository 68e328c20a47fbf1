//! Splitting, joining, tagging and ordering loops.

use crate::scheduled::{checked, compiled, refused};
use kernel_compiler::tree::Space::Private;
use kernel_ir::spec::Target;

pub const DOUBLE: &str = "kernel Double(a: [i32; n]) -> (out: [i32; n]);
    domain { [i]: 0 <= i < n }; out[i] = 2 * a[i] + i;";
const GRID: &str = "kernel Grid(a: [i32; n, 6]) -> (out: [i32; n, 6]);
    domain { [i, j]: 0 <= i < n and 1 <= j < 6 }; out[i, j] = a[i, j] + 10 * i + j;";
const RUNNING: &str = "kernel Running(a: mut [i32; 16]);
    domain { [i]: 1 <= i < 16 }; a[i] += a[i - 1];";
const SKEWED: &str = "kernel Skewed(a: mut [i32; 8, 8]);
    domain { [i, j]: 1 <= i < 8 and 0 <= j < 7 }; a[i, j] = a[i - 1, j + 1] + 1;";
pub const PRODUCT: &str = "kernel Product(a: [i32; n, n], b: [i32; n, n]) -> (c: [i32; n, n]);
    domain { [i, j, k]: 0 <= i, j, k < n }; c[i, j] = sum(k, a[i, k] * b[k, j]);";

#[test]
fn a_split_spreads_a_loop_over_groups_and_items() {
    let script = "split_iname(i, 128, outer_tag = g.0, inner_tag = l.0, slabs = (0, 1));";
    let split = checked(DOUBLE, script, &[0, 1, 128, 300]);
    assert_eq!((split.items(), split.nest("out").as_str(), split.versions()), (128, "", 1));
}

#[test]
fn a_split_names_its_loops() {
    let script = "split_iname(i, 8, outer_iname = tile); split_iname(i_inner, 3, inner_iname = x);";
    assert_eq!(checked(DOUBLE, script, &[21]).nest("out"), "tile i_inner_outer x");
}

#[test]
fn slabs_give_the_middle_iterations_a_copy_without_guards() {
    let kernel = "kernel Inner(a: [i32; n]) -> (out: [i32; n]);
        domain { [i]: 2 <= i < n - 1 }; out[i] = a[i - 2] + a[i + 1];";
    let script = "split_iname(i, 4, slabs = (1, 1));";
    assert_eq!(checked(kernel, script, &[0, 4, 9, 22]).versions(), 1);
    assert_eq!(compiled(kernel, "split_iname(i, 4);").versions(), 0);
}

#[test]
fn slabs_reach_a_reductions_loop() {
    let script = "split_iname(k, 4, inner_tag = unr, slabs = (0, 1));";
    assert!(checked(PRODUCT, script, &[3, 10]).versions() > 0);
}

#[test]
fn a_ragged_unrolled_tile_gets_a_full_version() {
    let split = checked(DOUBLE, "split_iname(i, 4, inner_tag = unr);", &[3, 8, 13]);
    assert_eq!((split.nest("out").as_str(), split.versions()), ("i_outer i_inner:unr", 1));
    let whole = DOUBLE.replace("domain", "assume n % 4 == 0; domain");
    assert_eq!(compiled(&whole, "split_iname(i, 4, inner_tag = unr);").versions(), 0);
}

#[test]
fn a_split_keeps_a_downward_loop_downward() {
    let kernel = "kernel Down(a: mut [i32; n + 1]);
        domain { [i]: 0 <= i < n }; for i.rev() { a[i] += a[i + 1]; }";
    for script in ["split_iname(i, 4, inner_tag = unr);", "chunk_iname(i, 3);"] {
        assert!(checked(kernel, script, &[1, 10]).nest("a").starts_with("i_outer i_inner"));
    }
}

#[test]
fn bad_splits_are_refused() {
    refused(DOUBLE, "split_iname(i, 0);", "0", &["from 1"]);
    refused(DOUBLE, "split_iname(i, n);", "n", &["known at compile time"]);
    refused(DOUBLE, "split_iname(i, 4, slabs = 1);", "1", &["(0, 1)"]);
    refused(DOUBLE, "split_iname(i, 4, inner_tag = l.4);", "l.4", &["a tag", "`l.2`"]);
    refused(DOUBLE, "split_iname(i, 4); tag_inames(i: g.0);", "i", &["`i_outer` and `i_inner`"]);
    refused(DOUBLE, "tag_inames(i: g.0); split_iname(i, 4);", "split_iname", &["already tagged"]);
    refused(GRID, "split_iname(i, 4, inner_iname = j);", "j", &["already has a loop `j`"]);
    refused(RUNNING, "split_iname(i, 4, outer_tag = g.0);", "split_iname", &["`a[3]`", "i = 4"]);
}

#[test]
fn chunks_cut_a_loop_into_a_fixed_number_of_parts() {
    let chunked = checked(DOUBLE, "chunk_iname(i, 4, outer_tag = l.0);", &[0, 2, 4, 19]);
    assert_eq!((chunked.items(), chunked.nest("out").as_str()), (4, "i_inner"));
    let script = "chunk_iname(i, 3, outer_tag = g.0); split_iname(i_inner, 4, inner_tag = l.0);";
    checked(DOUBLE, script, &[2, 31]);
    assert_eq!(checked(RUNNING, "chunk_iname(i, 4);", &[]).nest("a"), "i_outer i_inner");
}

#[test]
fn bad_chunks_are_refused() {
    refused(DOUBLE, "chunk_iname(i, 1000);", "chunk_iname", &["at most 64", "split_iname"]);
    refused(RUNNING, "chunk_iname(i, 2, outer_tag = l.0);", "chunk_iname", &["`a[8]`"]);
}

#[test]
fn joined_loops_are_one_loop() {
    assert_eq!(checked(GRID, "join_inames([i, j], ij);", &[0, 3]).nest("out"), "ij");
    let script = "join_inames([i, j], ij); split_iname(ij, 8, outer_tag = g.0, inner_tag = l.0);";
    assert_eq!(checked(GRID, script, &[1, 7]).items(), 8);
    assert_eq!(checked(SKEWED, "join_inames([i, j], ij, tag = unr);", &[]).nest("a"), "ij:unr");
}

#[test]
fn a_triangle_and_a_reduction_can_be_joined() {
    let kernel = "kernel Lower(a: [i32; 6, 6]) -> (out: [i32; 6, 6], s: i32);
        domain { [i, j]: 0 <= i < 6 and 0 <= j <= i };
        out[i, j] = a[j, i]; s = sum([i, j], a[i, j]);";
    assert_eq!(checked(kernel, "join_inames([i, j], ij, tag = l.0);", &[]).items(), 36);
}

#[test]
fn bad_joins_are_refused() {
    refused(GRID, "join_inames([j, i], ji);", "join_inames", &["length of `i`", "the first"]);
    refused(PRODUCT, "join_inames([i, j], k);", "k", &["already has a loop `k`"]);
    refused(GRID, "join_inames([i], ij);", "[i]", &["two or more"]);
    refused(PRODUCT, "join_inames([j, k], jk);", "join_inames", &["all of these loops"]);
    refused(SKEWED, "join_inames([j, i], ji);", "join_inames", &["`a["]);
}

#[test]
fn all_six_axes_can_be_used() {
    let kernel = "kernel Six(a: [i32; n, 5, 7]) -> (out: [i32; n, 5, 7]);
        domain { [i, j, k]: 0 <= i < n and 0 <= j < 5 and 0 <= k < 7 }; out[i, j, k] = a[i, j, k];";
    let script = "split_iname(i, 2, outer_tag = g.2, inner_tag = l.2);
        split_iname(j, 3, outer_tag = g.1, inner_tag = l.1);
        split_iname(k, 4, outer_tag = g.0, inner_tag = l.0);";
    let six = checked(kernel, script, &[3]);
    assert_eq!((six.items(), six.launches()[0].groups.len()), (24, 3));
}

#[test]
fn the_group_size_can_follow_a_size() {
    let by_size = checked(GRID, "tag_inames(j: l.0, i: l.1);", &[0, 1, 9]);
    assert_eq!(by_size.launches()[0].items.as_constant(), None);
    refused(GRID, "tag_inames(i: l.0, j: l.1);", "i: l.0", &["highest", "split"]);
}

#[test]
fn a_later_tag_replaces_an_earlier_one() {
    let retagged = checked(RUNNING, "tag_inames(i: l.0); tag_inames(i: for);", &[]);
    assert_eq!((retagged.items(), retagged.nest("a").as_str()), (1, "i"));
}

#[test]
fn automatic_loops_share_out_a_group() {
    let script = "split_iname(i, 8, outer_tag = g.0, inner_tag = l.auto); tag_inames(j: l.auto);";
    assert_eq!(checked(GRID, script, &[13]).items(), 40);
    let narrow = checked(GRID, &format!("{script} group_size(16);"), &[13]);
    assert_eq!((narrow.items(), narrow.nest("out").as_str()), (16, "round:unr"));
    assert_eq!(checked(DOUBLE, "tag_inames(i: l.auto);", &[0, 700]).items(), 256);
}

#[test]
fn a_group_cannot_be_smaller_than_its_loops() {
    refused(GRID, "tag_inames(j: l.0); group_size(4);", "group_size", &["need 5 work items"]);
}

#[test]
fn conflicting_iterations_cannot_run_at_once() {
    for tag in ["g.0", "l.0", "l.auto"] {
        refused(RUNNING, &format!("tag_inames(i: {tag});"), "i:", &["`a[1]`", "i = 1", "i = 2"]);
    }
    refused(RUNNING, "split_iname(i, 4, inner_tag = vec);", "split_iname", &["`a["]);
    let polynomials = "kernel Times(a: [i32; 4], b: [i32; 4]) -> (c: [i32; 7]);
        domain { [i, j]: 0 <= i, j < 4 }; c[i + j] += a[i] * b[j];";
    refused(polynomials, "tag_inames(i: l.0, j: l.1);", "", &["`c[1]`", "i = 0, j = 1"]);
}

#[test]
fn a_parallel_histogram_needs_atomics() {
    let kernel = "kernel Bins(b: [u8; n]) -> (h: [i32; 256]);
        domain { [i]: 0 <= i < n }; h[b[i]] += 1;";
    let script = "split_iname(i, 16, outer_tag = g.0, inner_tag = l.0);";
    refused(kernel, script, "split_iname", &["`h", "atomic"]);
    assert_eq!(checked(&kernel.replace("h[b", "atomic h[b"), script, &[300]).barriers(), 0);
}

#[test]
fn two_loops_of_a_statement_cannot_share_an_axis() {
    refused(GRID, "tag_inames(i: g.0, j: g.0);", "j: g.0", &["`i` and `j`", "join_inames"]);
}

#[test]
fn a_loop_of_unknown_length_cannot_be_unrolled() {
    for tag in ["unr", "ilp", "vec"] {
        refused(DOUBLE, &format!("tag_inames(i: {tag});"), "i:", &["`i`", "split_iname(i, 4)"]);
    }
    refused(PRODUCT, "tag_inames(k: unr);", "k: unr", &["`k`", "not known at compile time"]);
}

#[test]
fn ilp_goes_innermost_with_an_accumulator_for_each_iteration() {
    let tiled = checked(PRODUCT, "split_iname(i, 4, inner_tag = ilp);", &[4, 7]);
    assert_eq!(tiled.nest("c_acc"), "i_outer j k i_inner:unr");
    assert_eq!(tiled.held("c_acc"), (Private, 4));
}

#[test]
fn ilp_cannot_move_a_loop_against_a_dependence() {
    refused(SKEWED, "tag_inames(i: ilp);", "i: ilp", &["`a["]);
}

#[test]
fn vec_uses_the_targets_vectors() {
    let kernel = "kernel Scale(a: [f32; n], b: [f32; n]) -> (out: [f32; n]);
        domain { [i]: 0 <= i < n }; let t = a[i] * 3.0; out[i] = if t < b[i] { t } else { b[i] };";
    let wide = checked(kernel, "split_iname(i, 4, outer_tag = g.0, inner_tag = vec);", &[3, 8, 13]);
    assert_eq!((wide.nest("out").as_str(), wide.held("t")), ("i_inner:vec", (Private, 4)));
    assert!(wide.case.source(Target::OpenCl).contains("float4"));
}

#[test]
fn vec_runs_through_a_reduction() {
    checked(PRODUCT, "split_iname(j, 4, inner_tag = vec);", &[4, 6]);
    let triangle = "kernel Before(a: [i32; 8]) -> (out: [i32; 8]);
        domain { [i, j]: 0 <= i < 8 and 0 <= j < i }; out[i] = sum(j, a[j]);";
    assert_eq!(checked(triangle, "tag_inames(i: vec);", &[]).nest("out_acc"), "j i:vec");
}

#[test]
fn priorities_reorder_loops() {
    assert_eq!(checked(GRID, "prioritize_loops(j, i);", &[4]).nest("out"), "j i");
    let script = "split_iname(k, 4); prioritize_loops(i, k_outer, k_inner);";
    assert_eq!(checked(PRODUCT, script, &[6]).nest("c"), "i j");
}

#[test]
fn a_priority_can_take_a_reduction_outside() {
    let script = "split_iname(j, 4); prioritize_loops(j_outer, k, j_inner);";
    let moved = checked(PRODUCT, script, &[6]);
    assert_eq!(moved.nest("c_acc"), "i j_outer k j_inner");
    assert_eq!(moved.held("c_acc"), (Private, 4));
    for script in ["prioritize_loops(i, k, j);", "prioritize_loops(k, i, j);"] {
        assert!(checked(PRODUCT, script, &[0, 5]).nest("c_acc").ends_with(" j"));
    }
}

#[test]
fn priorities_can_turn_a_triangle() {
    let kernel = "kernel Lower(a: [i32; n, n]) -> (out: [i32; n, n]);
        domain { [i, j]: 0 <= i < n and 0 <= j <= i }; out[i, j] = a[j, i];";
    let script = "split_iname(i, 4); split_iname(j, 3);
        prioritize_loops(j_outer, i_outer, j_inner, i_inner);";
    assert_eq!(checked(kernel, script, &[1, 10]).nest("out"), "j_outer i_outer j_inner i_inner");
}

#[test]
fn an_interchange_against_a_dependence_is_refused() {
    refused(SKEWED, "prioritize_loops(j, i);", "prioritize_loops", &["`a[1, 1]`", "i = 2, j = 0"]);
    refused(GRID, "prioritize_loops(j, i, j);", "j", &["listed twice"]);
}

#[test]
fn bounds_from_data_stay_inside_their_loop() {
    let kernel = "kernel Rows(rows: [i32; n + 1], a: [i32; 9]) -> (out: [i32; n]);
        domain { [i]: 0 <= i < n }; domain { [j]: rows[i] <= j < rows[i + 1] };
        out[i] = sum(j, a[j]);";
    let scripts = [
        "split_iname(i, 2, outer_tag = g.0, inner_tag = l.0);",
        "split_iname(i, 2, inner_tag = ilp);",
        "split_iname(j, 2, inner_tag = unr);",
        "tag_inames(i: g.0); split_iname(j, 4, inner_tag = l.0);",
    ];
    for script in scripts {
        let case = compiled(kernel, script).case.size("n", 3).array("rows", &[0, 2, 2, 9]);
        let out = case.array("a", &[1, 2, 3, 4, 5, 6, 7, 8, 9]).run();
        assert_eq!(out.get::<i32>("out"), [3, 0, 42]);
    }
    refused(kernel, "prioritize_loops(j, i);", "prioritize_loops", &["`j`", "bounds"]);
    refused(kernel, "tag_inames(j: l.0);", "j: l.0", &["`j`", "split"]);
}

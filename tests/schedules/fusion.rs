//! Which statements share a loop or a launch, and the barriers between them.

use crate::scheduled::{checked, refused};
use kernel_compiler::tree::Space::{Global, Private};
use kernel_ir::spec::Target;

const CHAIN: &str = "kernel Chain(a: [i32; n]) -> (out: [i32; n]);
    domain { [i]: 0 <= i < n }; let t = a[i] + 1; out[i] = t * t;";
const APART: &str = "kernel Apart(a: [i32; n], b: [i32; n]) -> (x: [i32; n], y: [i32; n]);
    domain { [i, j]: 0 <= i, j < n }; x[i] = a[i]; y[j] = b[j];";
const REVERSE: &str = "kernel Reverse(a: [i32; n]) -> (b: [i32; n], c: [i32; n]);
    domain { [i]: 0 <= i < n }; b[i] = a[i]; c[i] = b[n - 1 - i];";
const TWICE: &str = "kernel Twice(a: mut [i32; 8, 8]);
    domain { [i, j]: 0 <= i, j < 8 }; a[i, j] += i; a[i, j] *= j;";
const SPREAD: &str = "split_iname(i, 4, outer_tag = g.0, inner_tag = l.0);";

#[test]
fn statements_that_share_data_share_a_loop() {
    let chain = checked(CHAIN, "", &[5]);
    assert_eq!((chain.loops_called("i"), chain.held("t")), (1, (Private, 1)));
}

#[test]
fn a_dependence_keeps_loops_apart() {
    assert_eq!(checked(REVERSE, "", &[5]).loops_called("i"), 2);
}

#[test]
fn distribution_gives_each_statement_a_loop() {
    let chain = checked(CHAIN, "distribute_loops(i);", &[0, 5]);
    assert_eq!((chain.loops_called("i"), chain.storage("t").space), (2, Global));
    let tiles = checked(CHAIN, "split_iname(i, 4); distribute_loops(i_inner);", &[7]);
    assert_eq!((tiles.loops_called("i_outer"), tiles.held("t")), (1, (Private, 4)));
}

#[test]
fn distribution_can_cut_a_block() {
    let kernel = "kernel Block(a: mut [i32; 9], b: mut [i32; 9], c: mut [i32; 9]);
        domain { [i]: 1 <= i < 9 }; for i { a[i] += a[i - 1]; b[i] += a[i]; c[i] += b[i]; }";
    assert_eq!(checked(kernel, "distribute_loops(i, within = a);", &[]).loops_called("i"), 2);
    assert_eq!(checked(kernel, "distribute_loops(i);", &[]).loops_called("i"), 3);
    let cycle = kernel.replace("+= a[i - 1]", "+= c[i - 1]");
    refused(&cycle, "distribute_loops(i);", "distribute_loops", &["`c[1]`"]);
}

#[test]
fn fusion_joins_loops_that_share_nothing() {
    let same = APART.replace("[j]", "[i]");
    assert_eq!(checked(&same, "", &[5]).loops_called("i"), 2);
    assert_eq!(checked(&same, "fuse_loops(i);", &[5]).loops_called("i"), 1);
    let renamed = checked(APART, "rename_iname(j, i); fuse_loops(i, within = [x, y]);", &[5]);
    assert_eq!(renamed.loops_called("i"), 1);
}

#[test]
fn fused_loops_may_differ_in_length() {
    let kernel = "kernel Ragged(a: [i32; 9]) -> (x: [i32; 9], y: [i32; 9]);
        domain { [i, j]: 0 <= i < 6 and 2 <= j < 9 }; x[i] = a[i]; y[j] = x[j - 1];";
    assert_eq!(checked(kernel, "rename_iname(j, i); fuse_loops(i);", &[]).loops_called("i"), 1);
}

#[test]
fn bad_fusions_are_refused() {
    refused(REVERSE, "fuse_loops(i);", "fuse_loops", &["`b["]);
    let script = "prioritize_loops(j, i, within = a.1); fuse_loops(i);";
    refused(TWICE, script, "fuse_loops", &["cannot share the loop `i`", "prioritize_loops"]);
}

#[test]
fn a_duplicate_can_be_tagged_alone() {
    let script = "duplicate_inames([i, j], within = a.1, new_inames = [p, q]);
        tag_inames(i: l.0, q: l.0, p: unr);";
    let twice = checked(TWICE, script, &[]);
    assert_eq!((twice.order().as_str(), twice.nest("a").as_str()), ("a | a", "p:unr"));
    assert_eq!(twice.global_fences(), 1);
    assert_eq!(checked(CHAIN, "duplicate_inames(i, within = out);", &[3]).nest("out"), "i_0");
}

#[test]
fn bad_duplicates_and_renamings_are_refused() {
    let script = "duplicate_inames([i, j], within = a.1, new_inames = [p]);";
    refused(TWICE, script, "duplicate_inames", &["one name for each loop"]);
    refused(TWICE, "duplicate_inames(i, new_inames = [j]);", "j", &["already has a loop `j`"]);
    refused(TWICE, "rename_iname(i, j);", "j", &["already has a loop `j`"]);
    let block = "kernel Block(a: mut [i32; 9], b: mut [i32; 9]);
        domain { [i]: 1 <= i < 9 }; for i { a[i] += b[i - 1]; b[i] += a[i]; }";
    refused(block, "duplicate_inames(i, within = b);", "duplicate_inames", &["`b[1]`"]);
    refused(block, "rename_iname(i, k, within = b);", "rename_iname", &["`b[1]`"]);
}

#[test]
fn renaming_makes_two_loops_one() {
    let kernel = "kernel Two(a: [i32; n]) -> (out: [i32; n]);
        domain { [i, j]: 0 <= i, j < n }; let t[i] = a[i] + 1; out[j] = t[j] * t[j];";
    assert_eq!(checked(kernel, "", &[4]).storage("t").space, Global);
    assert_eq!(checked(kernel, "rename_iname(j, i);", &[4]).held("t"), (Private, 1));
}

#[test]
fn within_selects_statements_by_what_they_write() {
    let twice = checked(TWICE, "split_iname(j, 4, within = a.0); tag_inames(j: unr);", &[]);
    assert_eq!((twice.loops_called("j_inner"), twice.nest("a").as_str()), (1, "i j:unr"));
    refused(TWICE, "tag_inames(j: unr, within = a.2);", "a.2", &["`a.0` to `a.1`"]);
    refused(CHAIN, "tag_inames(i: g.0, within = ouy);", "ouy", &["did you mean `out`"]);
    refused(APART, "tag_inames(i: g.0, within = y);", "i", &["selected statements", "`i`"]);
}

#[test]
fn groups_meet_only_between_launches() {
    refused(REVERSE, SPREAD, "split_iname", &["`b[", "gbarrier"]);
    let cut = checked(REVERSE, &format!("{SPREAD} add_gbarrier(before = c);"), &[1, 11]);
    assert_eq!((cut.launches().len(), cut.barriers()), (2, 0));
}

#[test]
fn a_temporary_that_outlives_a_launch_is_global() {
    let cut = checked(CHAIN, &format!("{SPREAD} add_gbarrier(before = out);"), &[11]);
    assert_eq!(cut.storage("t").space, Global);
}

#[test]
fn a_launch_boundary_inside_a_block_makes_the_host_loop() {
    let kernel = "kernel Steps(a: mut [i32; n], b: mut [i32; n]);
        domain { [t, i]: 0 <= t < 3 and 0 <= i < n };
        for t { b[i] = a[n - 1 - i] + t; a[i] = b[n - 1 - i] + b[i]; }";
    let steps = checked(kernel, &format!("{SPREAD} add_gbarrier(before = a);"), &[10]);
    assert_eq!((steps.launches().len(), steps.loops_called("t")), (2, 0));
    let script = "tag_inames(t: g.1); add_gbarrier(before = a);";
    refused(kernel, script, "t: g.1", &[]);
}

#[test]
fn a_boundary_before_a_recurrence_leaves_its_loop_on_the_device() {
    let kernel = "kernel Filter(a: [i32; n]) -> (x: i32, y: [i32; n]);
        domain { [i, k]: 0 <= i, k < n };
        let t[i] = a[n - 1 - i] * 2;
        for k { x = x / 2 + t[k]; y[k] = x; }";
    for script in [&format!("{SPREAD} add_gbarrier(before = x, outside = k);"), "auto;"] {
        let filter = checked(kernel, script, &[10]);
        assert_eq!((filter.launches().len(), filter.loops_called("k")), (2, 1));
    }
    refused(kernel, "add_gbarrier(before = x, outside = i);", "i", &["no `for` block"]);
}

#[test]
fn bad_launch_boundaries_are_refused() {
    refused(REVERSE, "add_gbarrier();", "add_gbarrier", &["before = out"]);
    let script = "split_iname(i, 4); add_prefetch(a, [i_inner]); add_gbarrier(before = a_fetch);";
    refused(REVERSE, script, "a_fetch", &["staged value"]);
}

#[test]
fn barriers_cut_conflicts_that_wrap_round_a_loop() {
    let kernel = "kernel Rotate(a: mut [i32; 16]);
        domain { [t, i]: 0 <= t < 5 and 0 <= i < 16 };
        for t { let next = a[(i + 1) % 16]; a[i] = next + t; }";
    let rotate = checked(kernel, "tag_inames(i: l.0);", &[]);
    assert_eq!((rotate.barriers(), rotate.global_fences()), (2, 2));
    assert_eq!(rotate.held("next"), (Private, 1));
    // With `restrict`, a compiler could keep `a[i + 1]` in a register from one step to the next.
    for target in [Target::OpenCl, Target::Cuda] {
        let source = rotate.case.source(target);
        assert!(!source.contains("restrict a") && !source.contains("restrict__ a"), "{source}");
    }
}

#[test]
fn a_statement_that_conflicts_with_itself_gets_a_barrier_in_its_loop() {
    let kernel = "kernel Wave(a: mut [i32; 8, 9]);
        domain { [i, j]: 1 <= i < 8 and 0 <= j < 8 }; a[i, j] += a[i - 1, j + 1];";
    assert_eq!(checked(kernel, "tag_inames(j: l.0);", &[]).barriers(), 1);
}

#[test]
fn one_barrier_serves_several_conflicts() {
    let kernel = "kernel Pair(a: [i32; 16]) -> (x: [i32; 16], y: [i32; 16]);
        domain { [i]: 0 <= i < 16 };
        let s[i] = a[i] + 1; let t[i] = a[i] * 2; x[i] = s[15 - i]; y[i] = t[15 - i];";
    let pair = checked(kernel, "tag_inames(i: l.0);", &[]);
    assert_eq!((pair.order().as_str(), pair.global_fences()), ("s t | x y", 0));
}

#[test]
fn a_statement_without_the_parallel_loops_runs_once() {
    let kernel = "kernel Once(a: mut [i32; n], count: mut [i32; 1]);
        domain { [i]: 0 <= i < n }; a[i] += 1; count[0] += 1;";
    assert!(checked(kernel, SPREAD, &[0, 10]).items() > 1);
}

#[test]
fn a_value_that_every_group_reads_is_right_in_each() {
    let kernel = "kernel Scale(a: [i32; n], b: [i32; 2]) -> (out: [i32; n]);
        domain { [i]: 0 <= i < n }; let factor = b[0] + b[1]; out[i] = factor * a[i];";
    assert_eq!(checked(kernel, SPREAD, &[10]).launches().len(), 1);
}

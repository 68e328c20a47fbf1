//! Where temporaries and small arguments live.

use crate::loops::DOUBLE;
use crate::scheduled::{checked, compiled, refused};
use kernel_compiler::tree::Space::{Global, Local, Private};
use kernel_ir::spec::{Param, Target};

const OWN: &str = "kernel Own(a: [i32; n, 8]) -> (out: [i32; n, 8]);
    domain { [e, i]: 0 <= e < n and 0 <= i < 8 }; let t[i] = a[e, i] + 1; out[e, i] = t[i] * t[i];";
const TAGS: &str = "tag_inames(e: g.0, i: l.0);";
const APPLY: &str = "kernel Apply(D: [f32; 4, 4], u: [f32; n, 4], x: mut [f32; 4])
        -> (out: [f32; n, 4]);
    domain { [e, i, m]: 0 <= e < n and 0 <= i, m < 4 }; out[e, i] = sum(m, D[i, m] * u[e, m]);";

fn shared() -> String {
    OWN.replace("* t[i]", "* t[7 - i]")
}

#[test]
fn a_temporary_goes_to_the_nearest_memory_that_its_readers_share() {
    assert_eq!(checked(OWN, TAGS, &[3]).held("t"), (Private, 1));
    assert_eq!(checked(&shared(), "tag_inames(e: g.0);", &[3]).held("t"), (Private, 8));
    let local = checked(&shared(), TAGS, &[3]);
    assert_eq!((local.held("t"), local.order().as_str()), ((Local, 8), "t | out"));
}

#[test]
fn a_temporary_can_be_put_further_away() {
    let at = |space: &str| format!("{TAGS} set_temporary_address_space(t, {space});");
    let local = checked(OWN, &at("local"), &[3]);
    assert_eq!((local.held("t"), local.barriers()), ((Local, 8), 0));
    assert_eq!(checked(OWN, &at("private"), &[3]).held("t"), (Private, 1));
    let global = checked(&shared(), &at("global"), &[3]);
    assert_eq!((global.storage("t").space, global.global_fences()), (Global, 1));
}

#[test]
fn a_temporary_too_large_for_local_memory_is_global() {
    let kernel = "kernel Long(a: [f32; 16384]) -> (out: [f32; 16384]);
        domain { [i]: 0 <= i < 16384 }; let t[i] = a[i] + 1.0; out[i] = t[16383 - i];";
    assert_eq!(compiled(kernel, "split_iname(i, 64, inner_tag = l.0);").held("t"), (Global, 16384));
}

#[test]
fn a_temporary_indexed_by_data_keeps_that_axis_whole() {
    let kernel = "kernel Lookup(a: [i32; n, 4], ix: [u8; n, 4]) -> (out: [i32; n, 4]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 4 };
        let t[i] = a[e, i] * 3; out[e, i] = t[ix[e, i] % 4];";
    assert_eq!(checked(kernel, TAGS, &[3]).held("t"), (Local, 4));
    assert_eq!(checked(kernel, "tag_inames(e: l.0);", &[3]).held("t"), (Private, 4));
}

#[test]
fn a_temporary_carried_round_a_loop_keeps_its_value() {
    let kernel = "kernel Horner(c: [i32; 5], x: [i32; n]) -> (out: [i32; n]);
        domain { [i, k]: 0 <= i < n and 0 <= k < 5 };
        for i { let acc: i32 = 0; for k { acc = acc * x[i] + c[k]; } out[i] = acc; }";
    let spread = checked(kernel, "split_iname(i, 4, outer_tag = g.0, inner_tag = l.0);", &[10]);
    assert_eq!(spread.held("acc"), (Private, 1));
    for tag in ["ilp", "vec"] {
        let script = format!("split_iname(i, 4, inner_tag = {tag});");
        assert_eq!(checked(kernel, &script, &[10]).held("acc"), (Private, 4));
    }
}

#[test]
fn a_space_that_the_readers_do_not_share_is_refused() {
    let at = "set_temporary_address_space";
    refused(&shared(), &format!("{TAGS} {at}(t, private);"), at, &["`t", "private", "work item"]);
    let script = format!("tag_inames(e: g.0, i: g.1); {at}(t, local);");
    refused(&shared(), &script, at, &["`t", "local", "group"]);
    let script = format!("{TAGS} add_gbarrier(before = out); {at}(t, local);");
    refused(OWN, &script, at, &["`t", "launch"]);
    refused(OWN, &format!("distribute_loops(e); {at}(t, local);"), at, &["no size known"]);
    refused(OWN, &format!("{at}(a, local);"), "a", &["argument, not a temporary"]);
}

#[test]
fn a_small_matrix_travels_in_the_parameters() {
    let apply = checked(APPLY, &format!("{TAGS} tag_inames(m: unr); pass_by_value(D);"), &[3]);
    let params = &apply.case.spec().variants[0].launches.entries[0].params;
    assert_eq!(params.iter().filter(|param| matches!(param, Param::ByValue { .. })).count(), 1);
}

#[test]
fn only_small_constant_inputs_travel_by_value() {
    refused(APPLY, "pass_by_value(u);", "u", &["not known at compile time"]);
    refused(APPLY, "pass_by_value(D, x);", "x", &["read-only"]);
    refused(&APPLY.replace("4, 4]", "400, 400]"), "pass_by_value(D);", "D", &["64 KB"]);
}

#[test]
fn streamed_stores_bypass_the_cache() {
    let script = "split_iname(i, 64, outer_tag = g.0); split_iname(i_inner, 8, inner_tag = l.0);";
    let streamed = checked(DOUBLE, &format!("{script} stream_stores(out);"), &[64, 150]);
    assert!(streamed.case.source(Target::Ispc).contains("streaming_store"));
    assert!(!compiled(DOUBLE, script).case.source(Target::Ispc).contains("streaming_store"));
    refused(DOUBLE, "stream_stores(a);", "a", &["that the kernel writes"]);
}

#[test]
fn a_warm_cache_changes_no_result() {
    let script = "split_iname(e, 12, outer_tag = g.0, inner_tag = l.1); tag_inames(i: l.0);";
    let warmed = checked(OWN, &format!("{script} warm_cache(a);"), &[24, 13]);
    assert_eq!(warmed.warnings(), "");
    for target in [Target::OpenCl, Target::Cuda] {
        assert!(warmed.case.source(target).contains("prefetch.global.L2"));
        assert!(!compiled(OWN, script).case.source(target).contains("prefetch"));
    }
    refused(OWN, "warm_cache(out);", "out", &["read-only"]);
    let unbounded = compiled(OWN, "tag_inames(i: l.0); warm_cache(a);").warnings();
    assert!(unbounded.contains("no effect: what a group reads of `a`"), "{unbounded}");
    let finished = compiled(OWN, "warm_cache(a); auto;").warnings();
    assert!(finished.contains("no effect: a CPU's schedule"), "{finished}");
}

//! `add_prefetch` and `precompute`.

use crate::loops::{DOUBLE, PRODUCT};
use crate::scheduled::{checked, compiled, refused};
use kernel_compiler::tree::Space::{Global, Local, Private};

pub const TILES: &str = "split_iname(i, 4, outer_tag = g.1, inner_tag = l.1);
    split_iname(j, 4, outer_tag = g.0, inner_tag = l.0); split_iname(k, 4);";
const SPREAD: &str = "split_iname(i, 16, outer_tag = g.0, inner_tag = l.0);";
const SMOOTH: &str = "kernel Smooth(a: [i32; n + 2]) -> (out: [i32; n]);
    domain { [i]: 0 <= i < n }; f(x) := a[x] * a[x]; out[i] = f(i) + f(i + 1) + f(i + 2);";
const TENSOR: &str = "kernel Tensor(u: [f32; K, 4, 4], A: [f32; 6, 4]) -> (out: [f32; K, 6, 6]);
    domain { [e, i, j, o]: 0 <= e < K and 0 <= i, j < 6 and 0 <= o < 4 };
    rows(a, b) := sum(o, A[b, o] * u[e, a, o]);
    both(a, b) := sum(o, A[a, o] * rows(o, b));
    out[e, i, j] = both(i, j);";

#[test]
fn a_tiled_product_needs_two_barriers() {
    let script = format!(
        "{TILES} add_prefetch(a, [i_inner, k_inner]); add_prefetch(b, [k_inner, j_inner]);"
    );
    let product = checked(PRODUCT, &script, &[0, 4, 10]);
    assert_eq!(product.order(), "c_acc | a_fetch b_fetch | c_acc c");
    assert_eq!((product.held("a_fetch"), product.held("c_acc")), ((Local, 16), (Private, 1)));
    assert_eq!(product.global_fences(), 0);
}

#[test]
fn tags_may_follow_the_prefetch() {
    let script = "split_iname(i, 4); split_iname(j, 4); split_iname(k, 4);
        add_prefetch(a, [i_inner, k_inner]);
        tag_inames(i_outer: g.1, j_outer: g.0, i_inner: l.1, j_inner: l.0);";
    assert_eq!(checked(PRODUCT, script, &[6]).held("a_fetch"), (Local, 16));
}

#[test]
fn a_register_tile_reads_a_local_tile_through_registers() {
    let script = "split_iname(i, 8, outer_tag = g.1); split_iname(j, 8, outer_tag = g.0);
        split_iname(k, 4);
        add_prefetch(a, [i_inner, k_inner]); add_prefetch(b, [k_inner, j_inner]);
        split_iname(i_inner, 2, outer_tag = l.1, inner_tag = ilp);
        split_iname(j_inner, 2, outer_tag = l.0, inner_tag = ilp);
        add_prefetch(a_fetch, [i_inner_inner], name = column);
        add_prefetch(b_fetch, [j_inner_inner], name = row);";
    let product = checked(PRODUCT, script, &[8, 11]);
    for (buffer, len) in [("c_acc", 4), ("column", 2), ("row", 2)] {
        assert_eq!(product.held(buffer), (Private, len), "{buffer}");
    }
    assert_eq!((product.held("a_fetch"), product.barriers()), ((Local, 32), 2));
}

#[test]
fn a_footprint_takes_in_the_halo() {
    let smooth = checked(SMOOTH, &format!("{SPREAD} add_prefetch(a, [i_inner]);"), &[1, 16, 40]);
    assert_eq!((smooth.held("a_fetch"), smooth.barriers()), ((Local, 18), 1));
    let smooth = checked(SMOOTH, &format!("{SPREAD} precompute(f, [i_inner]);"), &[1, 40]);
    assert_eq!(smooth.held("f"), (Local, 18));
}

#[test]
fn a_footprint_leaves_out_the_gaps_of_a_stride() {
    let kernel = "kernel Thirds(a: [i32; 3 * n]) -> (out: [i32; n]);
        domain { [i]: 0 <= i < n }; out[i] = a[3 * (n - 1 - i)];";
    let script = "split_iname(i, 8); add_prefetch(a, [i_inner]);";
    assert_eq!(checked(kernel, script, &[13]).held("a_fetch"), (Private, 8));
}

#[test]
fn a_rule_is_computed_only_where_it_is_defined() {
    let kernel = "kernel Edge(a: [i32; n]) -> (out: [i32; n]);
        domain { [i]: 0 <= i < n }; f(x) := a[x] + 1;
        out[i] = f(i) + if i > 0 { f(i - 1) } else { 0 };";
    let edge = checked(kernel, &format!("{SPREAD} precompute(f, [i_inner]);"), &[1, 20]);
    assert_eq!(edge.held("f"), (Local, 17));
}

#[test]
fn a_label_or_a_pattern_chooses_among_uses() {
    let kernel = "kernel Both(a: [i32; n, 8]) -> (out: [i32; n, 8]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 8 }; out[e, i] = a$own[e, 7 - i] + a[0, i];";
    let tags = "tag_inames(e: g.0, i: l.0);";
    let order = |script: &str| checked(kernel, &format!("{tags} {script}"), &[3]).order();
    assert_eq!(order("add_prefetch(a$own[e, :]);"), "a_own_fetch | out");
    assert_eq!(order("add_prefetch(a[0, :]);"), "a_fetch out");
    assert_eq!(order("add_prefetch(a, [i]);"), "a_fetch a_fetch_2 | out");
    refused(kernel, "add_prefetch(a$other[e, :]);", "a$other", &["no use like"]);
    refused(kernel, "add_prefetch(a[1, :]);", "a[1", &["no use like", "`:`"]);
}

#[test]
fn a_named_use_also_serves_the_uses_inside_it() {
    let kernel = "kernel Sym(a: [i32; 6, 6]) -> (out: [i32; 6, 6]);
        domain { [i, j]: 0 <= i, j < 6 }; f(x, y) := a[x, y] * x; out[i, j] = f(i, j) + f(j, i);";
    let sym = checked(kernel, "tag_inames(i: l.1, j: l.0); precompute(f(i, j), [i, j]);", &[]);
    assert_eq!((sym.order().as_str(), sym.held("f")), ("f | out", (Local, 36)));
}

#[test]
fn a_bare_name_takes_in_the_axes_of_constant_length() {
    let tensor = checked(TENSOR, "tag_inames(e: g.0, i: l.0, j: l.1); add_prefetch(u);", &[3]);
    assert_eq!(tensor.held("u_fetch"), (Local, 16));
}

#[test]
fn within_stages_for_some_statements() {
    let kernel = "kernel Two(a: [i32; 8]) -> (x: [i32; 8], y: [i32; 8]);
        domain { [i]: 0 <= i < 8 }; x[i] = a[7 - i]; y[i] = a[7 - i];";
    let two = checked(kernel, "tag_inames(i: l.0); add_prefetch(a[:], within = y);", &[]);
    assert_eq!(two.order(), "x a_fetch | y");
}

#[test]
fn an_array_is_fetched_again_after_it_is_written() {
    let kernel = "kernel Steps(a: mut [i32; 8], b: mut [i32; 8]);
        domain { [t, i]: 0 <= t < 3 and 0 <= i < 8 };
        for t { b[i] = a[7 - i] + t; a[i] = b[i] * 3; b[i] += a[7 - i]; }";
    let steps = checked(kernel, "tag_inames(i: l.0); add_prefetch(a[:]);", &[]);
    assert_eq!((steps.nest("a_fetch").as_str(), steps.nest("a_fetch_2").as_str()), ("t", "t"));
}

#[test]
fn a_prefetch_that_would_go_stale_is_refused() {
    let kernel = "kernel Running(a: mut [i32; 16]); domain { [i]: 1 <= i < 16 }; a[i] += a[i - 1];";
    refused(kernel, "add_prefetch(a, [i]);", "add_prefetch", &["`a[1]`", "i = 1", "i = 2"]);
}

#[test]
fn staging_loops_take_tags() {
    let script = format!(
        "{TILES} add_prefetch(a, [i_inner, k_inner]); tag_inames(a_dim_0: l.0, a_dim_1: l.1);
        add_prefetch(b, [k_inner, j_inner], default_tag = for); tag_inames(b_dim_1: l.0);"
    );
    let product = checked(PRODUCT, &script, &[6]);
    assert_eq!(product.nest("a_fetch"), "k_outer");
    assert_eq!(product.nest("b_fetch"), "k_outer b_dim_0");
    let script = format!("{SPREAD} add_prefetch(a, [i_inner]); tag_inames(a_dim_0: g.1);");
    refused(DOUBLE, &script, "a_dim_0", &["one group", "space = global"]);
}

#[test]
fn lines_stay_in_one_work_item() {
    let script = "tag_inames(e: g.0, j: l.auto, i: unr); pass_by_value(A);
        precompute(both, line = a); precompute(rows, line = b);";
    let tensor = checked(TENSOR, script, &[3]);
    assert_eq!((tensor.items(), tensor.order().as_str()), (6, "rows | both out"));
    assert_eq!((tensor.held("rows"), tensor.held("both")), ((Local, 24), (Private, 6)));
    assert_eq!(tensor.nest("rows"), "rows_b:unr");
    refused(TENSOR, "precompute(rows, line = c);", "c", &["`a`, `b`"]);
}

#[test]
fn several_elements_share_a_group() {
    let script = "split_iname(e, 3, outer_tag = g.0, inner_tag = l.auto);
        tag_inames(j: l.auto, i: unr); precompute(rows, [a, b, e_inner], line = b);";
    let tensor = checked(TENSOR, script, &[2, 7]);
    assert_eq!((tensor.items(), tensor.held("rows")), (18, (Local, 72)));
}

#[test]
fn an_unswept_parallel_loop_gets_a_part_of_the_buffer_each() {
    let script = "split_iname(e, 3, outer_tag = g.0, inner_tag = l.1); tag_inames(i: l.0);
        precompute(rows); add_prefetch(u[e, :, :]);";
    assert_eq!(checked(TENSOR, script, &[7]).held("rows"), (Private, 24));
    let tensor = checked(TENSOR, &script.replace("(rows)", "(rows, space = local)"), &[7]);
    assert_eq!((tensor.held("rows"), tensor.held("u_fetch")), ((Local, 72), (Local, 48)));
}

#[test]
fn one_stage_computes_several_rules() {
    let kernel = "kernel Pair(u: [i32; 8], v: [i32; 8], D: [i32; 8, 8]) -> (out: [i32; 8]);
        domain { [i, m]: 0 <= i, m < 8 };
        du(a) := sum(m, D[a, m] * u[m]); dv(a) := sum(m, D[a, m] * v[m]); d(a, b) := D[a, b];
        out[i] = du(7 - i) * dv(7 - i) + d(i, i);";
    let pair = checked(kernel, "tag_inames(i: l.0); precompute([du, dv]);", &[]);
    assert_eq!(pair.order(), "du+dv | out");
    refused(kernel, "precompute([du, d]);", "d", &["cannot share a stage"]);
}

#[test]
fn a_stage_is_staged_in_turn_by_the_names_of_its_own_loops() {
    let script = format!("{SPREAD} precompute(f, [i_inner]); add_prefetch(a, [f_x]);");
    assert_eq!(checked(SMOOTH, &script, &[20]).order(), "a_fetch f | out");
    let script = "tag_inames(e: g.0, i: l.0, j: l.1);
        precompute(both(i, j), [i, j]); precompute(rows(o, both_b), [o, both_b]);";
    assert_eq!(checked(TENSOR, script, &[2]).held("rows"), (Local, 24));
}

#[test]
fn an_inner_value_cannot_move_with_a_loop_that_an_outer_one_sweeps() {
    let script = "precompute(rows, [o]); precompute(both, [i, j]);";
    refused(TENSOR, script, "precompute(rows", &["`j`", "sweep `j` too"]);
}

#[test]
fn the_space_can_be_chosen() {
    let private = "tag_inames(e: g.0, i: l.0); add_prefetch(A[:, :], space = private);";
    let tensor = checked(TENSOR, private, &[2]);
    assert_eq!((tensor.held("A_fetch"), tensor.barriers()), ((Private, 24), 0));
    let local = format!("{SPREAD} add_prefetch(a, [i_inner], space = local);");
    assert_eq!(checked(DOUBLE, &local, &[20]).held("a_fetch"), (Local, 16));
    refused(DOUBLE, "add_prefetch(a[i], space = shared);", "shared", &["`local`"]);
}

#[test]
fn a_global_precompute_has_a_launch_of_its_own() {
    let script = format!(
        "{SPREAD} precompute(f, space = global);
        split_iname(f_x, 8, outer_tag = g.0, inner_tag = l.0);"
    );
    let smooth = checked(SMOOTH, &script, &[0, 1, 40]);
    assert_eq!((smooth.launches().len(), smooth.storage("f").space), (2, Global));
    let script = "precompute(rows, space = global); tag_inames(rows_e: g.0, rows_b: l.0, e: g.0);";
    assert_eq!(checked(TENSOR, script, &[3]).launches().len(), 2);
}

#[test]
fn a_global_precompute_in_a_block_is_redone_each_time() {
    let kernel = "kernel Steps(a: mut [i32; n]);
        domain { [t, i]: 0 <= t < 3 and 0 <= i < n }; f(x) := a[x] * 3 + t;
        for t { let next = f(n - 1 - i); a[i] = next; }";
    let script = format!("{SPREAD} precompute(f, space = global); tag_inames(f_x: g.0);");
    assert_eq!(checked(kernel, &script, &[20]).loops_called("t"), 0);
}

#[test]
fn an_early_fetch_goes_before_other_work() {
    let kernel = "kernel Late(a: [i32; n, 8], b: [i32; n, 8]) -> (out: [i32; n, 8]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 8 };
        let t[i] = a[e, i] * 2; out[e, i] = t[7 - i] + b[e, i];";
    let order = |early: bool| {
        let script = format!("tag_inames(e: g.0, i: l.0); add_prefetch(b[e, i], early = {early});");
        checked(kernel, &script, &[3]).order()
    };
    assert_eq!(order(false), "t b_fetch | out");
    assert_eq!(order(true), "b_fetch t | out");
    refused(kernel, "add_prefetch(b[e, i], early = 1);", "1", &["`true` or `false`"]);
}

#[test]
fn copies_are_sixteen_bytes_wide_unless_told_otherwise() {
    let kernel = "kernel Flip(a: [f32; n, 64]) -> (out: [f32; n, 64]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 64 }; out[e, i] = a[e, 63 - i];";
    let script = |option: &str| {
        format!(
            "tag_inames(e: g.0); split_iname(i, 16, inner_tag = l.0); add_prefetch(a[e, :]{option});"
        )
    };
    let nest = |option| checked(kernel, &script(option), &[3]).nest("a_fetch");
    assert_eq!(nest(""), "a_dim_1_lane:vec");
    assert_eq!(nest(", width = 2"), "round:unr a_dim_1_lane:vec");
    assert_eq!(nest(", width = 1"), "round:unr");
    refused(kernel, &script(", width = 5"), "5", &["1, 2, 4, 8 or 16"]);
}

#[test]
fn a_transposing_tile_is_padded_against_bank_conflicts() {
    let kernel = "kernel Turn(a: [f32; n, n]) -> (out: [f32; n, n]);
        domain { [i, j]: 0 <= i, j < n }; out[i, j] = a[j, i];";
    let script = "split_iname(i, 32, outer_tag = g.1); split_iname(i_inner, 4, inner_tag = l.1);
        split_iname(j, 32, outer_tag = g.0, inner_tag = l.0);
        add_prefetch(a, [i_inner, j_inner], width = 1);";
    let turn = checked(kernel, script, &[40]);
    assert_eq!(turn.storage("a_fetch").constant_strides(), Some((vec![33, 1], 33 * 32)));
}

#[test]
fn dead_local_memory_is_reused() {
    let kernel = "kernel Flips(a: [i32; n, 32]) -> (out: [i32; n, 32]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 32 };
        f(x) := a[e, x] + 1; g(x) := f(31 - x) * 3; h(x) := g(31 - x) + 2;
        out[e, i] = h(31 - i);";
    let stages = "tag_inames(i: l.0); precompute(h); precompute(g); precompute(f);";
    let flips = checked(kernel, &format!("tag_inames(e: g.0); {stages}"), &[3]);
    assert_eq!((flips.order().as_str(), flips.local_bytes()), ("f | g | h | out", 2 * 32 * 4));
    assert!(flips.case.report.contains("f: [i32; 32], local, in the storage of h\n"));
    let looped = checked(kernel, stages, &[3]);
    assert_eq!((looped.barriers(), looped.local_bytes()), (4, 2 * 32 * 4));
}

#[test]
fn a_gathers_indices_can_be_staged() {
    let kernel = "kernel Gather(a: [i32; 256], ix: [u8; n]) -> (out: [i32; n]);
        domain { [i]: 0 <= i < n }; out[i] = a[ix[i]];";
    checked(kernel, &format!("{SPREAD} add_prefetch(ix, [i_inner]);"), &[20]);
    refused(kernel, "add_prefetch(a[:]);", "a[:]", &["read from an array"]);
}

#[test]
fn a_value_that_can_fault_stays_under_its_condition() {
    let kernel = "kernel Safe(a: [i32; 8], b: [i32; 8]) -> (out: [i32; 8]);
        domain { [i]: 0 <= i < 8 }; q(x) := a[x] / b[x];
        out[i] = if b[i] != 0 { q(i) } else { 0 };";
    refused(kernel, "precompute(q, [i]);", "precompute", &["`q` can fault"]);
    let case = compiled(kernel, "add_prefetch(a, [i]); add_prefetch(b, [i]);").case;
    let out = case.array("a", &[6; 8]).array("b", &[0, 1, 2, 3, 0, 6, 0, -1]).run();
    assert_eq!(out.get::<i32>("out"), [0, 6, 3, 2, 0, 1, 0, -6]);
}

#[test]
fn bad_staging_is_refused() {
    refused(DOUBLE, "add_prefetch(a, [i]);", "add_prefetch", &["`i`", "split_iname"]);
    refused(DOUBLE, "add_prefetch(a[:, :]);", "a[", &["`a` takes 1 index"]);
    refused(DOUBLE, "add_prefetch(a, [1]);", "1", &["no axis 1"]);
    refused(DOUBLE, "precompute(a, [i]);", "a", &["add_prefetch"]);
    refused(SMOOTH, "add_prefetch(f, [i]);", "f", &["is a rule", "precompute"]);
    refused(TENSOR, "precompute(row);", "row", &["did you mean `rows`"]);
    refused(TENSOR, "precompute(rows); precompute(rows);", "rows", &["already precomputed"]);
    refused(TENSOR, "precompute(rows, name = u);", "u", &["taken"]);
}

//! Kernels whose automatic schedules must be of the right kind.

use crate::scheduled::{checked, compiled};
use kernel_compiler::tree::Space;
use kernel_ir::spec::{HostStep, Target, Variant};
use test_support::Case;

#[test]
fn each_total_over_small_blocks_is_shared_among_groups() {
    let kernel = "kernel Totals(a: [i32; n, 8, 8]) -> (most: i32, all: i32);
        domain { [e, i, j]: 0 <= e < n and 0 <= i, j < 8 };
        most = reduce_max([e, i, j], a[e, i, j]); all = sum([e, i, j], a[e, i, j]);";
    let totals = checked(kernel, "auto;", &[0, 300]);
    for part in ["most_part", "all_part"] {
        assert_eq!(totals.storage(part).space, Space::Global);
    }
    assert!(totals.items() >= 64 && !totals.launches()[0].groups.is_empty());
}

#[test]
fn a_sum_that_reuses_no_input_gets_no_register_tile() {
    let kernel = "kernel Lines(g: [i32; n, n, n], d: [i32; n, n]) -> (out: [i32; n, n]);
        domain { [i, j, m]: 0 <= i, j, m < n };
        out[i, j] = sum(m, d[m, i] * d[m, j] * g[i, m, j]);";
    assert!(!compiled(kernel, "auto;").case.report.contains("add_prefetch"));
}

#[test]
fn a_long_sum_inside_a_short_one_gets_a_work_item_for_each_result() {
    let kernel =
        "kernel Near(a: [i32; n], first: [i32; 3, n], end: [i32; 3, n]) -> (out: [i32; n]);
        domain { [t, run]: 0 <= t < n and 0 <= run < 3 };
        domain { [s]: first[run, t] <= s < end[run, t] };
        out[t] = sum(run, sum(s, a[s]));";
    assert!(!compiled(kernel, "auto;").nest("out").contains("t_inner"));
}

#[test]
fn a_sum_tagged_l_auto_asks_for_its_work_items() {
    let kernel = "kernel Blocks(a: [i32; n, 4, 8]) -> (out: [i32; n]);
        domain { [e, i, j]: 0 <= e < n and 0 <= i < 4 and 0 <= j < 8 };
        out[e] = sum([i, j], a[e, i, j]);";
    assert_eq!(checked(kernel, "tag_inames(e: g.0, i: l.auto, j: l.auto);", &[3]).items(), 32);
}

#[test]
fn a_short_sum_along_memory_is_staged_or_shared() {
    let kernel = "kernel Own(a: [i32; n, 9, 9], x: [i32; n, 9]) -> (out: [i32; n, 9]);
        domain { [e, i, j]: 0 <= e < n and 0 <= i, j < 9 };
        out[e, i] = sum(j, a[e, i, j] * x[e, j]);";
    assert_eq!(checked(kernel, "auto;", &[17]).order(), "a_fetch | out");
    let kernel = "kernel Norms(a: [i32; n, 5, 5, 5]) -> (out: [i32; n]);
        domain { [e, i, j, k]: 0 <= e < n and 0 <= i, j, k < 5 };
        out[e] = sum([i, j, k], a[e, i, j, k] * a[e, i, j, k]);";
    assert_eq!(checked(kernel, "auto;", &[7]).nest("out_part"), "");
}

#[test]
fn lines_stay_loops_over_a_table_too_large_for_the_registers() {
    let kernel = |n| {
        format!(
            "kernel Both(u: [i32; K, {n}, {n}], D: [i32; {n}, {n}]) -> (out: [i32; K, {n}, {n}]);
            domain {{ [e, i, j, m]: 0 <= e < K and 0 <= i, j, m < {n} }};
            across(a, b) := sum(m, D[b, m] * u[e, a, m]);
            out[e, i, j] = sum(m, D[i, m] * across(m, j));"
        )
    };
    assert_eq!(compiled(&kernel(8), "auto;").nest("across"), "across_b:unr");
    let rolled = checked(&kernel(17), "auto;", &[7]);
    assert_eq!(rolled.nest("across"), "across_b");
    assert!(rolled.case.source(Target::Cuda).contains("#pragma unroll 1\n"));
}

#[test]
fn a_few_contractions_of_inputs_are_made_point_by_point() {
    let kernel = "kernel Slopes(u: [i32; K, 6, 6], w: [i32; K, 6, 6], D: [i32; 6, 6])
            -> (out: [i32; K, 6, 6]);
        domain { [e, i, j, m]: 0 <= e < K and 0 <= i, j, m < 6 };
        out[e, i, j] = w[e, i, j] * sum(m, D[i, m] * u[e, m, j]) + sum(m, D[j, m] * u[e, i, m]);";
    let points = checked(kernel, "auto;", &[7]);
    assert!(points.nest("out").is_empty() && points.barriers() <= 1 && points.items() % 36 == 0);
}

#[test]
fn a_recurrence_along_memory_goes_through_local_memory_in_pieces() {
    let kernel = "kernel Filter(a: [i32; n, m]) -> (y: [i32; n, m]);
        domain { [r, t]: 0 <= r < n and 0 <= t < m };
        for t { y[r, t] = a[r, t] + if t > 0 { 3 * y[r, t - 1] } else { 0 }; }";
    let filter = checked(kernel, "auto;", &[0, 67]);
    assert_eq!([filter.storage("a_fetch").space, filter.storage("y_buf").space], [Space::Local; 2]);
}

#[test]
fn results_that_share_their_terms_share_a_work_item() {
    let kernel = "kernel Pairs(x: [i32; n], y: [i32; m]) -> (near: [i32; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < m }; near[i] = reduce_min(j, abs(x[i] - y[j]));";
    let script = &checked(kernel, "auto;", &[35]).case.spec().variants[0].script.clone();
    assert!(script.contains("split_iname(i_inner, ") && script.contains("ilp"), "{script}");
}

#[test]
fn every_parallel_loop_of_a_map_gets_groups() {
    let kernel = "kernel Turn(a: [i32; n, m, p, q, r]) -> (b: [i32; q, p, m, n, r]);
        b = einsum(\"ijklt->lkjit\", a);";
    let turned = checked(kernel, "auto;", &[3]);
    assert_eq!(turned.launches()[0].groups.len(), 5);
    let case = ["n", "m", "p", "q", "r"].into_iter().zip([2, 3, 4, 5, 70]);
    case.fold(turned.case, |case, (name, value)| case.size(name, value)).check_random();
}

#[test]
fn a_table_times_each_block_is_a_matrix_product_inside_the_operator() {
    for nodes in [24, 21] {
        let kernel = format!(
            "kernel Gradient(u: [f64; n, {nodes}], D: [f64; 2, {nodes}, {nodes}], J: [f64; n, 2]) -> (g: [f64; n, {nodes}]);
            domain {{ [e, i, r, j]: 0 <= e < n and 0 <= r < 2 and 0 <= i, j < {nodes} }};
            along(s, p) := sum(j, D[s, p, j] * u[e, j]); g[e, i] = sum(r, J[e, r] * along(r, i));"
        );
        let gradient = checked(&kernel, "auto;", &[35]);
        assert_eq!((gradient.launches().len(), gradient.storage("along").space), (1, Space::Local));
        assert!(gradient.case.source(Target::Cuda).contains("mma.sync"));
    }
}

#[test]
fn rows_of_scratch_memory_are_interleaved() {
    let kernel = "kernel Smooth(a: [i32; m], rows: [i32; n]) -> (y: [i32; n]);
        domain { [b, i, j]: 0 <= b < n and 0 <= i, j < m };
        for b { let row[j] = rows[b] + j; for i { for j { row[j] = row[j] / 2 + a[i]; } } y[b] = sum(j, row[j]); }";
    let smooth = checked(kernel, "split_iname(b, 32, outer_tag = g.0, inner_tag = l.0);", &[9, 40]);
    assert!(smooth.case.report.contains("row: [i64; max(0, m), max(0, n)], scratch"));
}

#[test]
fn the_interior_of_a_stencil_with_tests_for_its_edges_has_its_own_code() {
    let kernel = "kernel Padded(a: [i32; n, m], w: [i32; 3, 3]) -> (out: [i32; n, m]);
        domain { [i, j, p, q]: 0 <= i < n and 0 <= j < m and 0 <= p, q < 3 };
        out[i, j] = if i == 0 { 7 } else { sum([p, q],
            if 1 <= i + p && i + p <= n && 1 <= j + q && j + q <= m { w[p, q] * a[i + p - 1, j + q - 1] } else { 0 }) };";
    let plain = checked(
        kernel,
        "tag_inames(i: g.1, p: unr, q: unr); split_iname(j, 8, outer_tag = g.0, inner_tag = l.0);",
        &[1, 2, 11],
    );
    assert_eq!(plain.versions(), 1);
    assert!(plain.case.report.contains("with a second copy for 0 < "), "{}", plain.case.report);
    checked(kernel, "auto;", &[2, 37]);
}

#[test]
fn the_host_may_run_a_loop_over_time_that_has_few_members_round_it() {
    let case = Case::new(
        "kernel Members(a: mut [i32; k, n + 1], steps: usize);
        domain { [t, s, i]: 0 <= t < steps and 0 <= s < k and 0 <= i < n };
        for t { let d[s, i] = a[s, i + 1] - a[s, i]; a[s, i] += d[s, i]; }",
    );
    let on_host = |variant: &&Variant| {
        variant.launches.steps.iter().any(|step| matches!(step, HostStep::Repeat { .. }))
    };
    let variants = Vec::from_iter(case.spec().variants.iter().filter(|each| each.is_for(true)));
    assert!(variants.iter().any(on_host) && !variants.iter().all(on_host), "{}", case.report);
    case.size("k", 3).size("n", 40).size("steps", 2).check_random();
}

#[test]
fn statements_of_unlike_sizes_get_a_small_group_and_their_tables_by_value() {
    let kernel = "kernel Ends(u: [i32; n, 4, 4], E: [i32; 2, 4]) -> (out: [i32; n, n, 4, 4]);
        domain { [x, e, s, i, j, m]: 0 <= x, e < n and 0 <= s < 2 and 0 <= i, j, m < 4 };
        let ends[x, e, s, j] = sum(m, E[s, m] * u[(e + x) % n, m, j]);
        out[x, e, i, j] = sum(s, E[s, i] * ends[x, e, s, j]);";
    let ends = checked(kernel, "auto;", &[9]);
    assert_eq!((ends.items(), ends.tree.by_value.len()), (64, 1));
}

#[test]
fn a_group_reuses_its_own_scratch_memory_at_each_step() {
    let kernel = "kernel Chains(p: [i32; m, m], y: [i32; n, T]) -> (last: [i32; n, m]);
        domain { [b, t, i, j]: 0 <= b < n and 0 <= t < T and 0 <= i, j < m };
        for b { for t { let next[j] = sum(i, last[b, i] * p[i, j]) + y[b, t]; last[b, j] = next[j] % 7; } }";
    for script in ["auto;", "tag_inames(b: g.0); split_iname(j, 4, inner_tag = l.0);"] {
        let chains = checked(kernel, script, &[5, 9]);
        let shape = &chains.storage("next").shape;
        assert_eq!(
            shape.iter().filter(|extent| extent.as_constant().is_none()).count(),
            2,
            "{script}"
        );
    }
}

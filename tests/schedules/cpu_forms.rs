//! The automatic schedules for CPUs, through the host's C compiler and an OpenCL driver.

use kernel_ir::spec::Serves;
use kernel_runtime::ErrorKind;
use test_support::Case;

/// The kernel with a plain schedule for GPUs, and the script that it gets for CPUs.
fn automatic(kernel: &str) -> (Case, String) {
    let case = Case::new(&format!("{kernel} transforms gpu {{}}"));
    let mut variants = case.spec().variants.iter();
    let script = variants.find(|variant| variant.serves == Serves::Cpu).unwrap().script.clone();
    (case, script)
}

#[test]
fn short_rows_share_a_vector() {
    for (ty, n) in [("f32", 5), ("i32", 6), ("f64", 4)] {
        let (case, script) = automatic(&format!(
            "kernel Rows(u: [{ty}; K, {n}, {n}], D: [{ty}; {n}, {n}]) -> (out: [{ty}; K, {n}, {n}]);
            domain {{ [e, i, j, m]: 0 <= e < K and 0 <= i, j, m < {n} }};
            out[e, i, j] = sum(m, D[i, m] * u[e, m, j] + D[j, m] * u[e, i, m]);"
        ));
        assert!(script.contains("join_inames([i, j], i_j, tag = vec)"), "{script}");
        case.size("K", 3).check_random();
    }
}

#[test]
fn a_last_vector_overlaps_only_where_that_changes_nothing() {
    for (ty, n) in [("i32", 7), ("i32", 11), ("i32", 31), ("i64", 13)] {
        let case = Case::new(&format!(
            "kernel Tail(a: [{ty}; K, {n}], b: mut [{ty}; K, {n}]) -> (out: [{ty}; K, {n}]);
            domain {{ [e, i]: 0 <= e < K and 0 <= i < {n} }};
            out[e, i] = 3 * a[e, i] + b[e, i];
            b[e, i] = b[e, i] + a[e, i];
            transforms cpu {{ tag_inames(e: g.0, i: vec); }} transforms gpu {{}}"
        ));
        assert!(case.report.contains("vec"), "{}", case.report);
        case.size("K", 3).check_random();
    }
}

#[test]
fn a_sum_down_columns_is_shared_among_groups() {
    let (case, script) = automatic(
        "kernel Columns(a: [i32; m, n]) -> (out: [i32; n]);
        domain { [i, j]: 0 <= i < m and 0 <= j < n };
        out[j] = sum(i, a[i, j]);",
    );
    assert!(script.contains("split_iname(i, 256, outer_tag = g.1)"), "{script}");
    case.size("m", 259).size("n", 19).check_random();
}

#[test]
fn a_sums_loops_follow_memory_however_they_are_written() {
    let (case, script) = automatic(
        "kernel Planes(a: [i32; n, m, l]) -> (out: [i32; n]);
        domain { [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < l };
        out[i] = sum([k, j], a[i, j, k]);",
    );
    assert!(script.starts_with("prioritize_loops(j, k);"), "{script}");
    case.size("n", 2).size("m", 3).size("l", 37).check_random();
}

#[test]
fn recurrences_go_side_by_side() {
    let (case, script) = automatic(
        "kernel Chains(a: [i32; n, 40]) -> (out: [i32; n, 40]);
        domain { [e, k]: 0 <= e < n and 0 <= k < 40 };
        for k { out[e, k] = a[e, k] + if k > 0 { 3 * out[e, k - 1] } else { 0 }; }",
    );
    assert!(script.contains("split_iname(e_inner, 32, inner_tag = vec)"), "{script}");
    case.size("n", 35).check_random();
}

#[test]
fn a_row_that_data_picks_is_loaded_as_a_vector() {
    let (case, script) = automatic(
        "kernel Pick(which: [i32; n, 2], a: [i32; 3, 8]) -> (out: [i32; n, 8]);
        domain { [e, k, c]: 0 <= e < n and 0 <= k < 2 and 0 <= c < 8 };
        out[e, c] = sum(k, a[which[e, k], c]);",
    );
    assert!(script.contains("tag_inames(c: vec)"), "{script}");
    let case = case.size("n", 2).array("a", &Vec::from_iter(0..24));
    let case = case.array("which", &[2, 0, 1, 2]);
    let expected = Vec::from_iter([16, 24].into_iter().flat_map(|row| (row..).step_by(2).take(8)));
    assert_eq!(case.run().get::<i32>("out"), expected);
    case.array("which", &[2, 0, 3, 2]).fails(ErrorKind::Fault, "`a`");
}

#[test]
fn the_components_of_a_long_sum_share_its_terms() {
    let (case, script) = automatic(
        "kernel Pull(x: [i32; n, 3]) -> (f: [i32; n, 3]);
        domain { [i, j, c]: 0 <= i, j < n and 0 <= c < 3 };
        f[i, c] = sum(j, abs(x[j, 0] - x[i, 0]) * (x[j, c] - x[i, c]));",
    );
    assert!(script.contains("tag_inames(c: ilp)") && script.contains("vec"), "{script}");
    case.size("n", 19).check_random();
}

mod native {
    #[test]
    fn the_panels_of_a_large_product_share_a_copy_of_the_other_operand() {
        let (case, script) = super::automatic(
            "kernel Product(a: [i32; n, l], b: [i32; l, m]) -> (c: [i32; n, m]);
            domain { [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < l };
            c[i, j] = sum(k, a[i, k] * b[k, j]);",
        );
        assert!(
            script.contains("add_prefetch(a, ") && script.contains("add_prefetch(b, "),
            "{script}"
        );
        case.on_own_targets().size("n", 139).size("m", 261).size("l", 131).check_random();
    }
}

#[test]
fn groups_that_read_the_same_shifted_rows_follow_one_another() {
    let (case, script) = automatic(
        "kernel Stack(rows: [i32; m, n + 2], shift: [i32; l, m]) -> (out: [i32; l, n]);
        domain { [k, i, j]: 0 <= k < l and 0 <= i < n and 0 <= j < m };
        out[k, i] = sum(j, rows[j, i + shift[k, j]]);",
    );
    assert!(script.contains("tag_inames(k: g.0)"), "{script}");
    let rows = Vec::from_iter(0..2 * 34);
    let case = case.size("l", 2).size("m", 2).size("n", 32).array("rows", &rows);
    let case = case.array("shift", &[0, 2, 1, 0]);
    let sums = [36, 35].map(|first| (0..32).map(move |i| first + 2 * i));
    case.run_each(|out| {
        assert!(out.get::<i32>("out").into_iter().eq(sums.clone().into_iter().flatten()))
    });
    let case = case.array("shift", &[0, 3, 1, 0]);
    case.fails(ErrorKind::Fault, "`rows`");
    case.array("shift", &[0, 2, -1, 0]).fails(ErrorKind::Fault, "`rows`");
}

#[test]
fn a_gathered_row_is_one_vector() {
    let (case, script) = automatic(
        "kernel Lengths(table: [i32; m, 3], at: [i32; n, 4]) -> (out: [i32; n]);
        domain { [p, c, d]: 0 <= p < n and 0 <= c < 4 and 0 <= d < 3 };
        for p {
            let total[d] = sum(c, table[at[p, c], d]);
            out[p] = sum(d, total[d] * total[d]);
        }",
    );
    assert!(script.contains("tag_inames(d: vec"), "{script}");
    let case = case.size("m", 2).size("n", 2).array("table", &[1, 2, 3, 0, -1, 1]);
    let case = case.array("at", &[0, 0, 0, 1, 1, 1, 1, 1]);
    case.run_each(|out| assert_eq!(out.get::<i32>("out"), [9 + 25 + 100, 16 + 16]));
}

#[test]
fn short_rows_of_unknown_length_are_summed_side_by_side() {
    let (case, _) = automatic(
        "kernel Totals(a: [i32; n, m]) -> (out: [i32; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < m };
        out[i] = sum(j, a[i, j]);",
    );
    assert!(case.report.contains("split_iname(i_inner, 4, inner_tag = ilp)"), "{}", case.report);
    case.size("n", 7).size("m", 5).check_random();
}

mod large {
    use kernel_runtime::{Schedules, kernel};

    kernel! {
        kernel Odd() -> (out: [i32; 5000003]);
        domain { [i]: 0 <= i < 5000003 };
        out[i] = 2 * i + 1;
    }

    #[test]
    fn an_output_larger_than_the_cache_is_streamed() {
        assert!(Odd::CPU_SCRIPT.contains("stream_stores(out)"), "{}", Odd::CPU_SCRIPT);
        test_support::each_queue(|queue| {
            let out = Odd::launch(&queue.with_schedules(Schedules::Cpu))?.to_vec()?;
            assert!(out.into_iter().eq((0..5_000_003).map(|i| 2 * i + 1)));
            Ok(())
        });
    }
}

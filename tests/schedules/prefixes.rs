//! Prefix and suffix reductions, `reduce`, and extremes over several indices.

use crate::scheduled::{checked, refused, text};
use kernel_runtime::ErrorKind;
use test_support::{Case, assert_close, is_simulated};

const CUMSUM: &str = "kernel Cumsum(a: [i32; n]) -> (s: [i32; n]);
    domain { [i, j]: 0 <= i < n and 0 <= j <= i };
    s[i] = sum(j, a[j]);";

/// Small tiles, so that small sizes have several chunks.
const FORMS: [&str; 4] = [
    "block_prefixes([2, 3], tiles = 1);",
    "block_prefixes([4], tiles = 3, wide = true);",
    "block_prefixes([], tiles = 5);",
    "block_prefixes([3, 2, 2], doubling = true);",
];

fn has_no_prefix_left(case: &Case) -> bool {
    case.warnings.is_empty()
        && case.spec().variants.iter().all(|each| each.script.starts_with("block_prefixes"))
}

#[test]
fn a_prefix_sum_is_right_across_tiles_and_chunks() {
    let mut case = Case::new(CUMSUM);
    assert!(has_no_prefix_left(&case));
    for n in if is_simulated() { &[0, 4100][..] } else { &[0, 1, 4096, 70_001] } {
        let a = Vec::from_iter((0..*n).map(|i| i % 11 - 4));
        let sums = a.iter().scan(0, |total, a| Some(*total + a).inspect(|next| *total = *next));
        let sums = Vec::from_iter(sums);
        case = case.size("n", *n as usize).array("a", &a);
        case.run_each(|got| assert_eq!(got.get::<i32>("s"), sums));
    }
}

#[test]
fn the_automatic_script_pastes_back() {
    let case = Case::new(CUMSUM);
    let first = &case.spec().variants[0];
    let pasted = Case::new(&format!("{CUMSUM} transforms gpu {{ {} }}", first.script));
    assert_eq!(pasted.spec().variants[0].sources, first.sources);
}

#[test]
fn a_block_that_names_the_loops_keeps_them() {
    let scheduled = checked(CUMSUM, "split_iname(j, 4); auto;", &[9]);
    assert_eq!(scheduled.loops_called("j_inner"), 1);
}

#[test]
fn every_kind_of_reduction_runs_in_both_directions() {
    let kernel = "kernel All(a: [i32; n], z: [c32; n]) -> (p: [i64; 7, n], w: [c32; n]);
        domain { [i, j, k]: 0 <= i < n and 0 <= j < i and i <= k < n };
        p[0, i] = product(j, a[j] | 1);
        p[1, i], p[2, i] = reduce_min(j, a[j]), reduce_max(k, a[k]);
        p[3, i], p[4, i] = any(j, a[j] == 9), all(k, a[k] > -9);
        p[5, i], p[6, i] = argmin(k, a[k]), argmax(j, a[j]);
        w[i] = sum(k, z[k]);";
    checked(kernel, FORMS[0], &[0, 1, 41]);
}

#[test]
fn prefixes_run_along_any_axis_and_inside_each_other() {
    let table = "kernel Table(a: [f32; n, m]) -> (s: [f32; n, m], t: [f32; n, m]);
        domain { [i, j, k, l]: 0 <= j <= i < n and 0 <= l <= k < m };
        s[i, k] = sum([j, l], a[j, l]);
        t[i, k] = sum(j, a[j, k]) / (i + 1);";
    let case = Case::new(&text(table, FORMS[1])).size("n", 15).size("m", 26);
    let got = case.array("a", &[1f32; 15 * 26]).run();
    let areas = Vec::from_iter((0..15 * 26).map(|at| f64::from((at / 26 + 1) * (at % 26 + 1))));
    assert_close(&got.get::<f32>("s"), &areas, 0.0);
    assert_close(&got.get::<f32>("t"), &[1.0; 15 * 26], 1e-6);
}

const RECURRENCE: &str = "fn then(f, g) { (f.0 * g.0, f.1 * g.0 + g.1) }
    kernel Recur(m: [f64; n], a: [f64; n]) -> (x: [f64; n], y: [f64; n], last: f64);
    domain { [i, j, k, l]: 0 <= j <= i < n and i <= k < n and 0 <= l < n };
    x[i] = reduce(j, (m[j], a[j]), (1, 0), then).1;
    y[i] = reduce(k, (m[k], a[k]), (1, 0), then).1;
    last = reduce(l, (m[l], a[l]), (1, 0), then).1;";

#[test]
fn reduce_keeps_the_order_of_its_terms() {
    let m = Vec::from_iter((0..37).map(|i| 1.5 - f64::from(i % 5) / 2.0 + 0.125));
    let a = Vec::from_iter((0..37).map(|i| f64::from(i % 7)));
    let run = |range: std::ops::Range<usize>| range.fold(0.0, |x, i| m[i] * x + a[i]);
    for script in ["", FORMS[0], FORMS[2], FORMS[3]] {
        let case = Case::new(&text(RECURRENCE, script)).on_own_targets().size("n", 37);
        let got = case.array("m", &m).array("a", &a).run();
        assert_close(&got.get::<f64>("x"), &Vec::from_iter((0..37).map(|i| run(0..i + 1))), 1e-12);
        assert_close(&got.get::<f64>("y"), &Vec::from_iter((0..37).map(|i| run(i..37))), 1e-12);
        assert_close(&got.get::<f64>("last"), &[run(0..37)], 1e-12);
    }
}

#[test]
fn a_segmented_scan_starts_again_at_each_flag() {
    let case = Case::new(
        "fn segmented(a, b) { (if b.1 { b.0 } else { a.0 + b.0 }, a.1 || b.1) }
        kernel Segments(a: [i32; n], flag: [bool; n]) -> (s: [i32; n]);
        domain { [i, j]: 0 <= j <= i < n };
        s[i], _ = reduce(j, (a[j], flag[j]), (0, false), segmented);",
    );
    assert!(has_no_prefix_left(&case));
    let n = if is_simulated() { 2100 } else { 40_000 };
    let flag = Vec::from_iter((0..n).map(|i| i % 2500 == 0));
    let case = case.on_own_targets().size("n", n).array("a", &vec![1; n]).array("flag", &flag);
    assert_eq!(case.run().get::<i32>("s"), Vec::from_iter((0..n as i32).map(|i| i % 2500 + 1)));
}

#[test]
fn compaction_keeps_the_order() {
    let case = Case::new(
        "kernel Compact(a: [f32; n]) -> (kept: [f32; n]);
        domain { [i, j]: 0 <= j < i < n and 0 <= i };
        if a[i] > 0 {
            let place = sum(j, a[j] > 0);
            unique kept[place] = a[i];
        }",
    );
    assert!(has_no_prefix_left(&case));
    let a = Vec::from_iter((0..2500).map(|i| (i * 7 % 13 - 6) as f32));
    let mut kept = Vec::from_iter(a.iter().copied().filter(|a| *a > 0.0));
    kept.resize(a.len(), 0.0);
    assert_eq!(
        case.on_own_targets().size("n", a.len()).array("a", &a).run().get::<f32>("kept"),
        kept
    );
}

#[test]
fn a_recurrence_is_not_a_prefix() {
    let case = Case::new(
        "kernel Doubling(x: mut [f32; n]);
        domain { [i, j]: 0 <= j < i < n };
        x[i] = sum(j, x[j]);",
    );
    assert!(case.spec().variants.iter().all(|each| !each.script.contains("block_prefixes")));
    let got = case.on_own_targets().size("n", 5).array("x", &[1f32; 5]).run();
    assert_eq!(got.get::<f32>("x"), [1.0, 1.0, 2.0, 4.0, 8.0]);
}

#[test]
fn the_reference_names_a_broken_promise() {
    let with = |identity: &str, body: &str| {
        let case = Case::new(&format!(
            "fn both(a, b) {{ {body} }}
            kernel Fold(a: [f64; 8]) -> (s: f64);
            domain {{ [j]: 0 <= j < 8 }};
            s = reduce(j, a[j], {identity}, both);"
        ));
        let error = case.array("a", &[3.0, 1.0, 4.0, 1.0, 5.0, 9.0, 2.0, 6.0]).reference_error();
        assert_eq!(error.kind(), ErrorKind::Fault);
        error.to_string()
    };
    assert!(with("0", "a - b").contains("not associative"));
    assert!(with("1", "a + b").contains("identity"));
}

#[test]
fn an_extreme_over_several_indices_gives_each_position() {
    let case = Case::new(
        "kernel Peak(a: [f32; n, m]) -> (at: [i64; 4], least: f32);
        domain { [j, k]: 0 <= j < n and 1 <= k < m };
        least, at[0], at[1] = argmin([j, k], a[j, k]);
        at[2], at[3] = argmax([k, j], a[j, k]);",
    );
    let a = [-9f32, 2.0, 7.0, 9.0, 7.0, 1.0, 0.0, 1.0, 3.0];
    let case = case.on_own_targets().size("n", 3).size("m", 3).array("a", &a);
    let got = case.run();
    assert_eq!((got.get::<i64>("at"), got.get::<f32>("least")), (vec![1, 2, 1, 1], vec![1.0]));
    assert_eq!(case.size("m", 1).array("a", &a[..3]).run().get::<i64>("at"), [-1; 4]);
}

#[test]
fn a_blocking_has_limits() {
    refused(CUMSUM, "block_prefixes([1]);", "1", &["from 2"]);
    refused(CUMSUM, "block_prefixes([], tiles = 1);", "block_prefixes", &["a chunk from 2"]);
}

#[test]
fn a_count_that_one_iteration_stores_leaves_the_others_free() {
    let case = Case::new(
        "kernel Compact(a: [i32; n]) -> (kept: [i32; n], count: i32);
        domain { [i, j]: 0 <= i < n and 0 <= j < i };
        for i {
            let place = sum(j, a[j] % 2);
            if a[i] % 2 == 1 { unique kept[place] = a[i]; }
            if i == n - 1 { count = place + a[i] % 2; }
        }",
    );
    assert!(has_no_prefix_left(&case));
    let got = case.on_own_targets().size("n", 5).array("a", &[3, 4, 5, 6, 7]).run();
    assert_eq!((got.get::<i32>("kept"), got.get::<i32>("count")), (vec![3, 5, 7, 0, 0], vec![3]));
}

#[test]
fn an_end_may_stride_and_start_anywhere() {
    let squares = |first: i64, last: i64| (first..=last).map(|j| j * j).sum::<i64>();
    for (sweep, first, stride) in [(0, 0, 2), (4, -1, 2), (1, 3, 1), (0, 1, 3)] {
        let case = Case::new(&format!(
            "kernel Squares(n: usize) -> (out: [i64; n]);
            domain {{ [i]: {sweep} <= i < n + {sweep} }};
            domain {{ [j]: {first} <= j <= {stride} * (i - {sweep}) + {first} }};
            out[i - {sweep}] = sum(j, j * j);"
        ));
        assert!(has_no_prefix_left(&case));
        let expected = Vec::from_iter((0..70).map(|i| squares(first, stride * i + first)));
        assert_eq!(case.on_own_targets().size("n", 70).run().get::<i64>("out"), expected);
    }
}

#[test]
fn a_short_prefix_runs_under_the_users_own_tags() {
    let kernel = "fn segmented(a, b) { (if b.1 { b.0 } else { a.0 + b.0 }, a.1 || b.1) }
        kernel Short(a: [i32; 17], flag: [bool; 17]) -> (s: [i32; 2, 17], at: [i32; 17]);
        domain { [k, i, j]: 0 <= k < 2 and 0 <= j <= i < 17 };
        s[k, i] = k + reduce(j, (a[j], flag[j]), (0, false), segmented).0;
        at[i] = argmax(j, abs(a[j]));";
    for script in
        ["tag_inames(i: l.0);", "tag_inames(k: l.1, i: l.0);", "tag_inames(k: g.0, i: l.0);"]
    {
        checked(kernel, script, &[]);
    }
}

#[test]
fn the_report_says_why_a_prefix_under_the_users_directives_is_not_blocked() {
    let kernel = "kernel Running(a: [i32; n]) -> (s: [i32; n]);
        domain { [i, j]: 0 <= j <= i < n };
        s[i] = sum(j, a[j]);";
    let running = checked(kernel, "split_iname(j, 4); auto;", &[9]);
    assert!(running.case.report.contains("blocking the prefixes: "), "{}", running.case.report);
}

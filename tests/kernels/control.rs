//! Blocks, barriers, reductions, atomics and everything that data decides.

use kernel_runtime::ErrorKind;
use test_support::{Case, assert_close};

const TILED: &str = "transforms { split_iname(i, 8, outer_tag = g.0, inner_tag = l.0); }";

#[test]
fn two_sums_share_a_split_index_with_slabs() {
    let case = Case::new(
        "kernel Moments(q: [f64; m, n], u: f64) -> (f: [f64; n], df: [f64; n]);
        domain { [i, k]: 0 <= i < n and 0 <= k < m }; assume m >= 1;
        f[i] = sum(k, q[k, i] * u); df[i] = sum(k, q[k, i]);
        transforms {
            split_iname(k, 4, inner_tag = unr, slabs = (0, 1));
            prioritize_loops(i, k_outer, k_inner);
        }",
    );
    let q = Vec::from_iter((0..14).map(f64::from));
    let out = case.size("m", 7).size("n", 2).array("q", &q).scalar("u", 0.5).run();
    assert_eq!(out.get::<f64>("df"), [42.0, 49.0]);
    assert_eq!(out.get::<f64>("f"), [21.0, 24.5]);
}

#[test]
fn conditionals_choose_with_no_domain() {
    let case = Case::new(
        "kernel Choose() -> (y1: f64, y2: i32, y3: i32);
        let some = 3.25; let none = 0.0;
        y1 = if some as bool { 1729 } else { 1.414 };
        y2 = if 2.5 != 0 { 42 } else { 13 };
        y3 = if none as bool { 127 } else { 128 };",
    );
    let out = case.run();
    assert_eq!((out.get("y1"), out.get("y2"), out.get("y3")), (vec![1729.0], vec![42], vec![128]));
}

#[test]
fn an_empty_conditional_does_nothing() {
    let case = Case::new("kernel Idle(x: mut [i32; 1]); let a = 1; if a > 0 { }");
    assert_eq!(case.array("x", &[5]).run().get::<i32>("x"), [5]);
}

#[test]
fn a_condition_is_tested_once_before_its_arms() {
    let case = Case::new(
        "kernel Flip(a: mut [i32; 4]) -> (b: [i32; 4]); domain { [i]: 0 <= i < 4 };
        if a[i] > 0 { a[i] = -a[i]; b[i] = 1; } else if a[i] == 0 { b[i] = 2; } else { b[i] = 3; }",
    );
    let out = case.array("a", &[4, 0, -2, 1]).run();
    assert_eq!((out.get("a"), out.get("b")), (vec![-4, 0, -2, -1], vec![1, 2, 3, 1]));
}

#[test]
fn a_global_barrier_lets_groups_read_each_other() {
    let case = Case::new(&format!(
        "kernel Reverse(a: [i32; n]) -> (c: [i32; n]); domain {{ [i]: 0 <= i < n }};
        let b[i] = 2 * a[i]; gbarrier; c[i] = b[n - 1 - i]; {TILED}"
    ));
    let out = case.size("n", 30).array("a", &Vec::from_iter(0..30)).run();
    assert_eq!(out.get::<i32>("c"), Vec::from_iter((0..30).rev().map(|n| 2 * n)));
}

#[test]
fn a_global_barrier_in_a_loop_steps_in_time() {
    for script in [TILED, ""] {
        let case = Case::new(&format!(
            "kernel Pascal(u: mut [i32; n], steps: usize);
            domain {{ [t, i]: 0 <= t < steps and 1 <= i < n }};
            for t {{ let next[i] = u[i - 1] + u[i]; gbarrier; u[i] = next[i]; gbarrier; }} {script}"
        ));
        let mut u = [0; 12];
        u[0] = 1;
        let out = case.size("n", 12).size("steps", 10).array("u", &u).run();
        assert_eq!(out.get::<i32>("u"), [1, 10, 45, 120, 210, 252, 210, 120, 45, 10, 1, 0]);
    }
}

#[test]
fn atomics_on_integers_and_floats() {
    let case = Case::new(&format!(
        "kernel Bins(b: [u8; n]) -> (h: [i32; 3], w: [u64; 3], x: [f32; 3], y: [f64; 3], s: [u8; 4]);
        domain {{ [i]: 0 <= i < n }};
        atomic h[b[i]] += 1; atomic w[b[i]] |= (1 as u64) << i; atomic x[b[i]] += 0.5;
        atomic y[b[i]] += i; atomic s[b[i]] += 20; {TILED}"
    ));
    let out = case.size("n", 60).array("b", &Vec::from_iter((0..60).map(|i| i % 3_u8))).run();
    assert_eq!(out.get::<i32>("h"), [20; 3]);
    assert_eq!(out.get::<u64>("w"), [0, 1, 2].map(|bin| (((1 << 60) - 1) / 7) << bin));
    assert_eq!(out.get::<f32>("x"), [10.0; 3]);
    assert_eq!(out.get::<f64>("y"), [570.0, 590.0, 610.0]);
    assert_eq!(out.get::<u8>("s"), [144, 144, 144, 0]);
}

const REDUCTIONS: &str = "
    kernel Reduce(a: [f32; n]) -> (s: f32, p: f32, lo: f32, hi: f32, least: f32, at_least: i64,
        most: f32, at_most: i64, some: bool, every: bool);
    domain { [i]: 0 <= i < n };
    s = sum(i, a[i]); p = product(i, a[i]); lo = reduce_min(i, a[i]); hi = reduce_max(i, a[i]);
    (least, at_least) = argmin(i, a[i]); (most, at_most) = argmax(i, a[i]);
    some = any(i, a[i] > 3); every = all(i, a[i] > 0);";

const ACROSS_ITEMS: &str = "transforms { split_iname(i, 8, inner_tag = l.0); }";

#[test]
fn every_reduction_in_sequence_and_in_parallel() {
    let mut a = [1.0_f32; 21];
    (a[3], a[17], a[9], a[12]) = (-2.0, -2.0, 4.0, 4.0);
    for script in ["transforms {}", ACROSS_ITEMS, ""] {
        let case = Case::new(&format!("{REDUCTIONS} {script}"));
        let case = if script.is_empty() { case.on_own_targets() } else { case };
        let case = case.size("n", 21).array("a", &a);
        let out = case.run();
        let floats = ["s", "p", "lo", "hi", "least", "most"].map(|name| out.get::<f32>(name)[0]);
        assert_eq!(floats, [21.0, 64.0, -2.0, 4.0, -2.0, 4.0]);
        assert_eq!(["at_least", "at_most"].map(|name| out.get::<i64>(name)[0]), [3, 9]);
        assert_eq!(["some", "every"].map(|name| out.get::<bool>(name)[0]), [true, false]);

        let out = case.size("n", 0).array::<f32>("a", &[]).run();
        let floats = ["s", "p", "lo", "hi"].map(|name| out.get::<f32>(name)[0]);
        assert_eq!(floats, [0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY]);
        assert_eq!(["at_least", "at_most"].map(|name| out.get::<i64>(name)[0]), [-1, -1]);
        assert_eq!(["some", "every"].map(|name| out.get::<bool>(name)[0]), [false, true]);
    }
}

#[test]
fn extremes_pass_over_nan() {
    for script in ["transforms {}", ACROSS_ITEMS] {
        let case = Case::new(&format!("{REDUCTIONS} {script}")).size("n", 4);
        let out = case.array("a", &[f32::NAN, 2.0, f32::NAN, 1.0]).run();
        assert_eq!(["lo", "hi", "least"].map(|name| out.get::<f32>(name)[0]), [1.0, 2.0, 1.0]);
        assert_eq!(["at_least", "at_most"].map(|name| out.get::<i64>(name)[0]), [3, 1]);
    }
}

#[test]
fn prefix_sums_as_a_reduction_and_as_a_recurrence() {
    let case = Case::new(
        "kernel Prefix(a: [i32; n]) -> (through: [i32; n], before: [i32; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j <= i };
        through[i] = sum(j, a[j]);
        let total = 0 as i32;
        for i { before[i] = total; total += a[i]; }",
    );
    let out = case.size("n", 300).array("a", &Vec::from_iter(1..=300)).run();
    assert_eq!(out.get::<i32>("through"), Vec::from_iter((1..=300).map(|n| n * (n + 1) / 2)));
    assert_eq!(out.get::<i32>("before"), Vec::from_iter((0..300).map(|n| n * (n + 1) / 2)));
}

#[test]
fn a_prefix_sum_by_blocks_is_parallel_and_linear() {
    let case = Case::new(
        "kernel Scan(a: [f32; n]) -> (out: [f32; n]);
        domain { [b, i]: 0 <= 256 * b < n and 0 <= i < 256 and 256 * b + i < n };
        let through[b] = sum(i, a[256 * b + i]);
        if b > 0 { through[b] += through[b - 1]; }
        out[256 * b + i] = a[256 * b + i]
            + if i > 0 { out[256 * b + i - 1] } else if b > 0 { through[b - 1] } else { 0 };",
    );
    for variant in &case.spec().variants {
        let spread = variant.launches.entries.iter().map(|entry| !entry.groups.is_empty());
        assert_eq!(Vec::from_iter(spread), [true, false, true], "{}", variant.script);
    }
    let out = case.size("n", 700).array("a", &[2.0_f32; 700]).run();
    assert_eq!(out.get::<f32>("out"), Vec::from_iter((1..=700).map(|n| 2.0 * n as f32)));
}

const CSR: &str = "
    kernel Csr(rows: [i32; n + 1], cols: [i32; nnz], values: [f64; nnz], x: [f64; m], n: usize)
        -> (y: [f64; n]);
    domain { [i]: 0 <= i < n }; domain { [j]: rows[i] <= j < rows[i + 1] };
    y[i] = sum(j, values[j] * x[cols[j]]);";

fn sparse(script: &str, rows: [i32; 4], cols: [i32; 4]) -> Case {
    let case = Case::new(&format!("{CSR} {script}")).size("n", 3).size("m", 3).size("nnz", 4);
    let case = case.array("rows", &rows).array("cols", &cols);
    case.array("values", &[1.0, 2.0, 3.0, 4.0]).array("x", &[1.0, 10.0, 100.0])
}

#[test]
fn data_bounds_a_sparse_product() {
    for script in [TILED, ""] {
        let case = sparse(script, [0, 3, 3, 4], [0, 1, 2, 1]);
        assert_eq!(case.run().get::<f64>("y"), [321.0, 0.0, 40.0]);
        case.size("n", 50).size("m", 40).size("nnz", 300).check_random();
    }
}

#[test]
fn a_bad_gather_or_bound_names_its_array() {
    sparse(TILED, [0, 3, 3, 4], [0, 1, 3, 1]).fails(ErrorKind::Fault, "`x`");
    sparse(TILED, [0, 3, 3, 4], [0, -1, 2, 1]).fails(ErrorKind::Fault, "`x`");
    sparse(TILED, [0, 3, 3, 9], [0, 1, 2, 1]).fails(ErrorKind::Fault, "out of bounds");
}

#[test]
fn data_bounds_a_block() {
    let case = Case::new(
        "kernel Owner(rows: [u32; 4]) -> (owner: [i32; 5], count: [i32; 3]);
        domain { [i]: 0 <= i < 3 }; domain { [j]: rows[i] <= j < rows[i + 1] };
        for i { for j { owner[j] = i + 1; count[i] += 1; } }",
    );
    let out = case.array("rows", &[0_u32, 2, 2, 5]).run();
    assert_eq!((out.get("owner"), out.get("count")), (vec![1, 1, 3, 3, 3], vec![2, 0, 3]));
}

#[test]
fn a_scatter_keeps_its_last_store_and_is_checked() {
    let case = Case::new(
        "kernel Scatter(to: [i64; 4]) -> (out: [i32; 3]); domain { [i]: 0 <= i < 4 };
        out[to[i]] = i + 1;",
    );
    let case = case.array("to", &[2_i64, 0, 2, 0]);
    assert_eq!(case.run().get::<i32>("out"), [4, 0, 3]);
    case.array("to", &[2_i64, 0, 1 << 32, 0]).fails(ErrorKind::Fault, "`out`");
}

#[test]
fn integer_division_is_checked_and_wraps() {
    let case =
        Case::new("kernel Divide(a: i32, b: i32) -> (q: i32, r: i32); q = a / b; r = a % b;");
    let case = case.scalar("a", i32::MIN).scalar("b", -1);
    let out = case.run();
    assert_eq!((out.get("q"), out.get("r")), (vec![i32::MIN], vec![0]));
    case.scalar("b", 0).fails(ErrorKind::Fault, "zero");
}

#[test]
fn domains_may_be_strided_or_disjoint() {
    let case = Case::new(
        "kernel Sparse() -> (a: [i32; 10], b: [i32; 10], s: i64);
        domain { [i]: 0 <= i < 10 and i mod 3 = 1 };
        domain { [j]: 0 <= j < 2 or 7 <= j < 9 };
        domain { [k]: 0 <= k < 10 and exists (h: k = 2 * h) };
        a[i] = i; b[j] = 1; s = sum(k, k);",
    );
    let out = case.run();
    assert_eq!(out.get::<i32>("a"), [0, 1, 0, 0, 4, 0, 0, 7, 0, 0]);
    assert_eq!(out.get::<i32>("b"), [1, 1, 0, 0, 0, 0, 0, 1, 1, 0]);
    assert_eq!(out.get::<i64>("s"), [20]);
}

#[test]
fn a_rule_sees_the_stores_before_it() {
    let case = Case::new(
        "kernel Grow(a: mut [i32; 3]); domain { [i, j]: 0 <= i, j < 3 };
        total() := sum(j, a[j]); a[i] = total();",
    );
    assert_eq!(case.array("a", &[1, 1, 1]).run().get::<i32>("a"), [3, 5, 9]);
}

#[test]
fn a_triangular_solve_runs_in_order() {
    let case = Case::new(
        "kernel Solve(u: [f64; n, n], x: mut [f64; n]);
        domain { [i, j]: 0 <= i < n and i < j < n };
        for i.rev() { x[i] = (x[i] - sum(j, u[i, j] * x[j])) / u[i, i]; }",
    );
    let u = [2.0, 1.0, 3.0, 0.0, 4.0, 5.0, 0.0, 0.0, 8.0];
    let out = case.size("n", 3).array("u", &u).array("x", &[13.0, 23.0, 24.0]).run();
    assert_close(&out.get::<f64>("x"), &[1.0, 2.0, 3.0], 1e-15);
}

#[test]
fn names_collide_with_nothing_in_any_target() {
    let case = Case::new(&format!(
        "kernel dot(float: [f32; size_t], global: [f32; size_t], int: f32, threadIdx: i32)
            -> (barrier: [f32; size_t], programIndex: [f32; size_t]);
        domain {{ [i, uniform]: 0 <= i < size_t and 0 <= uniform < 2 }};
        let get_local_id = float[i] * int; let M_PI = sum(uniform, global[i]); let é = threadIdx;
        let KERNEL_WIDE = 1.0; let __half = 2.0;
        barrier[i] = get_local_id + M_PI + é; programIndex[i] = KERNEL_WIDE + __half; {TILED}"
    ));
    let case =
        case.size("size_t", 2).array("float", &[1.0_f32, 2.0]).array("global", &[5.0_f32, 6.0]);
    let out = case.scalar("int", 3.0_f32).scalar("threadIdx", 100).run();
    assert_eq!(out.get::<f32>("barrier"), [113.0, 118.0]);
    assert_eq!(out.get::<f32>("programIndex"), [3.0; 2]);
}

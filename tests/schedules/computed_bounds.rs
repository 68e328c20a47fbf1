//! Bounds that an earlier statement computed.

use crate::scheduled::{checked, refused};
use test_support::Case;

#[test]
fn a_sum_runs_between_two_temporaries() {
    let case = Case::new(
        "kernel Cells(start: [i32; m + 1], cell: [i32; n], a: [f32; z]) -> (s: [f32; n]);
        domain { [i, j]: 0 <= i < n and lo <= j < hi };
        for i {
            let own = cell[i];
            let lo = start[own];
            let hi = start[own + 1];
            s[i] = sum(j, a[j]);
        }",
    );
    assert_eq!(case.warnings, []);
    let case = case.size("m", 3).size("n", 3).size("z", 4).array("start", &[0, 1, 1, 4]);
    let case = case.array("cell", &[2, 1, 0]).array("a", &[1f32, 2.0, 4.0, 8.0]);
    assert_eq!(case.run().get::<f32>("s"), [14.0, 0.0, 1.0]);
}

const RUNS: &str =
    "kernel Expand(length: [i32; n], z: usize) -> (owner: [i32; z], start: [i32; n + 1]);
    domain { [i, c, d]: 0 <= i < n and 0 <= c <= n and 0 <= d < c };
    domain { [j]: start[i] <= j < start[i + 1] };
    start[c] = sum(d, length[d]);
    unique owner[j] = i + 1;";

#[test]
fn a_statement_runs_between_elements_that_the_kernel_wrote() {
    let case = Case::new(RUNS).on_own_targets();
    assert_eq!(case.warnings, []);
    let got = case.size("n", 4).size("z", 7).array("length", &[2, 0, 3, 1]).run();
    assert_eq!(got.get::<i32>("owner"), [1, 1, 3, 3, 3, 4, 0]);
}

#[test]
fn a_bound_is_not_read_before_it_is_written() {
    let kernel = "kernel Counted(a: [i32; n]) -> (ends: [i32; n], s: [i32; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < ends[n - 1 - i] };
        ends[i] = a[i];
        s[i] += j;";
    let spread = "split_iname(i, 8, outer_tag = g.0, inner_tag = l.0);";
    refused(kernel, spread, "split_iname", &["`ends[0]`"]);
    checked(kernel, &format!("add_gbarrier(before = ends_bound); {spread}"), &[0, 19]);
}

#[test]
fn a_block_keeps_the_bound_that_it_started_with() {
    let case = Case::new(
        "kernel Grow(first: i32) -> (seen: [i32; 3]);
        domain { [t, j]: 0 <= t < 3 and 0 <= j < end };
        let end = first;
        for t { for j { end += 1; seen[t] += 1; } }",
    );
    assert_eq!(case.scalar("first", 2).run().get::<i32>("seen"), [2, 4, 8]);
}

#[test]
fn a_bound_under_an_if_is_read_only_where_that_holds() {
    let case = Case::new(
        "kernel Some(pick: [i32; n], length: [i32; 2]) -> (s: [i32; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < end };
        for i { if pick[i] >= 0 { let end = length[pick[i]]; for j { s[i] += j; } } }",
    );
    let case = case.size("n", 3).array("pick", &[1, -5, 0]).array("length", &[3, 5]);
    assert_eq!(case.run().get::<i32>("s"), [10, 0, 3]);
}

#[test]
fn a_count_that_the_kernel_found_limits_a_parallel_loop() {
    let case = Case::new(
        "kernel Head(a: [f32; n]) -> (b: [f32; n]);
        domain { [i, k]: 0 <= i, k < n and k < count };
        let count = sum(i, a[i] > 0);
        b[k] = 2 * a[k];",
    );
    assert_eq!(case.warnings, []);
    let case = case.on_own_targets().size("n", 4).array("a", &[1f32, -1.0, 3.0, -2.0]);
    assert_eq!(case.run().get::<f32>("b"), [2.0, -2.0, 0.0, 0.0]);
}

#[test]
fn a_block_with_a_computed_bound_stays_in_one_work_item() {
    let kernel = "kernel Rounds(b: [u8; n], s: mut [i32; n, m]) -> (y: [i32; n]);
        domain { [i, c, j]: 0 <= i < n and 0 <= c < m and 0 <= j < hi };
        for i {
            let hi = b[i] % 4;
            for j { s[i, c] += j as i32; y[i] += 1; }
        }";
    assert_eq!(checked(kernel, "auto;", &[0, 9]).case.warnings, []);
    let shared = "tag_inames(i: g.0); split_iname(c, 8, inner_tag = l.0);";
    refused(kernel, shared, "split_iname", &["cannot share a loop"]);
}

//! Kernels from a solver's set-up, whose automatic schedules must be of the right kind.

use crate::scheduled::{checked, compiled};

#[test]
fn each_total_over_small_blocks_is_shared_among_groups() {
    let kernel = "kernel Totals(a: [i32; n, 8, 8]) -> (most: i32, all: i32);
        domain { [e, i, j]: 0 <= e < n and 0 <= i, j < 8 };
        most = reduce_max([e, i, j], a[e, i, j]); all = sum([e, i, j], a[e, i, j]);";
    let totals = checked(kernel, "auto;", &[0, 300]);
    assert_eq!((totals.launches().len(), totals.items()), (4, 64));
}

#[test]
fn a_sum_that_reuses_no_input_gets_no_register_tile() {
    let kernel = "kernel Lines(g: [i32; n, n, n], d: [i32; n, n]) -> (out: [i32; n, n]);
        domain { [i, j, m]: 0 <= i, j, m < n };
        out[i, j] = sum(m, d[m, i] * d[m, j] * g[i, m, j]);";
    assert!(!compiled(kernel, "auto;").case.report.contains("add_prefetch"));
}

//! Prefixes, the user's own operators, stores in any order and computed bounds, composed.

use test_support::{Case, assert_close};

const PREFIX: &str = "domain { [i, j]: 0 <= j <= i < n };";

/// The gradient for `a`, and the tangent, where every seed is 1.
fn derivatives(helpers: &str, body: &str, a: &[f64]) -> [Vec<f64>; 2] {
    let kernel = format!("{helpers} kernel K(a: [f64; n]) -> (s: [f64; n]); {PREFIX} {body}");
    [("vjp", "d_s", "d_a"), ("jvp", "d_a", "d_s")].map(|(mode, seed, result)| {
        let case = Case::last(&format!("{kernel} kernel D = {mode}(K, wrt = [a]);"));
        // No statement has a loop over the terms inside one over the results.
        let flops = case.report.lines().filter(|line| line.contains("floating-point operations"));
        assert!(
            flops.clone().all(|line| !line.contains("n*n") && !line.contains("n^2")),
            "{}",
            case.report
        );
        let case = case.on_own_targets().size("n", a.len()).array("a", a);
        case.array(seed, &vec![1.0; a.len()]).run().get(result)
    })
}

#[test]
fn the_adjoint_of_a_prefix_sum_is_a_suffix_sum() {
    let got = derivatives("", "s[i] = sum(j, a[j] * a[j]);", &[1.0, 2.0, 5.0]);
    assert_eq!(got, [[6.0, 8.0, 10.0], [2.0, 6.0, 16.0]]);
}

#[test]
fn running_products_and_maxima_have_derivatives_in_linear_work() {
    let got = derivatives("", "s[i] = product(j, a[j]);", &[2.0, 0.0, 3.0]);
    assert_eq!(got, [[1.0, 8.0, 0.0], [1.0, 2.0, 6.0]]);
    let got = derivatives("", "s[i] = reduce_max(j, a[j]);", &[1.0, 4.0, 4.0, 2.0]);
    assert_eq!(got, [[1.0, 3.0, 0.0, 0.0], [1.0; 4]]);
}

#[test]
fn the_users_operator_is_differentiated() {
    let then = "fn then(f, g) { (f.0 * g.0, f.1 * g.0 + g.1) }";
    // The results are 1, a[1] + 1 and (a[1] + 1) * a[2] + 1.
    let got = derivatives(then, "s[i] = reduce(j, (a[j], 1.0), (1, 0), then).1;", &[7.0, 2.0, 5.0]);
    assert_eq!(got, [[0.0, 6.0, 3.0], [0.0, 1.0, 8.0]]);
}

#[test]
fn a_compaction_is_called_batched_and_reversed() {
    let compact = "kernel Compact(a: [f64; n]) -> (kept: [f64; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < i };
        if a[i] > 0 { unique kept[sum(j, a[j] > 0)] = a[i] * a[i]; }";
    let rows = Case::last(&format!("{compact} kernel Rows = batch(Compact, over = [a]);"));
    let rows = rows.on_own_targets().size("batch_size", 2).size("n", 2);
    assert_eq!(
        rows.array("a", &[-1.0, 2.0, 3.0, 4.0]).run().get::<f64>("kept"),
        [4.0, 0.0, 9.0, 16.0]
    );
    let reverse = Case::last(&format!("{compact} kernel Reverse = vjp(Compact, wrt = [a]);"));
    let reverse = reverse.on_own_targets().size("n", 3).array("a", &[2.0, -1.0, 3.0]);
    assert_eq!(
        reverse.array("d_kept", &[1.0, 10.0, 100.0]).run().get::<f64>("d_a"),
        [4.0, 0.0, 60.0]
    );
}

#[test]
fn old_values_and_computed_bounds_pass_through_calls() {
    let text =
        "kernel Bin(cell: [i32; n], cells: usize) -> (start: [i32; cells + 1], order: [i32; n]);
        domain { [i, c]: 0 <= i < n and 0 <= c < cells };
        domain { [end, earlier]: 0 <= end <= cells and 0 <= earlier < end };
        let count[c]: i32 = 0;
        let slot = atomic count[cell[i]] += 1;
        start[end] = sum(earlier, count[earlier]);
        unique order[start[cell[i]] + slot] = i;

        kernel Neighbours(cell: [i32; n], mass: [f64; n], cells: usize) -> (total: [f64; n]);
        domain { [i, j]: 0 <= i < n and lo <= j < hi };
        let (start, order) = Bin(cell, cells);
        let lo = start[cell[i]];
        let hi = start[cell[i] + 1];
        total[i] = mass[i] * sum(j, mass[order[j]]);

        kernel Reverse = vjp(Neighbours, wrt = [mass]);";
    let case = Case::last(text).on_own_targets().size("n", 3).size("cells", 2);
    let case = case.array("cell", &[1, 0, 1]).array("mass", &[2.0, 3.0, 5.0]);
    assert_close(
        &case.array("d_total", &[1.0; 3]).run().get::<f64>("d_mass"),
        &[14.0, 6.0, 14.0],
        1e-14,
    );
}

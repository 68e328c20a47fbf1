//! `while` and `break`, in a work item and on the host.

use crate::scheduled::{checked, compiled, refused};
use kernel_compiler::tree::Step;
use kernel_ir::spec::HostStep;
use test_support::{Case, assert_close, refusal};

const NEWTON: &str = "kernel Roots(a: [f64; n]) -> (x: [f64; n], steps: [i32; n]);
    domain { [i, k]: 0 <= i < n and 0 <= k < 1000000000 };
    for i {
        let guess = a[i];
        for k {
            let change = (guess * guess - a[i]) / (2 * guess);
            if abs(change) <= 1e-14 * guess { break; }
            guess -= change;
            steps[i] += 1;
        }
        x[i] = guess;
    }";

fn is_parallel(case: &Case) -> bool {
    let variants = &case.spec().variants;
    case.warnings.is_empty()
        && variants.iter().all(|each| !each.launches.entries[0].groups.is_empty())
}

#[test]
fn newton_stops_long_before_its_cap() {
    let a = Vec::from_iter((1..=150).map(f64::from));
    let case = Case::new(NEWTON).size("n", a.len()).array("a", &a);
    assert!(is_parallel(&case));
    let got = case.run();
    assert_close(&got.get::<f64>("x"), &Vec::from_iter(a.iter().map(|a| a.sqrt())), 1e-13);
    let steps = got.get::<i32>("steps");
    assert!(steps[0] == 0 && steps[1..].iter().all(|count| (1..12).contains(count)), "{steps:?}");
}

#[test]
fn a_while_runs_for_each_point_of_its_free_indices() {
    let case = Case::new(
        "kernel Collatz(x: mut [i64; n]) -> (steps: [i32; n]);
        domain { [i]: 0 <= i < n };
        while x[i] != 1 {
            if x[i] % 2 == 0 { x[i] /= 2; } else { x[i] = 3 * x[i] + 1; }
            steps[i] += 1;
        }",
    );
    assert!(is_parallel(&case));
    let got = case.size("n", 6).array("x", &[1i64, 2, 3, 6, 7, 27]).run();
    assert_eq!(got.get::<i32>("steps"), [0, 1, 7, 8, 16, 111]);
}

#[test]
fn a_binary_search_finds_each_place() {
    let case = Case::new(
        "kernel Search(sorted: [f32; m], x: [f32; n]) -> (place: [i64; n]);
        domain { [i]: 0 <= i < n };
        for i {
            let lo = 0;
            let hi = m;
            while lo < hi {
                let middle = (lo + hi) / 2;
                if sorted[middle] < x[i] { lo = middle + 1; } else { hi = middle; }
            }
            place[i] = lo;
        }",
    );
    let (sorted, x) = ([1f32, 2.0, 2.0, 5.0, 9.0], [0f32, 2.0, 3.0, 9.0, 10.0]);
    let got = case.size("m", 5).size("n", 5).array("sorted", &sorted).array("x", &x).run();
    assert_eq!(got.get::<i64>("place"), x.map(|x| sorted.partition_point(|own| *own < x) as i64));
}

#[test]
fn a_break_leaves_only_the_innermost_loop_and_a_skipped_while_never_starts() {
    let case = Case::new(
        "kernel Nested(limit: [i32; n]) -> (count: [i32; n], seen: [i32; n, 6]);
        domain { [i, k]: 0 <= i < n and 0 <= k < 6 };
        for i {
            if limit[i] >= 0 {
                while true {
                    for k.rev() {
                        if k < limit[i] { break; }
                        seen[i, k] += 1;
                    }
                    count[i] += 1;
                    if count[i] == 3 { break; }
                }
            }
        }",
    );
    let got = case.size("n", 3).array("limit", &[4, -1, 0]).run();
    assert_eq!(got.get::<i32>("count"), [3, 0, 3]);
    assert_eq!(got.get::<i32>("seen"), [[0, 0, 0, 0, 3, 3], [0; 6], [3; 6]].concat());
}

#[test]
fn what_a_break_leaves_unwritten_is_zero() {
    let kernel = "kernel Head(a: [f32; n]) -> (b: [f32; n]);
        domain { [k]: 0 <= k < n };
        for k { if a[k] < -0.8 { break; } b[k] = a[k]; }";
    checked(kernel, "", &[0, 40]);
}

const GRADIENTS: &str =
    "kernel Solve(rows: [i32; n + 1], column: [i32; z], value: [f64; z], b: [f64; n])
        -> (x: [f64; n], rounds: i32);
    domain { [i]: 0 <= i < n };
    domain { [j]: rows[i] <= j < rows[i + 1] };
    let r[i] = b[i];
    let p[i] = b[i];
    let rr = sum(i, r[i] * r[i]);
    while rr > 1e-24 {
        let q[i] = sum(j, value[j] * p[column[j]]);
        let alpha = rr / sum(i, p[i] * q[i]);
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
        let next = sum(i, r[i] * r[i]);
        p[i] = r[i] + next / rr * p[i];
        rr = next;
        rounds += 1;
    }";

#[test]
fn conjugate_gradients_to_a_tolerance_is_one_kernel() {
    let n = 9;
    let (mut rows, mut column, mut value) = (vec![0], Vec::new(), Vec::new());
    for i in 0..n {
        for j in (i - 1..=i + 1).filter(|j| (0..n).contains(j)) {
            column.push(j);
            value.push(if i == j { 2.0 } else { -1.0 });
        }
        rows.push(column.len() as i32);
    }
    let case = Case::new(GRADIENTS).on_own_targets().size("n", 9).size("z", value.len());
    assert_eq!(case.warnings, []);
    let is_on_host = |step: &HostStep| matches!(step, HostStep::Repeat { .. });
    assert!(case.spec().variants[0].launches.steps.iter().any(is_on_host));
    let case = case.array("rows", &rows).array("column", &column).array::<f64>("value", &value);
    // The second difference of this parabola is -1, and b spans five of the matrix's eigenvectors.
    let exact = Vec::from_iter((1..=n).map(|i| f64::from(i * (n + 1 - i)) / 2.0));
    case.array("b", &[1.0; 9]).run_each(|got| {
        assert_close(&got.get::<f64>("x"), &exact, 1e-10);
        assert_eq!(got.get::<i32>("rounds"), [5]);
    });
}

const HALVING: &str = "kernel Halve(a: mut [f32; n]) -> (count: [i32; 3]);
    domain { [t, k, i]: 0 <= t < 3 and 0 <= k < 50 and 0 <= i < n };
    for t {
        for k {
            a[i] *= 0.5;
            if reduce_max(i, abs(a[i])) < 0.1 / (t + 1) { break; }
            count[t] += 1;
        }
    }";

#[test]
fn the_host_leaves_a_for_and_starts_it_again() {
    let a = Vec::from_iter((0..100).map(|i| i as f32 / 99.0));
    let got = Case::new(HALVING).on_own_targets().size("n", 100).array("a", &a).run();
    assert_eq!(got.get::<i32>("count"), [3, 0, 0]);
    assert_eq!(got.get::<f32>("a")[99], 1.0 / 64.0);
}

#[test]
fn a_gbarrier_gives_a_written_schedule_to_the_host() {
    let script = "add_gbarrier(before = done); split_iname(i, 32, outer_tag = g.0, inner_tag = l.0, within = a);";
    let scheduled = checked(HALVING, script, &[70]);
    assert!(matches!(scheduled.tree.steps[..], [Step::Repeat(..)]));
}

#[test]
fn a_loop_that_ends_early_is_neither_split_nor_spread() {
    let words = &["must stay whole", "it can end here"];
    refused(NEWTON, "split_iname(k, 4);", "split_iname", words);
    let spread = "tag_inames(k: l.0);";
    let head = "kernel Head(a: [f32; 8]) -> (b: [f32; 8]);
        domain { [k]: 0 <= k < 8 };
        for k { if a[k] < 0 { break; } b[k] = a[k]; }";
    refused(head, spread, "k: l.0", words);
    compiled(head, "tag_inames(k: unr);").case.check_random();
    let inner = "kernel Inner(a: mut [f32; n, 8]);
        domain { [i, c]: 0 <= i < n and 0 <= c < 8 };
        for i { while a[i, 0] > 0.1 { a[i, c] *= 0.5; } }";
    refused(inner, "tag_inames(i: g.0, c: l.0);", "c: l.0", words);
    checked(
        inner,
        "split_iname(i, 4, outer_tag = g.0, inner_tag = l.0); tag_inames(c: vec);",
        &[9],
    );
}

#[test]
fn spare_work_items_cannot_be_kept_in_a_while() {
    let halving = "kernel Halve(a: mut [f32; n]);
        domain { [i]: 0 <= i < n };
        for i { while a[i] > 0.1 { a[i] *= 0.5; } }";
    let split = "split_iname(i, 4, outer_tag = g.0, inner_tag = l.0);";
    let fetch = |options| format!("{split} add_prefetch(a[4 * i_outer + i_inner]{options});");
    checked(halving, &fetch(""), &[6]);
    refused(halving, &fetch(", pad = true"), "add_prefetch", &["never leave", "pad = true"]);
}

#[test]
fn a_fetch_that_may_fault_stays_behind_the_break() {
    let kernel = "kernel Chase(a: [f32; n], at: [i32; 8]) -> (s: f32);
        domain { [k]: 0 <= k < 8 };
        picked(k) := a[at[k]];
        for k { if at[k] < 0 { break; } s += picked(k); }";
    let message = refusal(&format!("{kernel} transforms {{ precompute(picked, [k]); }}"));
    assert!(message.contains("fault") || message.contains("out of bounds"), "{message}");
}

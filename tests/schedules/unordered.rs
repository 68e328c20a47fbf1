//! `unique` stores, and atomic updates that give the old value.

use crate::scheduled::{compiled, refused};
use kernel_runtime::ErrorKind;
use test_support::Case;

fn assert_parallel(case: &Case) {
    assert_eq!(case.warnings, []);
    let entries = &case.spec().variants[0].launches.entries;
    assert!(entries.last().is_some_and(|last| !last.groups.is_empty()), "{}", case.report);
}

const SCATTER: &str = "kernel Scatter(a: [f32; n], to: [i32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    unique out[to[i]] = a[i];";

#[test]
fn a_unique_store_runs_in_parallel() {
    let case = Case::new(SCATTER).size("n", 4);
    assert_parallel(&case);
    let case = case.array("a", &[1f32, 2.0, 3.0, 4.0]).array("to", &[2, 0, 3, 1]);
    assert_eq!(case.run().get::<f32>("out"), [2.0, 4.0, 1.0, 3.0]);
    case.size("n", 300).check_random();
}

mod native {
    use super::*;

    #[test]
    fn a_broken_promise_spoils_only_its_element_and_the_reference_names_it() {
        let case = Case::new(SCATTER).size("n", 4);
        let case = case.array("a", &[1f32, 2.0, 3.0, 4.0]).array("to", &[2, 0, 2, 1]);
        case.run_each(|got| {
            let out = got.get::<f32>("out");
            assert!(out == [2.0, 4.0, 1.0, 0.0] || out == [2.0, 4.0, 3.0, 0.0], "{out:?}");
        });
        let error = case.reference_error();
        assert_eq!(error.kind(), ErrorKind::Fault);
        assert!(error.to_string().contains("`unique` store wrote one element of `out` twice"));
    }
}

#[test]
fn the_rows_of_a_sparse_matrix_are_scaled_in_parallel() {
    let case = Case::new(
        "kernel Scale(rows: [i32; n + 1], value: mut [f64; z], by: [f64; n]);
        domain { [i, j]: 0 <= i < n and rows[i] <= j < rows[i + 1] };
        unique value[j] *= by[i];",
    );
    assert_parallel(&case);
    let case = case.size("n", 3).size("z", 5).array("rows", &[0, 2, 2, 5]);
    let case = case.array("value", &[1.0, 2.0, 3.0, 4.0, 5.0]).array("by", &[2.0, 7.0, -1.0]);
    assert_eq!(case.run().get::<f64>("value"), [2.0, 4.0, -3.0, -4.0, -5.0]);
    case.size("n", 70).size("z", 900).check_random();
}

#[test]
fn the_promise_holds_within_each_step_of_a_sequence() {
    let case = Case::new(
        "kernel Shuffle(a: mut [f32; n], to: [i32; n]) -> (moved: [f32; n]);
        domain { [t, i]: 0 <= t < 3 and 0 <= i < n };
        for t { unique moved[to[i]] = a[i]; a[i] = moved[i]; }",
    );
    assert_parallel(&case);
    let case = case.size("n", 4).array("a", &[1f32, 2.0, 3.0, 4.0]).array("to", &[1, 2, 3, 0]);
    assert_eq!(case.run().get::<f32>("a"), [2.0, 3.0, 4.0, 1.0]);
}

#[test]
fn the_promise_covers_no_other_element_and_no_other_statement() {
    let spread = "split_iname(i, 32, outer_tag = g.0, inner_tag = l.0);";
    let head = "kernel K(a: mut [f32; n], to: [i32; n]); domain { [i]: 0 <= i < n };";
    compiled(&format!("{head} unique a[to[i]] += 1;"), spread);
    for body in ["unique a[to[i]] = a[i];", "unique a[to[i]] = 1; unique a[to[i]] = 2;"] {
        refused(&format!("{head} {body}"), spread, "split_iname", &["`a["]);
    }
}

const BINNING: &str =
    "kernel Bin(cell: [i32; n], m: usize) -> (start: [i32; m + 1], order: [i32; n]);
    domain { [i, c, d, e]: 0 <= i < n and 0 <= c <= m and 0 <= d < c and 0 <= e < m };
    let count[e]: i32 = 0;
    let slot = atomic count[cell[i]] += 1;
    start[c] = sum(d, count[d]);
    unique order[start[cell[i]] + slot] = i;";

#[test]
fn particles_are_binned_in_parallel() {
    let cell = Vec::from_iter((0..300).map(|i| i * i % 7));
    let case = Case::new(BINNING).on_own_targets();
    assert_parallel(&case);
    case.size("n", 300).size("m", 8).array("cell", &cell).run_each(|got| {
        let (start, order) = (got.get::<i32>("start"), got.get::<i32>("order"));
        for (own, range) in (0..).zip(start.windows(2)) {
            let mut members = order[range[0] as usize..range[1] as usize].to_vec();
            members.sort_unstable();
            assert_eq!(members, Vec::from_iter((0..300).filter(|i| cell[*i as usize] == own)));
        }
        assert_eq!(start[8], 300);
    });
}

#[test]
fn every_kind_of_update_gives_the_value_before_it() {
    let case = Case::new(
        "kernel Olds(a: mut [u8; 4], b: mut [i64; 1], c: mut [f32; 1], d: mut [f64; 1], e: mut [u32; 1])
            -> (old: [f64; 5, 40]);
        domain { [i]: 0 <= i < 40 };
        old[0, i] = atomic a[1] += 2;
        old[1, i] = atomic b[0] -= 3;
        old[2, i] = atomic c[0] += 0.5;
        old[3, i] = atomic d[0] *= 2;
        old[4, i] = atomic e[0] = max(e[0], 9);",
    );
    let case =
        case.array("a", &[7u8; 4]).array("b", &[0i64]).array("c", &[0f32]).array("d", &[1.0]);
    let steps: [fn(f64) -> f64; 5] = [
        |k| 7.0 + 2.0 * k,
        |k| 3.0 * (k - 39.0),
        |k| k / 2.0,
        f64::exp2,
        |k| (9.0 * k).clamp(1.0, 9.0),
    ];
    case.array("e", &[1u32]).run_each(|got| {
        for (row, step) in got.get::<f64>("old").chunks_mut(40).zip(steps) {
            row.sort_by(f64::total_cmp);
            assert_eq!(row, Vec::from_iter((0..40).map(|k| step(k.into()))));
        }
        assert_eq!(got.get::<u8>("a"), [7, 87, 7, 7]);
    });
}

#[test]
fn an_update_that_gives_its_old_value_follows_earlier_updates() {
    let kernel = "kernel Tickets(n: usize) -> (count: [i32; 1], ticket: [i32; n]);
        domain { [i]: 0 <= i < n };
        atomic count[0] += 1;
        ticket[i] = atomic count[0] += 1;";
    let spread = "split_iname(i, 32, outer_tag = g.0, inner_tag = l.0);";
    refused(kernel, spread, "split_iname", &["`count[0]`"]);
    let gathered =
        format!("add_gbarrier(before = ticket); {spread} buffer_atomics(count, within = ticket);");
    refused(kernel, &gathered, "buffer_atomics", &["gives the old value"]);
    Case::new(kernel).size("n", 70).run_each(|got| {
        let mut tickets = got.get::<i32>("ticket");
        tickets.sort_unstable();
        assert_eq!(tickets, Vec::from_iter(1..=70));
    });
}

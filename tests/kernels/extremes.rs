//! Sizes and bounds near the ends of their types give the right answer or an error, and at once.

use kernel_runtime::ErrorKind::{Fault, Limit};
use test_support::Case;

const LARGEST: usize = i64::MAX as usize;
const OVERFLOW: &str = "index arithmetic does not fit in 64 bits";

/// A kernel over `a = [10, 20, 30, 40]` and a free size `k`.
fn shifted(body: &str) -> Case {
    let signature = "kernel Shifted(a: [i32; n], k: usize) -> (o: [i64; 4]);";
    let text = format!("{signature} domain {{ [i]: 0 <= i < 4 }}; {body} transforms {{}}");
    Case::new(&text).on_own_targets().size("n", 4).array("a", &[10, 20, 30, 40])
}

#[test]
fn arithmetic_past_64_bits_is_refused() {
    for (body, k) in [
        ("if i + 4 * k < n { o[i] = a[i + 4 * k]; }", (1 << 62) - 2),
        ("o[i] = if i + 4 * k < n { a[i + 4 * k] } else { -1 };", (1 << 62) - 2),
        ("domain { [j]: 0 <= j < n and i <= j <= i + k }; o[i] = sum(j, a[j]);", LARGEST),
        ("o[i] = i + k;", LARGEST - 2),
        ("o[i] = k + 1;", LARGEST),
        ("o[i] = (i + 2 * k) / 3;", 1 << 62),
        ("o[i] = -3 * k - i;", 1 << 62),
    ] {
        shifted(body).size("k", k).fails(Limit, OVERFLOW);
    }
}

#[test]
fn arithmetic_that_fits_is_answered() {
    let most = i64::MAX;
    for (body, k, expected) in [
        ("o[i] = i + k;", LARGEST - 3, [most - 3, most - 2, most - 1, most]),
        ("o[i] = if i + 4 * k < n { a[i + 4 * k] } else { -1 };", (1 << 61) - 1, [-1; 4]),
        ("domain { [j]: 0 <= j < n and j < k }; o[i] = sum(j, a[j]);", LARGEST, [100; 4]),
        ("o[i] = if k < n { 8 * k } else { i };", LARGEST, [0, 1, 2, 3]),
    ] {
        assert_eq!(shifted(body).size("k", k).run().get::<i64>("o"), expected, "{body}");
    }
}

#[test]
fn the_host_s_loop_variable_counts() {
    let case = Case::new(
        "kernel Steps(k: usize) -> (o: [i64; 2]); domain { [t, i]: k <= t < k + 2 and 0 <= i < 2 };
        for t { o[i] = 2 * t + i; gbarrier; } transforms { tag_inames(i: g.0); }",
    );
    let case = case.size("k", 1 << 30);
    assert_eq!(case.run().get::<i64>("o"), [(1 << 31) + 2, (1 << 31) + 3]);
    let case = case.size("k", (1 << 62) - 2);
    assert_eq!(case.run().get::<i64>("o"), [i64::MAX - 1, i64::MAX]);
    case.size("k", (1 << 62) - 1).fails(Limit, OVERFLOW);
}

#[test]
fn a_large_u64_bound_is_not_negative() {
    let case = Case::new(
        "kernel First(v: [i32; z], limit: u64) -> (y: i32); domain { [j]: 0 <= j < z and j < limit };
        y = sum(j, v[j]); transforms {}",
    );
    let mut case = case.size("z", 3).array("v", &[1, 2, 3]).scalar("limit", 1_u64 << 40);
    assert_eq!(case.run().get::<i32>("y"), [6]);
    for limit in [(1 << 40) + 1, 1 << 63, u64::MAX] {
        case = case.scalar("limit", limit);
        case.fails(Fault, "the bound `limit` was beyond 2^40");
    }
}

/// Two rows of `v = [1, 2, 3]`, and one column `c` for a schedule to spread.
fn rows(ty: &str, body: &str) -> Case {
    let case = Case::new(&format!(
        "kernel Rows(rows: [{ty}; n + 1], v: [i32; z], w: [i32; m]) -> (y: [i32; n, m]);
        domain {{ [i, c]: 0 <= i < n and 0 <= c < m }}; domain {{ [j]: rows[i] <= j < rows[i + 1] }};
        {body}"
    ));
    case.size("n", 2).size("z", 3).size("m", 1).array("v", &[1, 2, 3]).array("w", &[1])
}

#[test]
fn a_corrupt_bound_faults_at_once() {
    const SUM: &str = "y[i, c] = sum(j, v[j] * w[c]);";
    const COLUMNS: &str = "transforms { tag_inames(i: g.0); split_iname(c, 4, inner_tag = l.0); }";
    for body in [
        &format!("{SUM} transforms {{}}"),
        &format!("{SUM} transforms {{ split_iname(j, 4, inner_tag = l.0); tag_inames(i: g.0); }}"),
        // Most work items have no column.
        &format!("for i {{ for j {{ y[i, c] += v[j] * w[c]; }} }} {COLUMNS}"),
        // The loop holds barriers.
        &format!("for i {{ for j {{ let t = v[j]; y[i, c] += t * w[c]; }} }} {COLUMNS}"),
        // Only running these shows the fault.
        "for i { for j { if w[c] > 0 { y[i, c] += v[j]; } } } transforms {}",
        "y[i, c] = sum(j, v[j * m + c]); transforms {}",
        // Only an inner loop reaches the array.
        "domain { [k]: 2 * j <= k < 2 * j + 2 }; y[i, c] = sum(j, sum(k, v[k >> 1])) / 2; transforms {}",
    ] {
        let mut case = rows("i64", body).array("rows", &[0_i64, 1, 3]);
        assert_eq!(case.run().get::<i32>("y"), [1, 5], "{body}");
        for (pointers, words) in [
            ([0, 1, 1 << 39], "`v` was out of bounds"),
            ([-1 << 39, 1, 3], "`v` was out of bounds"),
            ([0, 1, 1_i64 << 41], "`rows` was beyond 2^40"),
        ] {
            case = case.array("rows", &pointers);
            case.fails(Fault, words);
        }
    }
}

#[test]
fn a_corrupt_length_faults_at_once() {
    for body in [
        "y[i, c] = sum(k, v[rows[i] + k]); transforms {}",
        "for i { for k { y[i, c] += v[k + rows[i]]; } } transforms {}",
        "y[i, c] = sum(k, v[rows[i] + k]); transforms { split_iname(k, 4, inner_tag = l.0); }",
    ] {
        let case =
            rows("i64", &format!("domain {{ [k]: 0 <= k < rows[i + 1] - rows[i] }}; {body}"));
        let case = case.array("rows", &[0_i64, 1, 3]);
        assert_eq!(case.run().get::<i32>("y"), [1, 5], "{body}");
        case.array("rows", &[0, 1, 1_i64 << 39]).fails(Fault, "`v` was out of bounds");
    }
}

#[test]
fn a_corrupt_bound_of_any_type_faults_and_an_empty_row_does_not() {
    let body = "y[i, c] = sum(j, v[j]); transforms {}";
    let case = rows("i32", body).array("rows", &[i32::MIN, i32::MAX, 3]);
    case.fails(Fault, "`v` was out of bounds");
    let case = case.array("rows", &[i32::MAX, i32::MAX, i32::MIN]);
    assert_eq!(case.run().get::<i32>("y"), [0, 0]);
    rows("u64", body).array("rows", &[0, 1, u64::MAX]).fails(Fault, "`rows` was beyond 2^40");
}

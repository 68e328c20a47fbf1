//! Staging where indices are clamped, divided or joined, and of rules that are index arithmetic.

use crate::scheduled::{checked, compiled, refused};
use kernel_compiler::tree::Space::{Local, Private};

fn tiles(size: usize) -> String {
    format!("split_iname(x, {size}, outer_tag = g.0, inner_tag = l.0);")
}

#[test]
fn a_rule_is_one_function_wherever_its_uses_would_simplify_it() {
    type Function = fn(i64) -> i64;
    let rules: [(&str, Function); 6] = [
        ("max(p, 0)", |p| p.max(0)),
        ("min(p, 2)", |p| p.min(2)),
        ("clamp(p, 0, 2)", |p| p.clamp(0, 2)),
        ("abs(p)", i64::abs),
        ("(p / 2)", |p| p / 2),
        ("(p % 3)", |p| p % 3),
    ];
    for (body, f) in rules {
        let kernel = format!(
            "kernel Steps() -> (out: [f32; 4]); domain {{ [x]: 0 <= x < 4 }};
            f(p) := {body} as f32; out[x] = f(x) - f(x - 1);"
        );
        let steps = compiled(&kernel, "precompute(f, [x]);");
        assert_eq!((steps.order().as_str(), steps.held("f")), ("f out", (Private, 5)), "{body}");
        let expected = Vec::from_iter((0..4).map(|x| (f(x) - f(x - 1)) as f32));
        steps.case.run_each(|out| assert_eq!(out.get::<f32>("out"), expected, "{body}"));
    }
}

#[test]
fn uses_of_different_types_get_a_buffer_each() {
    // With a literal for `p` the sum wraps as an `i8`, and with an index it is an `i64`.
    let kernel = "kernel Mixed(a: [i8; 4]) -> (out: [i64; 4]); domain { [x]: 0 <= x < 4 };
        f(p) := a[p] + p; out[x] = f(x) + f(3);";
    let mixed = compiled(kernel, "precompute(f);");
    assert_eq!((mixed.held("f").1, mixed.held("f_2").1), (4, 1));
    let case = mixed.case.array("a", &[1i8, 2, 3, 127]);
    case.run_each(|out| assert_eq!(out.get::<i64>("out"), [1 - 126, 3 - 126, 5 - 126, 130 - 126]));
}

const EVENS: &str = "kernel Evens(a: [i64; 8]) -> (out: [i64; 4]); domain { [i]: 0 <= i < 4 };";

#[test]
fn a_rule_of_index_arithmetic_can_be_precomputed() {
    let evens = compiled(&format!("{EVENS} f(x) := 2*x; out[i] = f(i);"), "precompute(f, [i]);");
    assert_eq!(evens.held("f"), (Private, 4));
    let a = [10i64, 11, 12, 13, 14, 15, 16, 17];
    evens.case.array("a", &a).run_each(|out| assert_eq!(out.get::<i64>("out"), [0, 2, 4, 6]));

    let folded =
        compiled(&format!("{EVENS} f(x) := 2*x; out[i] = a[f(i)];"), "precompute(f, [i]);");
    assert!(folded.warnings().contains("has no effect: each use of `f` is folded"));
    folded.case.array("a", &a).run_each(|out| assert_eq!(out.get::<i64>("out"), [10, 12, 14, 16]));
}

#[test]
fn a_pattern_may_be_index_arithmetic() {
    let cases = [
        ("out[i] = 2 * i;", "2 * x", 4),
        ("out[i] = a[i] * (2 * i + 1);", "a[x] * (2 * x + 1)", 4),
        ("out[i] = a[i + 1] * i + a[i + 2] * (i + 1);", "a[x + 1] * x", 5),
        ("out[i] = a[i / 2] * i;", "a[x / 2] * x", 4),
        ("f(p) := 2 * p; out[i] = f(i) * a[i];", "f(x) * a[x]", 4),
    ];
    for (body, pattern, values) in cases {
        let script = format!("extract_subst(g, {pattern}, [x]); precompute(g);");
        assert_eq!(checked(&format!("{EVENS} {body}"), &script, &[]).held("g").1, values, "{body}");
    }
}

#[test]
fn a_subscript_is_no_value_to_extract() {
    let (kernel, script) =
        (format!("{EVENS} out[i] = a[2 * i + 1];"), "extract_subst(g, 2 * x + 1);");
    refused(&kernel, script, "2 * x", &["whole value", "a[2 * x + 1]"]);
}

#[test]
fn a_tile_of_a_divided_index_is_prefetched() {
    let kernel = "kernel Thirds(a: [i32; n]) -> (out: [i32; 3 * n]);
        domain { [x]: 0 <= x < 3 * n }; out[x] = a[x / 3];";
    let thirds = checked(kernel, &format!("{} add_prefetch(a, [x_inner]);", tiles(64)), &[1, 70]);
    assert_eq!(thirds.held("a_fetch"), (Local, 22));
}

#[test]
fn a_tile_of_clamped_indices_is_prefetched_or_precomputed() {
    let kernel = "kernel Slope(a: [i32; n]) -> (out: [i32; n]); domain { [x]: 0 <= x < n };
        f(p) := a[p]; out[x] = f(min(x + 1, n - 1)) - f(max(x - 1, 0));";
    for (directive, buffer) in [("add_prefetch(a", "a_fetch"), ("precompute(f", "f")] {
        let slope =
            checked(kernel, &format!("{} {directive}, [x_inner]);", tiles(16)), &[1, 16, 37]);
        assert_eq!((slope.held(buffer), slope.barriers()), ((Local, 18), 1));
    }
}

#[test]
fn a_clamp_that_holds_for_whole_tiles_is_prefetched() {
    let script = format!("{} add_prefetch(a, [x_inner]);", tiles(16));
    for (index, elements) in [("min(2 * x, n - 1)", 31), ("min(x, n - 1)", 16)] {
        let kernel = format!(
            "kernel Held(a: [i32; n], m: usize) -> (out: [i32; m]); assume n > 0;
            domain {{ [x]: 0 <= x < m }}; out[x] = a[{index}];"
        );
        let held = compiled(&kernel, &script);
        assert_eq!(held.held("a_fetch"), (Local, elements));
        let mut case = held.case;
        for (n, m) in [(1, 20), (21, 70), (70, 21)] {
            case = case.size("n", n).size("m", m);
            case.check_random();
        }
    }
}

#[test]
fn a_tile_that_wraps_is_staged_through_a_rule() {
    let kernel = "kernel Ring(a: [i32; n]) -> (out: [i32; n]); domain { [x]: 0 <= x < n };
        f(p) := a[mod_floor(p, n)]; out[x] = f(x + 1) - f(x - 1);";
    let ring = checked(kernel, &format!("{} precompute(f, [x_inner]);", tiles(16)), &[1, 16, 37]);
    assert_eq!(ring.held("f"), (Local, 18));
    let direct = kernel.replace("f(x + 1) - f(x - 1)", "a[(x + 1) % n]");
    let script = format!("{} add_prefetch(a, [x_inner]);", tiles(16));
    refused(&direct, &script, "add_prefetch", &["mod_floor(", "wraps round", "`precompute`"]);
}

#[test]
fn a_tile_of_a_joined_loop_is_prefetched() {
    let kernel = "kernel Flip(a: [i32; n, 10]) -> (out: [i32; n, 10]);
        domain { [i, j]: 0 <= i < n and 0 <= j < 10 }; out[i, j] = a[i, 9 - j];";
    let script = format!("join_inames([i, j], x); {} add_prefetch(a, [x_inner]);", tiles(16));
    // Sixteen entries reach at most three rows.
    assert_eq!(checked(kernel, &script, &[1, 9]).held("a_fetch"), (Local, 3 * 10));
}

//! `extract_subst` and `split_terms`, which make rules for `precompute`.

use crate::scheduled::{checked, refused};
use kernel_compiler::tree::Space::{Local, Private};

const OUTER: &str = "kernel Outer(a: [i32; 8], b: [i32; 8], c: [i32; 8]) -> (out: [i32; 8, 8]);
    domain { [i, j]: 0 <= i, j < 8 }; out[i, j] = a[i] * b[i] + 3 * c[j] - a[j] * b[j];";
const DIVERGENCE: &str = "kernel Div(u: [f32; K, 6, 6], D: [f32; 6, 6]) -> (out: [f32; K, 6, 6]);
    domain { [e, i, j, m]: 0 <= e < K and 0 <= i, j, m < 6 };
    out[e, i, j] = sum(m, D[i, m] * u[e, m, j]) - sum(m, D[j, m] * u[e, i, m]) + u[e, i, j];";

#[test]
fn an_extracted_pattern_can_be_precomputed() {
    let script = "extract_subst(ab, a[x] * b[x], [x]); precompute(ab); tag_inames(j: l.0);";
    let outer = checked(OUTER, script, &[]);
    assert_eq!((outer.order().as_str(), outer.held("ab")), ("ab | out", (Local, 8)));
}

#[test]
fn a_pattern_may_hold_numbers_and_undeclared_indices() {
    let outer = checked(OUTER, "extract_subst(thrice, 3 * c[j]); precompute(thrice, [j]);", &[]);
    assert_eq!((outer.nest("thrice").as_str(), outer.held("thrice")), ("thrice_j", (Private, 8)));
}

#[test]
fn a_pattern_is_found_inside_rules_and_reductions() {
    let kernel = "kernel Weighted(a: [i32; n, 8], w: [i32; 8]) -> (x: [i32; n], y: [i32; n]);
        domain { [e, m]: 0 <= e < n and 0 <= m < 8 };
        f(p) := w[p] * w[p] * a[e, p]; x[e] = sum(m, f(m)); y[e] = sum(m, w[m] * w[m]);";
    let script = "extract_subst(square, w[k] * w[k], [k], within = x); precompute(square);";
    assert_eq!(checked(kernel, script, &[3]).order(), "square x y");
}

#[test]
fn bad_patterns_are_refused() {
    refused(OUTER, "extract_subst(ab, b[x] * a[x], [x]);", "b[x]", &["no expression", "order"]);
    refused(OUTER, "extract_subst(ab, a[x] * b[x], [y]);", "y", &["no index `y`"]);
    refused(OUTER, "extract_subst(c, a[x] * b[x], [x]);", "c", &["taken"]);
}

#[test]
fn each_term_of_a_statement_can_have_its_own_lines() {
    let script = "tag_inames(e: g.0, j: l.auto, i: unr);
        split_terms(out, [down, across, _]);
        precompute(down, line = i); precompute(across, line = j);";
    let div = checked(DIVERGENCE, script, &[3]);
    assert_eq!((div.held("down"), div.held("across")), ((Private, 6), (Local, 36)));
    assert_eq!(div.barriers(), 1);
}

#[test]
fn running_terms_accumulate() {
    let script = "tag_inames(e: g.0, j: l.auto, i: unr);
        split_terms(out, [first, second, _], running = true);
        precompute(second, line = j); precompute(first, line = i);";
    assert_eq!(checked(DIVERGENCE, script, &[3]).order(), "first | second | out");
}

#[test]
fn a_rules_terms_can_be_split() {
    let kernel = "kernel Pair(a: [i32; 9]) -> (out: [i32; 8]);
        domain { [i]: 0 <= i < 8 }; f(x) := a[x] * a[x] + a[x + 1]; out[i] = f(i) * f(7 - i);";
    let pair = checked(kernel, "split_terms(f, [square, _]); precompute(square);", &[]);
    assert_eq!(pair.held("square"), (Private, 8));
}

#[test]
fn bad_term_lists_are_refused() {
    refused(DIVERGENCE, "split_terms(out, [a, b]);", "[a, b]", &["has 3 terms", "`_`"]);
    refused(DIVERGENCE, "split_terms(out, [a, a, _]);", "a", &["listed twice"]);
    refused(DIVERGENCE, "split_terms(out, [u, _, _]);", "u", &["taken"]);
    refused(DIVERGENCE, "split_terms(our, [a, b, c]);", "our", &["did you mean `out`"]);
}

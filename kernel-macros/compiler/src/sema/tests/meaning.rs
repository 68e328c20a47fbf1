use super::{Fault, check, try_run};

#[test]
fn statements_run_in_order_each_over_all_its_indices() {
    check(
        "kernel K(n: usize) -> (a: [i32; n], b: [i32; n]); domain { [i]: 0 <= i < n };
         a[i] = i; b[i] = a[n - 1 - i];",
        &[("n", &[3.0])],
        &[0.0, 1.0, 2.0, 2.0, 1.0, 0.0],
    );
}

#[test]
fn indices_nest_as_the_domain_lists_them() {
    let text = |list: &str| {
        format!(
            "kernel K() -> (s: i64); domain {{ [{list}]: 0 <= i, j < 2 }}; s = 10*s + 2*i + j + 1;"
        )
    };
    check(&text("i, j"), &[], &[1234.0]);
    check(&text("j, i"), &[], &[1324.0]);
}

#[test]
fn for_runs_its_body_in_turn_and_rev_runs_downward() {
    check(
        "kernel K() -> (a: [i32; 5]); domain { [i]: 0 <= i <= 3 }; for i.rev() { a[i] = 1 + a[i + 1]; }",
        &[],
        &[4.0, 3.0, 2.0, 1.0, 0.0],
    );
    check(
        "kernel K() -> (s: i32); domain { [t]: 0 <= t < 3 }; for t { s += 1; s *= 2; }",
        &[],
        &[14.0],
    );
}

#[test]
fn an_empty_range_empties_nothing_else() {
    check(
        "kernel K(m: usize, p: usize) -> (x: [i32; m], y: [i32; p]);
         domain { [j, k]: 0 <= j < m and 0 <= k < p }; x[j] = 1; y[k] = 2;",
        &[("m", &[3.0]), ("p", &[0.0])],
        &[1.0; 3],
    );
    check(
        "kernel K(a: [i32; 4]) -> (out: [i32; 4], all: [i32; 4]);
         domain { [i, j]: 0 <= i < 4 and 0 <= j < i }; out[i] = sum(j, a[j]); all[i] = 1;",
        &[("a", &[1.0; 4])],
        &[0.0, 1.0, 2.0, 3.0, 1.0, 1.0, 1.0, 1.0],
    );
}

#[test]
fn implied_bounds_apply_only_to_an_unbounded_index() {
    check(
        "kernel K(p: usize) -> (x: [i32; 4]);
         domain { [i, j, k]: 0 <= j < i < 4 and 0 <= k < p and k < i }; x[j] = 1;",
        &[("p", &[0.0])],
        &[1.0, 1.0, 1.0, 0.0],
    );
    check(
        "kernel K(a: [i32; 3]) -> (out: [i32; 3]); domain { [i, j]: 0 <= j <= i < 3 }; out[i] = sum(j, a[j]);",
        &[("a", &[1.0, 2.0, 4.0])],
        &[1.0, 3.0, 7.0],
    );
}

#[test]
fn domains_take_isl_notation() {
    let marks = |domain: &str, expected: [u8; 7]| {
        let text = format!("kernel K(n: usize) -> (x: [i32; n]); domain {domain}; x[i] = 1;");
        check(&text, &[("n", &[7.0])], &expected.map(f64::from));
    };
    marks("{ [i]: 0 <= i < n and exists k: i = 3*k }", [1, 0, 0, 1, 0, 0, 1]);
    marks("{ [i]: exists (k: i = 2*k + 1 and 0 <= i < n) }", [0, 1, 0, 1, 0, 1, 0]);
    marks("[n] -> { [i]: 0 <= i < n and (i - 1) mod 3 = 2 }", [1, 0, 0, 1, 0, 0, 1]);
    marks("{ [n] -> { [i]: 0 <= i < floor(n/2) } }", [1, 1, 1, 0, 0, 0, 0]);
    marks("{ [i]: 0 <= i < n/2 }", [1, 1, 1, 1, 0, 0, 0]);
    marks("{ [i]: 0 <= i < n and (i < 2 or i > 4) and not i = 6 }", [1, 1, 0, 0, 0, 1, 0]);
    marks("{ [i]: max(0, n - 5) <= i < min(n, 4) }", [0, 0, 1, 1, 0, 0, 0]);
    marks("{ [i]: i > 0 and i < 0 }", [0; 7]);
}

#[test]
fn reductions_give_their_identity_when_empty() {
    let text = "kernel K(a: [i32; n]) -> (r: [i64; 8]); domain { [k]: 0 <= k < n };
        r[0] = sum(k, a[k]); r[1] = product(k, a[k]); r[2] = reduce_min(k, a[k]); r[3] = reduce_max(k, a[k]);
        r[4] = argmin(k, a[k]); r[5] = argmax(k, a[k]); r[6] = any(k, a[k] > 4); r[7] = all(k, a[k] > 2);";
    check(
        text,
        &[("n", &[4.0]), ("a", &[3.0, 2.0, 5.0, 2.0])],
        &[12.0, 60.0, 2.0, 5.0, 1.0, 2.0, 1.0, 0.0],
    );
    check(
        text,
        &[("n", &[0.0])],
        &[0.0, 1.0, i32::MAX.into(), i32::MIN.into(), -1.0, -1.0, 0.0, 1.0],
    );
}

#[test]
fn argmin_gives_value_and_position_to_a_tuple() {
    check(
        "kernel K(a: [f32; 3]) -> (v: f32, p: i32, w: f32); domain { [k]: 0 <= k < 3 };
         (v, p) = argmin(k, a[k]); best := argmax(k, a[k]); let (most, _) = best; w = most;",
        &[("a", &[3.0, -1.5, 4.0])],
        &[-1.5, 1.0, 4.0],
    );
}

#[test]
fn a_reduction_binds_its_index_lexically() {
    check(
        "kernel K(a: [f32; 2]) -> (out: [f32; 2]); domain { [i]: 0 <= i < 2 }; out[i] = a[i] / sum(i, a[i]);",
        &[("a", &[1.0, 3.0])],
        &[0.25, 0.75],
    );
}

#[test]
fn rules_are_hygienic_and_capture_other_indices() {
    // A matrix's row sums, summed by the index that the rule also binds.
    check(
        "kernel K(a: [i32; 2, 2]) -> (s: i32, out: [i32; 2], t: i32); domain { [i, o]: 0 <= i, o < 2 };
         row(r) := sum(o, a[r, o]); s = sum(o, (o + 1) * row(o));
         here(c) := a[i, c]; out[i] = here(1); swapped(i) := here(i); t = sum(i, (i + 1) * swapped(0));",
        &[("a", &[1.0, 2.0, 3.0, 4.0])],
        &[17.0, 2.0, 4.0, 7.0],
    );
}

#[test]
fn rules_take_data_and_give_subscripts() {
    check(
        "kernel K(a: [i32; 4]) -> (out: [i32; 2]); domain { [i, k]: 0 <= i < 2 and 0 <= k < 4 };
         square(x) := x * x; at(row, width) := row * width + 1; pick(w) := a[w * i];
         out[i] = square(sum(k, a[k])) + a[at(i, 2)] + pick(3);",
        &[("a", &[1.0, 2.0, 3.0, 4.0])],
        &[103.0, 108.0],
    );
}

#[test]
fn functions_are_shared_and_convert_their_arguments() {
    let text = "const SCALE = 2; fn half(x: i32) -> f32 { let y = x / SCALE; y }
        fn both(a, b) { (a + b, a - b) }
        kernel A() -> (x: f32, y: i32, z: i32); x = half(7.9); (y, z) = both(5, 2);
        kernel B() -> (x: f32); x = half(1);";
    check(text, &[], &[3.0, 7.0, 3.0]);
    assert_eq!(super::programs(text).unwrap().len(), 2);
}

#[test]
fn a_constant_above_a_later_kernel_leaves_the_earlier_alone() {
    let text =
        "const N = 2; kernel A() -> (x: i32); x = N; const N = 3; kernel B() -> (x: [i32; N]);";
    check(text, &[], &[2.0]);
    assert_eq!(super::programs(text).unwrap()[1].0.constants, [("N".to_owned(), 3)]);
}

#[test]
fn temporaries_have_a_value_for_each_point() {
    let given: super::Given = &[("a", &[1.0, 2.0]), ("b", &[3.0, 4.0])];
    let text = |body: &str| {
        format!(
            "kernel K(a: mut [i32; 2], b: mut [i32; 2]); domain {{ [i, k]: 0 <= i, k < 2 }}; {body}"
        )
    };
    check(&text("let t = a[i]; a[i] = b[i]; b[i] = t;"), given, &[3.0, 4.0, 1.0, 2.0]);
    check(&text("(a[i], b[i]) = (b[i], a[i]);"), given, &[3.0, 4.0, 1.0, 2.0]);
    check(&text("let t = a[i] * b[k]; a[i] = sum(k, t);"), given, &[7.0, 14.0, 3.0, 4.0]);
    check(&text("let t[k] = a[k] * b[i]; a[i] = t[1 - i];"), given, &[6.0, 4.0, 3.0, 4.0]);
    check(&text("let t[2*k - 1] = a[k]; b[k] = t[1 - 2*k];"), given, &[1.0, 2.0, 2.0, 1.0]);
    check(&text("let acc = 0; acc += a[i] * b[k]; a[i] = acc;"), given, &[21.0, 21.0, 3.0, 4.0]);
    check(
        &text("for i { let acc = 0; acc += a[i] * b[k]; a[i] = acc; }"),
        given,
        &[7.0, 14.0, 3.0, 4.0],
    );
    check(&text("for i { let t = a[i]; b[i] = sum(i, t); }"), given, &[1.0, 2.0, 2.0, 4.0]);
    check(&text("let t = a[i]; let t = t * 2; b[i] = t;"), given, &[1.0, 2.0, 2.0, 4.0]);
    check(
        &text("let m = 1 - i; let t[k] = a[k]; b[i] = t[m] + t[a[i] - 1];"),
        given,
        &[1.0, 2.0, 3.0, 3.0],
    );
}

#[test]
fn an_if_tests_its_condition_once() {
    let text = |body: &str| {
        format!(
            "kernel K(a: mut [i32; 3]) -> (b: [i32; 3]); domain {{ [i, k]: 0 <= i, k < 3 }}; {body}"
        )
    };
    let given: super::Given = &[("a", &[1.0, 0.0, 2.0])];
    check(
        &text("if a[i] > 0 { a[i] = 0; b[i] = 1; } else { b[i] = 2; }"),
        given,
        &[0.0, 0.0, 0.0, 1.0, 2.0, 1.0],
    );
    check(&text("if a[0] > 0 { gbarrier; a[k] -= 1; }"), given, &[0.0, -1.0, 1.0, 0.0, 0.0, 0.0]);
    check(
        &text(
            "if i > 0 && a[i - 1] > 0 { b[i] = 1; } else if i == 0 { b[i] = 2; } else { b[i] = 3; }",
        ),
        given,
        &[1.0, 0.0, 2.0, 2.0, 1.0, 3.0],
    );
}

#[test]
fn the_untaken_arm_reads_nothing() {
    let text = "kernel K(a: [i32; 2, 2], ix: [i32; 3]) -> (out: [i32; 3]); domain { [e, j]: 0 <= e < 3 and 0 <= j < 2 };
        out[e] = if ix[e] != -1 { sum(j, a[ix[e], j]) } else { 0 };";
    let a: &[f64] = &[1.0, 2.0, 3.0, 4.0];
    check(text, &[("a", a), ("ix", &[1.0, -1.0, 0.0])], &[7.0, 0.0, 3.0]);
    assert!(matches!(
        try_run(text, &[("a", a), ("ix", &[1.0, 2.0, 0.0])]),
        Err(Fault::Subscript(_))
    ));
}

#[test]
fn bounds_read_from_data() {
    let given: super::Given = &[
        ("n", &[3.0]),
        ("m", &[4.0]),
        ("rows", &[0.0, 1.0, 1.0, 4.0]),
        ("v", &[1.0, 2.0, 3.0, 4.0]),
    ];
    let text = |body: &str| {
        format!(
            "kernel K(rows: [u32; n + 1], v: [f32; m]) -> (y: [f32; n]);
             domain {{ [i]: 0 <= i < n }}; domain {{ [j]: rows[i] <= j < rows[i + 1] }}; {body}"
        )
    };
    for body in [
        "y[i] = sum(j, v[j]);",
        "y[i] += v[j];",
        "row := sum(j, v[j]); y[i] = row;",
        "for i { let s = 0.0; for j { let t = v[j]; s += t; } y[i] = s; }",
        "let t = v[j] + 0 * i; y[i] = sum(j, t);",
    ] {
        check(&text(body), given, &[1.0, 0.0, 9.0]);
    }
    check(&text("assume n >= 1; y[0] = sum([j, i], (i + 1) * v[j]);"), given, &[28.0, 0.0, 0.0]);
    check(
        "kernel K(count: i32) -> (x: [i32; 3]); domain { [i]: 0 <= i < count }; x[i] = 1;",
        &[("count", &[2.0])],
        &[1.0, 1.0, 0.0],
    );
}

#[test]
fn a_bound_is_read_only_where_the_domain_needs_it() {
    for (range, body) in [
        ("0 <= i < 3", "if i < 2 { y[i] += j; }"),
        ("0 <= i < 4 and i != 2 and i != 3", "y[i] += j;"),
    ] {
        let text = format!(
            "kernel K(rows: [i32; 3]) -> (y: [i32; 2]); domain {{ [i, j]: {range} and rows[i] <= j < rows[i + 1] }}; {body}"
        );
        check(&text, &[("rows", &[0.0, 3.0, 5.0])], &[3.0, 7.0]);
    }
}

#[test]
fn atomics_update_in_place() {
    check(
        "kernel K(b: [i32; 4]) -> (h: [i32; 2], low: i32, high: f32); domain { [i]: 0 <= i < 4 };
         atomic h[b[i]] += 1; atomic low -= b[i]; atomic high = max(b[i] * 0.5, high);",
        &[("b", &[1.0, 0.0, 1.0, 1.0])],
        &[1.0, 3.0, -3.0, 0.5],
    );
}

#[test]
fn einsum_is_a_plain_statement() {
    check(
        "kernel K(a: [i32; n, 2], x: [i32; 2]) -> (y: [i32; n], trace: i32, t: [i32; 2, n]); assume n = 2;
         y = einsum(\"ij,j->i\", a, x); trace = einsum(\"ii\", a); let u = einsum(\"ij->ji\", a); t += einsum(\"ij\", u);",
        &[("n", &[2.0]), ("a", &[1.0, 2.0, 3.0, 4.0]), ("x", &[1.0, 10.0])],
        &[21.0, 43.0, 5.0, 1.0, 3.0, 2.0, 4.0],
    );
}

#[test]
fn index_arithmetic_is_rusts() {
    type Operation = fn(i64) -> i64;
    let cases: [(&str, Operation); 12] = [
        ("x / 2", |x| x / 2),
        ("x / -3", |x| x / -3),
        ("x % 3", |x| x % 3),
        ("div_floor(x, 2)", |x| x.div_euclid(2)),
        ("div_floor(x, -2)", |x| (-x).div_euclid(2)),
        ("mod_floor(x, -3)", |x| -(-x).rem_euclid(3)),
        ("clamp(x, -2, 3)", |x| x.clamp(-2, 3)),
        ("abs(x)", i64::abs),
        ("(x >> 1) + (x << 2) + (x & 3)", |x| (x >> 1) + (x << 2) + (x & 3)),
        ("x * x - !x", |x| x * x - !x),
        ("(x * 6364136223846793005) >> 40", |x| x.wrapping_mul(6364136223846793005) >> 40),
        ("-3 <= x < 2 && x != 0", |x| i64::from((-3..2).contains(&x) && x != 0)),
    ];
    let xs: Vec<f64> = (-7..8).map(f64::from).collect();
    for (expr, expected) in cases {
        let expected: Vec<f64> = (-7..8).map(|x| expected(x) as f64).collect();
        for x in ["i - 7", "data[i]"] {
            let text = format!(
                "kernel K(data: [i64; 15]) -> (out: [i64; 15]); domain {{ [i]: 0 <= i < 15 }}; f(x) := {expr}; out[i] = f({x});"
            );
            check(&text, &[("data", &xs)], &expected);
        }
    }
}

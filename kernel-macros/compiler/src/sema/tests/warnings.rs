use crate::diagnostics::Lint;
use crate::sema::analyse;
use crate::syntax::parse_text;

/// The source of each division that the kernel is warned about.
fn truncations(attribute: &str, body: &str) -> Vec<String> {
    let parsed = parse_text(&format!(
        "{attribute} kernel K(v: f32, m: i32) -> (x: [f32; 7], y: i32); domain {{ [i]: 0 <= i < 7 }}; {body}"
    ));
    let analysis = analyse(&parsed.kernels[0], &[]);
    assert!(analysis.program.is_some(), "{body}: {:?}", analysis.diagnostics);
    let named =
        analysis.diagnostics.iter().filter(|each| each.lint == Some(Lint::TruncatedDivision));
    named.map(|each| parsed.spans.tokens(each.span).to_string().replace(' ', "")).collect()
}

#[test]
fn a_truncated_constant_that_meets_a_float_is_warned_of() {
    for body in [
        "x[i] = 5/2 * v * v;",
        "x[i] = pow(v, 5/2);",
        "x[i] = v * pow(2, 5/2);",
        "x[i] = 5/2;",
        "x[i] = sqrt(5/2);",
        "x[i] = 5/2 * PI;",
        "x[i] = (1 - 5/2 * 3) * i * m * v;",
        "y = v < 5/2;",
        "const H = 5/2; x[i] = H * v + H;",
        "const G = 5/2 * 9.8; x[i] = G;",
        "let h = 5/2; x[i] = -h * v;",
        "f(p) := p * v; x[i] = f(5/2);",
        "fn half() { 5/2 } x[i] = half() * v;",
    ] {
        assert_eq!(truncations("", body), ["5/2"], "{body}");
        assert_eq!(truncations("#[allow(truncated_division)]", body), [""; 0], "{body}");
    }
    super::check("kernel K(v: f32) -> (x: f32); x = 5/2 * v;", &[("v", &[3.0])], &[6.0]);
}

#[test]
fn a_division_that_is_exact_or_plainly_whole_is_not() {
    for body in [
        "x[i] = 4/2 * v + 1.0/2 + v * 1/2;",
        "x[7/2] = v; y = 7/2 * m;",
        "x[i] = (i - 7/2) * v + i/2 * v;",
        "x[i] = (7/2) as f32 * v + div_floor(7, 2) * v;",
        "const UNUSED = 1/2 * 9.8;",
    ] {
        assert_eq!(truncations("", body), [""; 0], "{body}");
    }
}

fn lints(body: &str) -> Vec<Lint> {
    let parsed = parse_text(&format!(
        "kernel K(a: [f64; n], c: [i32; n], m: usize) -> (x: [f64; m + 1, n], y: [f64; m + 1, n]);
         domain {{ [t, i]: 0 <= t < m and 0 <= i < n }}; {body}"
    ));
    let analysis = analyse(&parsed.kernels[0], &[]);
    assert!(analysis.program.is_some(), "{body}: {:?}", analysis.diagnostics);
    analysis.diagnostics.iter().filter_map(|each| each.lint).collect()
}

#[test]
fn a_ratio_of_integer_data_that_meets_a_float_is_warned_of() {
    assert_eq!(lints("x[0, i] = c[i] / c[n - 1 - i];"), [Lint::TruncatedDivision]);
    assert_eq!(lints("x[0, i] = c[i] as f64 / c[n - 1 - i] + (c[i] / c[i]) as f64;"), []);
    assert_eq!(lints("x[0, i] = i / m * a[i] + c[i] / 2 * a[i];"), []);
}

#[test]
fn a_remainder_that_can_be_negative_is_a_poor_subscript() {
    assert_eq!(lints("x[0, i] = a[(i - 1) % n];"), [Lint::NegativeRemainder]);
    assert_eq!(lints("x[0, i] = a[(i + n - 1) % n] + a[mod_floor(i - 1, n)];"), []);
    assert_eq!(lints("x[0, i] = if i > 0 { a[(i - 1) % n] } else { 0.0 };"), []);
}

#[test]
fn coupled_recurrences_outside_a_block_are_warned_of() {
    let (start, steps) = (
        "x[0, i] = a[i]; y[0, i] = 1.0;",
        "x[t + 1, i] = x[t, i] - y[t, i]; y[t + 1, i] = y[t, i] + x[t, i];",
    );
    assert_eq!(lints(&format!("{start} {steps}")), [Lint::ReadBeforeWritten]);
    assert_eq!(lints(&format!("{start} for t {{ {steps} }}")), []);
    assert_eq!(lints("y[t, i] = a[i]; x[t, i] = y[t, i]; y[t, i] = 2.0 * x[t, i];"), []);
    assert_eq!(lints("y[0, i] += a[i]; y[0, i] *= 2.0;"), []);
}

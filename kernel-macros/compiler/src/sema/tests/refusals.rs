use super::errors;
use crate::syntax::parse_text;

const HEAD: &str = "kernel K(a: [f32; n], m: [f32; 8, 8], ix: [i32; 8], v: f32x4, z: c32) -> (x: [f32; n], s: f32);
    domain { [i, k]: 0 <= i < n and 0 <= k < 8 };";

/// The text has exactly these errors: each the source that it points at, and part of its message.
#[track_caller]
pub fn refuses(text: &str, expected: &[(&str, &str)]) {
    let spans = parse_text(text).spans;
    let found = errors(text).into_iter().map(|error| {
        let (first, last) = spans.ends(error.span);
        let source = first.join(last).and_then(|span| span.source_text()).unwrap_or_default();
        (source, format!("{}; {}", error.message, error.help.unwrap_or_default()))
    });
    let found: Vec<(String, String)> = found.collect();
    let agree = |(found, expected): (&(String, String), &(&str, &str))| {
        found.0 == expected.0 && found.1.contains(expected.1)
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agree),
        "{text}\n{found:#?}"
    );
}

#[test]
fn each_mistake_is_one_error_at_its_token() {
    for (body, token, message) in [
        ("x[i] = a[i + 1];", "i + 1", "past the end of `a`: it is 4 when i = 3 and n = 4"),
        ("x[i] = a[i - 1];", "i - 1", "before the start"),
        ("s = a[0];", "0", "`assume 0 < n;`"),
        ("s = a[min(n - 1, 3)];", "min(n - 1, 3)", "before the start"),
        ("s = m[ix[k], k + 100];", "k + 100", "axis 1 of `m`"),
        ("if s > 0 { s = m[0, 8]; }", "8", "past the end"),
        ("f(p) := a[p + 1]; x[i] = f(i) + f(i + 1);", "p + 1", "past the end"),
        ("let t[k] = m[0, k]; s = t[k + 1];", "t[k + 1]", "this reads `t[8]` when k = 7"),
        (
            "domain { [q]: -2 <= q < 2 }; let t[q] = m[0, q + 2]; s = t[ix[0]];",
            "t[ix[0]]",
            "has elements at negative indices",
        ),
        (
            "let t[k] = m[0, k]; s = t[k + 1] + t[k - 1]; s = t[k + 2]; t[8] = 0;",
            "t[k + 1]",
            "does not write",
        ),
        ("let t[2*k] = m[0, k]; s = t[ix[0]];", "t[ix[0]]", "does not write"),
        ("for k { let t[k] = 1.0; if k > 0 { s = t[k - 1]; } }", "t[k - 1]", "does not write"),
        ("domain { [j]: j >= 0 }; s += j;", "j", "no upper bound"),
        ("domain { [j]: ix[k] <= j < 9 }; s += j;", "s += j", "`for k { … }`"),
        ("f(p) := g(p); g(p) := f(p); s = f(0);", "f", "through `g`"),
        ("f(p) := f(p);", "f", "in terms of itself"),
        ("const N = N; s = N;", "N", "in terms of itself"),
        ("x[i] = a[ii];", "ii", "did you mean `i`?"),
        ("x[i] = aa[i];", "aa", "did you mean `a`?"),
        ("s = sqr(s);", "sqr", "did you mean `sqrt`?"),
        ("s = m[k];", "m[k]", "takes 2 subscripts"),
        ("s = v as f32;", "v as f32", "take one lane"),
        ("s = z;", "z", "`.re`"),
        ("s = ix[0] + 3000000000;", "3000000000", "does not fit in `i32`"),
        ("s = s * 1e50;", "1e50", "too large for `f32`"),
        ("s = ix[0] / 0;", "ix[0] / 0", "by zero"),
        ("a[i] = 0;", "a[i]", "`a: mut"),
        ("for k { let t = m[0, k]; } s = t;", "t", "end of its block"),
        ("fn f(p: f32) -> f32 { p * n } s = f(1);", "n", "a function cannot use `n`"),
        ("let (p, _) = (1, 2); s = _;", "_", "no index or value"),
        ("atomic s /= 2;", "atomic s /= 2", "order does not matter"),
        ("domain { [e, j]: 0 <= e < 4 and 0 <= j < 4e+1 };", "4e+1", "write `4*e+1`"),
        ("domain { [j]: 0 <= j < n * n }; s += j;", "n * n", "only by a constant"),
        ("assume n < 0;", "n < 0", "no sizes satisfy"),
        ("s = 99999999999999999999;", "99999999999999999999", "64 bits"),
        ("let t = 1 +; x[i] = t;", ";", "expected a value"),
    ] {
        refuses(&format!("{HEAD} {body}"), &[(token, message)]);
    }
}

#[test]
fn sizes_must_follow_from_the_inputs() {
    refuses("kernel K() -> (x: [f32; n]);", &[("n", "`n: usize`")]);
    refuses("kernel K(a: [f32; n / 2]);", &[("n", "cannot be read off")]);
    refuses("kernel K(a: [f32; n], n: i32);", &[("n", "declare `n` as `usize`")]);
    refuses("kernel K<N in [4, 2 + 2]>();", &[("2 + 2", "twice")]);
}

#[test]
fn independent_errors_come_together() {
    refuses(
        &format!(
            "{HEAD} x[i] = a[i] * * 2; for k {{ s = ; }} s = b[0] + c[0]; x[i] = a[i + 1]; transforms {{ f(,); }}"
        ),
        &[
            ("* *", "`pow"),
            (";", "expected a value"),
            (",", "expected a value"),
            ("b", "no array"),
            ("c", "no array"),
            ("i + 1", "past the end"),
        ],
    );
}

#[test]
fn limits_give_an_error_that_names_them() {
    let doubling = |step: &dyn Fn(usize) -> String| (1..60).map(step).collect::<String>();
    for (body, message) in [
        (format!("s = {}1{};", "(".repeat(200), ")".repeat(200)), "levels of nesting"),
        (format!("s = {}s;", "- ".repeat(5000)), "levels of nesting"),
        (format!("s = s{};", " + s".repeat(5000)), "operations deep"),
        (
            format!(
                "f0(p) := p; {} s = f59(s);",
                doubling(&|n| format!("f{n}(p) := f{0}(p) + f{0}(p);", n - 1))
            ),
            "100000 operations",
        ),
        (
            format!("s = {{ let t = s; {} t }};", doubling(&|_| "let t = t * t;".into())),
            "100000 operations",
        ),
        (format!("s = {}1{};", "sum(k, ".repeat(40), ")".repeat(40)), "32 indices"),
        (format!("domain {{ [j]: 0 <= j < n{} }};", " mod 7 mod 5 mod 3".repeat(20)), "1024 terms"),
        ("domain { [j]: 0 <= j < 4611686018427387904 * 4 * n };".into(), "64 bits"),
    ] {
        let errors = errors(&format!("{HEAD} {body}"));
        assert!(errors.len() == 1 && errors[0].message.contains(message), "{body}\n{errors:#?}");
    }
    assert_eq!(errors(&format!("{HEAD} s = s{};", " + s".repeat(1000))), []);
    let alternating =
        (0..50).fold("s > 0".to_owned(), |inner, n| format!("({inner} && i > {n} || a[i] > {n})"));
    assert_eq!(errors(&format!("{HEAD} x[i] = if {alternating} {{ a[i] }} else {{ 0 }};")), []);
}

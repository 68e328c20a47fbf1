//! Each form that a `vec` loop is lowered to, on every target.

use test_support::Case;

/// `len` is not a multiple of the widest vector, so that narrower ones are used too.
fn check<T: kernel_runtime::Element>(ty: &str, len: usize, convert: fn(i8) -> T) {
    let text = format!(
        "kernel Rows(a: [{ty}; K, {len}], m: [{ty}; {len}, {len}], w: [f64; K, {len}])
            -> (b: [{ty}; 8, K, {len}]);
        domain {{ [e, i, o]: 0 <= e < K and 0 <= i, o < {len} }};
        let t[i] = a[e, i] * a[e, 0] + i as {ty};
        b[0, e, i] = t[i] / 2;
        b[1, e, i] = sum(o, m[o, i] * t[o]) - reduce_max(o, m[i, o]);
        b[2, e, i] = if a[e, i] < 2 {{ m[0, i] }} else {{ 7 }};
        b[3, e, i] = if w[e, i] <= 1.0 {{ abs(a[e, i]) }} else {{ min(a[e, i], 3) }};
        b[4, e, i] = if i > 0 {{ a[e, i - 1] }} else {{ 7 }};
        b[5, e, i] = if e > 0 {{ a[e - 1, i] }} else {{ -a[e, i] }};
        b[6, e, i] = floor(w[e, i] / 2.0);
        if i >= e {{ b[7, e, i] = a[e, i]; }}
        transforms gpu {{ tag_inames(e: g.0, i: vec); pass_by_value(m); }}
        transforms cpu {{ tag_inames(e: g.0, i: vec); }}"
    );
    let small = |count: usize| (0..count).map(|at| (at * at % 13) as i8 - 3);
    Case::new(&text)
        .size("K", 3)
        .array("a", &small(3 * len).map(convert).collect::<Vec<_>>())
        .array("m", &small(len * len).map(convert).collect::<Vec<_>>())
        .array("w", &small(3 * len).map(f64::from).collect::<Vec<_>>())
        .run();
}

#[test]
fn floats() {
    check("f32", 23, f32::from);
}

#[test]
fn three_lanes() {
    check("f64", 3, f64::from);
}

#[test]
fn narrow_integers() {
    check("i8", 18, i8::from);
    check("i16", 10, i16::from);
}

//! Each form that a `vec` loop is lowered to, on every target.

use kernel_ir::spec::Target;
use kernel_runtime::ErrorKind;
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

#[test]
fn a_run_that_starts_where_data_says_is_one_load_with_its_ends_checked() {
    let text = "kernel Shifted(a: [i32; 2, 40], by: [i32; 2]) -> (b: [i32; 32]);
        domain { [t, f]: 0 <= t < 32 and 0 <= f < 2 }; b[t] = sum(f, a[f, t + by[f]]);
        transforms cpu { tag_inames(t: vec); } transforms gpu { tag_inames(t: vec); }";
    let shifted =
        |by: [i32; 2]| Case::new(text).array("a", &Vec::from_iter(0..80)).array("by", &by);
    let expected = Vec::from_iter((0..32).map(|t| t + 40 + t + 8));
    shifted([0, 8]).run_each(|outputs| assert_eq!(outputs.get::<i32>("b"), expected));
    let case = shifted([0, 8]);
    let for_cpus = case.spec().variants.iter().find(|variant| !variant.is_for(true)).unwrap();
    assert!(for_cpus.source(Target::C).unwrap().contains("i32x16(a, "));
    for by in [[0, 9], [-1, 8], [i32::MAX, 0]] {
        shifted(by).fails(ErrorKind::Fault, "a subscript of `a`");
    }
}

#[test]
fn each_lane_has_its_own_winner() {
    let text = "kernel Nearest(a: [f32; 3, 8]) -> (least: [f32; 8], at: [i32; 8]);
        domain { [i, k]: 0 <= i < 8 and 0 <= k < 3 }; (least[i], at[i]) = argmin(k, 2 * a[k, i]);
        transforms cpu { tag_inames(i: vec); } transforms gpu { tag_inames(i: vec); }";
    let nan = f32::NAN;
    let rows = [
        [1., 5., 2., nan, 0., 9., 4., 4.],
        [2., 3., 2., 7., 0., 8., nan, 3.],
        [3., 4., 1., 6., 0., 9., 5., 3.],
    ];
    Case::new(text).array("a", rows.as_flattened()).run_each(|outputs| {
        assert_eq!(outputs.get::<f32>("least"), [2., 6., 2., 12., 0., 16., 8., 6.]);
        assert_eq!(outputs.get::<i32>("at"), [0, 1, 2, 2, 0, 1, 0, 1]);
    });
}

//! Vector loops.

use crate::{cpu, gpu};
use kernel_ir::Op;

fn rows(ty: &str, len: usize, statement: &str) -> String {
    format!(
        "kernel Rows(a: [{ty}; K, {len}], m: [{ty}; {len}, {len}], at: [i32; K, {len}])
            -> (b: [{ty}; K, {len}]);
        domain {{ [e, i, o]: 0 <= e < K and 0 <= i, o < {len} }};
        {statement} transforms {{ tag_inames(e: g.0, i: vec); }}"
    )
}

#[test]
fn every_kind_of_statement_keeps_its_meaning_at_every_length() {
    for statement in [
        "b[e, i] = a[e, i] * a[e, 0] + i;",
        "b[e, i] = sum(o, m[o, i] * a[e, o]) - reduce_max(o, m[i, o]);",
        "b[e, i] = sum(o, if o <= i { a[e, o] } else { 1 });",
        "b[e, i] = if a[e, i] < 2 { m[0, i] } else { 7 };",
        "b[e, i] = if i > 0 { a[e, i - 1] } else { 7 };",
        "b[e, i] = if e > 0 { a[e - 1, i] } else { 7 };",
        "b[e, i] = a[e, at[e, i]] + 12 / at[e, i];",
        "b[e, i] = argmin(o, m[i, o]).1;",
        "if i >= e { b[e, i] = a[e, i]; }",
        "if at[e, i] > 2 { b[e, i] = a[e, i]; }",
        "atomic b[e, i] += a[e, i];",
    ] {
        for (ty, len) in [("f32", 3), ("f32", 23), ("f64", 8), ("i16", 1), ("i8", 18)] {
            for kernel in [gpu, cpu].map(|compile| compile(&rows(ty, len, statement))) {
                kernel.outcome(&[3]);
            }
        }
    }
}

#[test]
fn widths_suit_the_device() {
    let copy = "b[e, i] = a[e, i];";
    assert_eq!(gpu(&rows("f32", 8, copy)).loads("a"), [(4, true)]);
    assert_eq!(gpu(&rows("f64", 8, copy)).loads("a"), [(2, true)]);
    assert_eq!(gpu(&rows("f32", 3, copy)).loads("a"), [(3, false)]);
    assert_eq!(cpu(&rows("f32", 8, copy)).loads("a"), [(8, true)]);
    assert_eq!(cpu(&rows("f32", 12, copy)).loads("a"), [(8, false), (4, true)]);
    assert_eq!(cpu(&rows("f64", 9, copy)).loads("a"), [(8, false), (1, false)]);
    assert_eq!(cpu(&rows("c32", 4, copy)).loads("a"), [(1, false)]);
}

#[test]
fn a_reduction_and_a_blend_stay_in_vectors() {
    let kernel = cpu(&rows("f32", 8, "b[e, i] = sum(o, if m[o, i] < 0 { a[e, o] } else { 1 });"));
    assert_eq!((kernel.loads("m"), kernel.loads("a")), (vec![(8, true)], vec![(1, false)]));
    assert_eq!(kernel.operations(Op::Blend), 1);
}

#[test]
fn a_ragged_end_falls_back_to_lanes() {
    let text = |assume: &str| {
        format!(
            "kernel Copy(a: [f32; m, n]) -> (b: [f32; m, n]); {assume}
            domain {{ [r, i]: 0 <= r < m and 0 <= i < n }}; b[r, i] = a[r, i];
            transforms {{ split_iname(i, 4, inner_tag = vec); }}"
        )
    };
    let ragged = gpu(&text(""));
    [0, 3, 8, 10].iter().for_each(|n| ragged.agrees(&[2, *n]));
    assert_eq!(ragged.loads("a"), [(4, true), (1, false)]);
    let holds = |n| {
        let mut multiples = ragged.lowered.launches.multiples.iter();
        multiples.all(|(count, factor)| count.eval(&ragged.size(&[2, n])).unwrap() % factor == 0)
    };
    assert!(holds(8) && !holds(10));
    assert_eq!(gpu(&text("assume n % 4 == 0;")).loads("a"), [(4, true)]);
}

#[test]
fn a_vector_axis_of_a_layout_is_loaded_whole() {
    let kernel = gpu("kernel Copy(a: [f32; n, 5]) -> (b: [f32; n, 5]); assume n % 4 == 0;
        domain { [i, j]: 0 <= i < n and 0 <= j < 5 }; b[i, j] = 2 * a[i, j];
        transforms {
            split_array_axis(a, 0, 4); tag_array_axes(a, [c, vec, c]);
            split_iname(i, 4, inner_tag = vec);
        }");
    kernel.agrees(&[8]);
    assert_eq!(kernel.loads("a"), [(4, true)]);
}

#[test]
fn a_reduction_over_a_vector_loop_has_partial_sums() {
    let kernel = cpu("kernel Dot(a: [f32; K, 21]) -> (b: [f32; K]);
        domain { [e, o]: 0 <= e < K and 0 <= o < 21 };
        b[e] = sum(o, a[e, o] * o); transforms { tag_inames(o: vec); }");
    kernel.agrees(&[3]);
    assert_eq!(kernel.loads("a"), [(16, false), (4, false), (1, false)]);
}

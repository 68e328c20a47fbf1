//! Directives that rearrange arrays in memory.

use crate::scheduled::{Scheduled, checked, compiled, refused};
use kernel_ir::Placement;

const COPY: &str = "kernel Copy(a: [f32; n, 3, 4]) -> (out: [f32; n, 3, 4]);
    domain { [e, i, j]: 0 <= e < n and 0 <= i < 3 and 0 <= j < 4 }; out[e, i, j] = a[e, i, j] + j;";
const TURN: &str = "kernel Turn(a: [f32; n, 4, 6]) -> (out: [f32; n, 6, 4]);
    domain { [e, i, j]: 0 <= e < n and 0 <= i < 4 and 0 <= j < 6 };
    let t[i, j] = a[e, i, j] * 2.0; out[e, j, i] = t[3 - i, 5 - j];";

/// The strides of `a` in elements, with 10 as its first extent.
fn strides(scheduled: &Scheduled) -> Vec<i64> {
    let shape = [Some(10), Some(3), Some(4)];
    let placement = Placement::new(&shape, 4, &scheduled.tree.arrays[0].layout).unwrap();
    placement.axes.iter().map(|axis| axis.stride.unwrap()).collect()
}

#[test]
fn axes_can_be_reordered() {
    let order =
        |tags: &str| strides(&checked(COPY, &format!("tag_array_axes(a, [{tags}]);"), &[5]));
    assert_eq!(order("f, f, f"), [1, 10, 30]);
    assert_eq!(order("N1, N0, N2"), [3, 1, 30]);
    assert_eq!(order("c, sep, c"), [4, 40, 1]);
    assert_eq!(order("c, vec, c"), [12, 1, 3]);
}

#[test]
fn a_split_axis_can_become_vectors() {
    let script = "split_array_axis([a, out], 0, 4); tag_array_axes([a, out], [c, vec, c, c]);
        split_iname(e, 4, outer_tag = g.0, inner_tag = vec);";
    assert_eq!(strides(&checked(COPY, script, &[4, 10])), [48, 1, 16, 4]);
    let line = "kernel Line(a: [f32; n]) -> (out: [f32; n]);
        domain { [i]: 0 <= i < n }; out[i] = a[n - 1 - i];";
    checked(line, "split_array_axis(a, 0, 4); tag_array_axes(a, [c, vec]);", &[7]);
}

#[test]
fn padding_aligns_a_stride() {
    let script = "add_padding([a, out], 0, 64); add_padding(a, 1, 32); tag_inames(e: g.0, j: vec);";
    assert_eq!(strides(&checked(COPY, script, &[5])), [32, 8, 1]);
}

#[test]
fn the_padding_multiple_is_the_least_that_wastes_a_tenth() {
    for (row, bytes) in [(12, 64), (12, 128), (36, 64), (1, 32), (5, 256), (7, 4), (33, 128)] {
        let wastes_little = |count: &usize| {
            let used = count * row * 4;
            (used.next_multiple_of(bytes) - used) * 10 <= used
        };
        let kernel = format!("kernel Rows(a: mut [f32; n, {row}]);");
        let script =
            format!("let p = find_padding_multiple(a, 0, {bytes}); split_array_dim(a, 0, p);");
        let count = (1..).find(wastes_little).unwrap() as i64;
        let layout = &compiled(&kernel, &script).tree.arrays[0].layout;
        assert_eq!(layout[..], [kernel_ir::LayoutStep::Split { axis: 0, count }]);
    }
}

#[test]
fn a_prefetch_follows_the_order_in_memory() {
    let script = "tag_array_axes(a, [N2, N0, N1]); add_prefetch(a[e, :, :], default_tag = for);";
    assert_eq!(checked(COPY, script, &[2]).nest("a_fetch"), "e a_dim_2 a_dim_1");
}

#[test]
fn temporaries_and_buffers_have_layouts_too() {
    let strides = |script: &str, name: &str| {
        let turn = checked(TURN, &format!("tag_inames(e: g.0, i: l.1, j: l.0); {script}"), &[3]);
        turn.storage(name).constant_strides().unwrap().0
    };
    assert_eq!(strides("add_padding(t, 0, 32);", "t"), [8, 1]);
    assert_eq!(strides("tag_array_axes(t, [f, f]); add_padding(t, 1, 20);", "t"), [5, 1]);
    assert_eq!(strides("split_array_axis(t, 1, 2); add_padding(t, 1, 12);", "t"), [9, 3, 1]);
    let script = "add_prefetch(a[e, :, :], space = local); add_padding(a_fetch, 1, 28);";
    assert_eq!(strides(script, "a_fetch"), [7, 1]);
}

#[test]
fn a_layout_in_one_block_holds_for_both() {
    let blocks = |cpu: &str| {
        format!("{COPY} transforms gpu {{ add_padding(a, 0, 64); }} transforms cpu {{ {cpu} }}")
    };
    test_support::Case::new(&blocks("")).size("n", 3).check_random();
    let said = test_support::refusal(&blocks("add_padding(a, 0, 128);"));
    assert!(said.contains("different layouts"), "{said}");
}

#[test]
fn bad_layouts_are_refused() {
    refused(COPY, "split_array_dim(a, 3, 2);", "3", &["no axis 3", "counted from 0"]);
    refused(COPY, "split_array_axis(a, 0, 0);", "0", &["from 1"]);
    refused(COPY, "split_array_axis(b, 0, 2);", "b", &["no array is called `b`"]);
    refused(COPY, "split_array_axis(a, 0, [2, 4]);", "[2, 4]", &["part of its type"]);
    refused(COPY, "let p = [2, 4]; add_padding(a, 0, 16 * p);", "16 * p", &["cannot be tuned"]);
    refused(COPY, "add_padding(a, 0, 6);", "6", &["in bytes", "multiple of 4"]);
    refused(COPY, "tag_array_axes(a, [c, c]);", "[c, c]", &["3 axes"]);
    refused(COPY, "tag_array_axes(a, [vec, c, c]);", "vec", &["split_array_axis"]);
    refused(COPY, "tag_array_axes(a, [sep, c, c]);", "sep", &["known at compile time"]);
    refused(COPY, "tag_array_axes(a, [N0, N0, N1]);", "N0", &["same place"]);
    refused(COPY, "tag_array_axes(a, [c, c, x]);", "x", &["`vec` or `sep`"]);
    refused(COPY, "find_padding_multiple(a, 0, 64);", "find_padding", &["let p ="]);
    let script = "tag_array_axes(a, [f, f, f]); let p = find_padding_multiple(a, 1, 64);";
    refused(COPY, script, "1", &["not known at compile time"]);
    let script = "let p = find_padding_multiple(t, 0, 64); split_array_dim(t, 0, p);";
    refused(TURN, script, "t", &["is a temporary"]);
}

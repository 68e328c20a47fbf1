//! Addresses, work items, loops and the width of indices.

use crate::{Kernel, compile, gpu};
use kernel_compiler::code::Stmt;
use kernel_compiler::script::DeviceKind;
use kernel_ir::Op;

fn is_wide(kernel: &Kernel, sizes: &[i64]) -> bool {
    let size = kernel.size(sizes);
    let range =
        kernel.lowered.launches.index_ranges.extremes(&|var| size(var)..=size(var)).unwrap();
    [range.start(), range.end()].into_iter().any(|end| i32::try_from(*end).is_err())
}

fn branches(body: &[Stmt]) -> usize {
    let mut count = 0;
    body.iter().for_each(|stmt| stmt.walk(&mut |s| count += matches!(s, Stmt::If(..)) as usize));
    count
}

#[test]
fn layouts_move_elements_and_not_results() {
    for (attribute, directives) in [
        ("#[layout(F)]", ""),
        ("", "split_array_axis(a, 0, 3); add_padding(a, 0, 64);"),
        ("", "split_array_axis(a, 1, 4); split_array_axis(b, 2, 2);"),
    ] {
        let kernel = gpu(&format!(
            "kernel Turn({attribute} a: [i32; n, m, 3]) -> (b: [i32; 3, m, n]);
            domain {{ [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < 3 }};
            b[k, j, i] = a[n - 1 - i, j, k] + a[0, j, 2]; transforms {{ {directives} }}"
        ));
        [[5, 7], [1, 1], [0, 3]].iter().for_each(|sizes| kernel.agrees(sizes));
    }
}

#[test]
fn negative_indices_round_down() {
    gpu("kernel Floors(a: [i32; 9]) -> (b: [i64; 21]); domain { [i]: -10 <= i <= 10 };
        b[i + 10] = a[div_floor(i, 3) + 4] * 100 + mod_floor(i, 4) * 10 + i / 3; transforms {}")
    .agrees(&[]);
}

#[test]
fn digits_that_an_address_joins_again_need_no_division_or_guard() {
    let kernel = gpu("kernel Copy(a: [f32; K, 3, 5, 7]) -> (b: [f32; K, 3, 5, 7]);
        domain { [e, i, j, k]: 0 <= e < K and 0 <= i < 3 and 0 <= j < 5 and 0 <= k < 7 };
        b[e, i, j, k] = a[e, i, j, k]; transforms { tag_inames(e: g.0, i: l.2, j: l.1, k: l.0); }");
    kernel.agrees(&[2]);
    assert_eq!(kernel.operations(Op::Div) + kernel.operations(Op::Rem), 0);
    assert_eq!(branches(&kernel.lowered.module.entries[0].body), 0);
}

#[test]
fn a_full_tile_runs_without_guards() {
    let kernel = gpu("kernel Double(a: [i32; n]) -> (b: [i32; n]); domain { [i]: 0 <= i < n };
        b[i] = 2 * a[i];
        transforms { split_iname(i, 8, outer_tag = g.0, inner_tag = unr); }");
    [0, 1, 8, 21].iter().for_each(|n| kernel.agrees(&[*n]));
    let versions = kernel.statements().into_iter().find_map(|stmt| match stmt {
        Stmt::If(_, full, ragged) if !ragged.is_empty() => Some((branches(full), branches(ragged))),
        _ => None,
    });
    assert_eq!(versions, Some((0, 1)));
}

#[test]
fn arithmetic_on_indices_counts_towards_their_width() {
    let text = |value: &str| {
        format!(
            "kernel Ramp(n: usize) -> (b: [i64; n]); domain {{ [i]: 0 <= i < n }}; b[i] = {value};
            transforms {{ split_iname(i, 128, outer_tag = g.0, inner_tag = l.0); }}"
        )
    };
    assert!(!is_wide(&gpu(&text("i")), &[2_000_000_000]));
    assert!(is_wide(&gpu(&text("i")), &[i32::MAX as i64 - 5]));
    assert!(is_wide(&gpu(&text("if 4096 * i < n + 7 { 1 } else { 0 }")), &[1 << 20]));
}

#[test]
fn bounds_from_data_are_as_wide_as_their_type() {
    for (ty, wide) in [("i32", false), ("u8", false), ("u32", true), ("i64", true)] {
        let kernel = gpu(&format!(
            "kernel Rows(rows: [{ty}; n + 1], a: [i32; m]) -> (b: [i32; n]);
            domain {{ [i]: 0 <= i < n }}; domain {{ [j]: rows[i] <= j < rows[i + 1] }};
            b[i] = sum(j, a[j]); transforms {{ tag_inames(i: g.0); }}"
        ));
        assert_eq!(is_wide(&kernel, &[10, 10]), wide, "{ty}");
        if ty.starts_with('i') {
            assert_eq!(kernel.outcome(&[12, 5]).unwrap(), "a subscript of `a` was out of bounds");
        }
    }
}

#[test]
fn unrolling_has_a_limit() {
    let text = "kernel Big(a: [f32; 400, 400]) -> (b: [f32; 400]);
        domain { [i, j]: 0 <= i, j < 400 };
        b[i] = sum(j, a[i, j]); transforms { tag_inames(i: unr, j: unr); }";
    let errors = compile(text, DeviceKind::Gpu).err().unwrap();
    assert!(errors[0].message.contains("limit of 100000 copies"), "{errors:?}");
}

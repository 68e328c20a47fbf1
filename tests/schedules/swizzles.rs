//! `swizzle`.

use crate::scheduled::{checked, refused};

fn transpose(ty: &str) -> String {
    format!(
        "kernel Transpose(a: [{ty}; n, m]) -> (b: [{ty}; m, n]);
        domain {{ [i, j]: 0 <= i < n and 0 <= j < m }};
        b[j, i] = a[i, j];"
    )
}

fn tiles(columns: i64) -> String {
    format!(
        "split_iname(i, 8, outer_tag = g.1, inner_tag = l.0);
        split_iname(j, {columns}, outer_tag = g.0);
        add_prefetch(a, [i_inner, j_inner], space = local); swizzle(a_fetch);"
    )
}

#[test]
fn rows_lie_in_the_widest_panels_that_divide_them() {
    for (ty, columns, width, bytes) in [("f32", 64, 32, 4), ("f64", 12, 4, 8)] {
        let kernel = checked(&transpose(ty), &tiles(columns), &[0, 68]);
        assert_eq!(kernel.storage("a_fetch").swizzle, width);
        assert_eq!(kernel.local_bytes() as i64, 8 * columns * bytes);
    }
}

#[test]
fn only_local_rows_of_whole_pieces_are_swizzled() {
    let kernel = transpose("f32");
    refused(&kernel, &tiles(12), "swizzle", &["multiple of 32 bytes"]);
    refused(&kernel, &tiles(8).replace("= local", "= private"), "swizzle", &["not in local"]);
    refused(&kernel, &tiles(8).replace("(a_fetch)", "(a)"), "a", &["is an argument"]);
}

//! `buffer_array`.

use crate::scheduled::{checked, refused};
use crate::staging::TILES;
use kernel_compiler::tree::Space::{Local, Private};

const UPDATE: &str = "kernel Update(a: [i32; n, n], b: [i32; n, n], c: mut [i32; n, n]);
    domain { [i, j, k]: 0 <= i, j, k < n }; c[i, j] += a[i, k] * b[k, j];";
const ROWS: &str = "kernel Rows(a: [f32; n]) -> (out: [f32; n, 8]);
    domain { [e, i]: 0 <= e < n and 0 <= i < 8 }; out[e, i] = a[e] + i;";
const ROW_TO_AN_ITEM: &str = "split_iname(e, 16, outer_tag = g.0, inner_tag = l.0);";

#[test]
fn an_updated_element_stays_in_a_register() {
    let update = checked(UPDATE, &format!("{TILES} buffer_array(c[i, j]);"), &[4, 6]);
    assert_eq!((update.order().as_str(), update.held("c_buf")), ("c_buf c_buf c", (Private, 1)));
    assert_eq!(update.nest("c"), "");
}

#[test]
fn a_tile_is_read_updated_and_stored() {
    let script = "split_iname(i, 2); split_iname(j, 3); buffer_array(c, [i_inner, j_inner]);";
    let update = checked(UPDATE, script, &[1, 7]);
    assert_eq!(update.held("c_buf"), (Private, 6));
    assert!(update.nest("c").starts_with("i_outer j_outer c_dim"), "{}", update.nest("c"));
}

#[test]
fn a_buffered_tile_works_beside_prefetches() {
    let script = format!(
        "{TILES} add_prefetch(a, [i_inner, k_inner]); add_prefetch(b, [k_inner, j_inner]);
        buffer_array(c, [i_inner, j_inner], space = local, name = tile);"
    );
    assert_eq!(checked(UPDATE, &script, &[6]).held("tile"), (Local, 16));
}

#[test]
fn stores_are_staged_and_widened() {
    let script = format!("{ROW_TO_AN_ITEM} buffer_array(out, [e_inner, i]);");
    let rows = checked(ROWS, &script, &[16, 21]);
    assert_eq!((rows.order().as_str(), rows.held("out_buf")), ("out_buf | out", (Local, 128)));
    assert_eq!(rows.nest("out"), "round:unr out_dim_1_lane:vec");
    let script = format!("{ROW_TO_AN_ITEM} buffer_array(out, [e_inner, i], width = 1);");
    assert_eq!(checked(ROWS, &script, &[21]).nest("out"), "round:unr");
}

#[test]
fn a_private_row_is_stored_by_its_work_item() {
    let script = format!("{ROW_TO_AN_ITEM} buffer_array(out[e, :], default_tag = unr);");
    let rows = checked(ROWS, &script, &[21]);
    assert_eq!((rows.held("out_buf"), rows.nest("out").as_str()), ((Private, 8), "out_dim_1:unr"));
}

#[test]
fn only_written_elements_are_stored() {
    let kernel = "kernel Some(a: mut [i32; 8, 8], b: mut [i32; 8, 8], keep: [bool; 8]);
        domain { [i, j]: 0 <= i < 8 and 0 <= j <= i };
        a[i, j] = i - j; if keep[j] { b[i, j] = i + j; }";
    let some = checked(kernel, "tag_inames(j: l.0); buffer_array([a, b], [i, j]);", &[]);
    assert_eq!([some.held("a_buf"), some.held("b_buf")], [(Local, 64); 2]);
}

#[test]
fn a_buffer_spans_several_statements() {
    let kernel = "kernel Steps(a: mut [i32; n, 8]);
        domain { [e, t, i]: 0 <= e < n and 0 <= t < 3 and 0 <= i < 8 };
        for e { for t { let next = a[e, 7 - i] + t; a[e, i] = next * 3; } }";
    let steps = checked(kernel, "tag_inames(e: g.0, i: l.0); buffer_array(a, [t, i]);", &[3]);
    assert_eq!((steps.nest("a").as_str(), steps.held("a_buf")), ("", (Local, 8)));
    let one =
        checked(kernel, "tag_inames(e: g.0, i: l.0); buffer_array(a, [i], within = a);", &[3]);
    assert_eq!(one.nest("a"), "t");
}

#[test]
fn bad_buffers_are_refused() {
    refused(UPDATE, "buffer_array(a[i, k]);", "a[", &["never written", "add_prefetch"]);
    refused(UPDATE, "buffer_array(c, [i, j]);", "buffer_array", &["split_iname"]);
    refused(ROWS, "buffer_array(out[e, :], space = global);", "global", &["`private` or `local`"]);
    let atomic = UPDATE.replace("c[i, j] +=", "atomic c[i, j] +=");
    refused(&atomic, "buffer_array(c[i, j]);", "c[", &["atomically"]);
    let mirror = "kernel Mirror(a: mut [i32; 16]); domain { [i]: 0 <= i < 16 }; a[i] += a[15 - i];";
    let running = "kernel Running(a: mut [i32; 16]); domain { [i]: 1 <= i < 16 }; a[i] += a[0];
        a[0] = 1;";
    checked(running, "split_iname(i, 4); buffer_array(a, [i_inner]);", &[]);
    refused(mirror, "split_iname(i, 16); buffer_array(a[i], [i_inner]);", "buffer_array", &["`a["]);
}

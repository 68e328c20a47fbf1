//! `pipeline_loop`.

use crate::scheduled::{checked, refused};
use kernel_ir::spec::Target;

fn product(a: &str, before: &str) -> String {
    format!(
        "kernel Product(a: {a}[f32; n, l], b: [f32; l, m]) -> (c: [f32; n, m]);
        domain {{ [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < l }};
        {before} c[i, j] = sum(k, a[i, k] * b[k, j]);"
    )
}

const TILES: &str = "split_iname(i, 4, outer_tag = g.1, inner_tag = l.1);
    split_iname(j, 8, outer_tag = g.0, inner_tag = l.0); split_iname(k, 8);
    add_prefetch(a, [i_inner, k_inner], width = 4); add_prefetch(b, [k_inner, j_inner], pad = true);";

#[test]
fn tiles_are_fetched_early_into_a_ring() {
    for depth in [2, 4] {
        let script = format!("{TILES} pipeline_loop(k_outer, {depth});");
        let kernel = checked(&product("", ""), &script, &[0, 7, 16, 43]);
        assert_eq!(kernel.storage("a_fetch").ring, depth);
        assert_eq!(kernel.local_bytes() as i64, depth * (4 * 8 + 8 * 8) * 4);
        let source = kernel.case.source(Target::Cuda);
        assert!(source.contains(&format!("cp.async.wait_group {};", depth - 2)));
        assert_eq!(source.matches("__syncthreads").count(), source.matches("wait_group").count());
    }
}

#[test]
fn a_pipeline_starts_again_inside_another_loop() {
    let script = TILES.replace("outer_tag = g.0, ", "") + "pipeline_loop(k_outer, 3);";
    let kernel = checked(&product("", ""), &script, &[27]);
    let count = |text| kernel.case.source(Target::Cuda).matches(text).count();
    assert_eq!(count("__syncthreads"), count("wait_group") + 1);
}

#[test]
fn a_copy_with_aligned_rows_is_fetched_in_wide_loads() {
    let tiles = TILES.replace("(b,", "(packed,").replace("width = 4", "width = 1");
    let script = format!(
        "add_prefetch(b, [0, 1], space = global, name = packed); split_array_axis(packed, 1, 4);
        {} pipeline_loop(k_outer, 2);",
        tiles.replace("(j, 8,", "(j, 16,").replace("(k, 8)", "(k, 16)")
    );
    let kernel = checked(&product("", ""), &script, &[1, 51]);
    assert!(kernel.case.source(Target::Cuda).contains("kr_copy_by_4_f32x4(&packed_fetch"));
    assert_eq!(kernel.case.spec().variants[0].launches.multiples, []);
}

#[test]
fn only_inputs_are_fetched_early() {
    let (script, at) = (format!("{TILES} pipeline_loop(k_outer, 2);"), "pipeline_loop");
    refused(
        &product("mut ", "a[0, 0] = 1; gbarrier;")
            .replace("domain", "assume n > 0 and l > 0; domain"),
        &script,
        at,
        &["not just to stage inputs"],
    );
    refused(
        &product("", ""),
        &format!("{TILES} pipeline_loop(k_inner, 2);"),
        at,
        &["stages anything"],
    );
    refused(
        &product("", ""),
        &format!("{TILES} pipeline_loop(k_outer, 1);"),
        "1",
        &["from 2 to 16"],
    );
}

//! `use_matrix_instructions`. On an NVIDIA GPU these tests run the instructions, and elsewhere their loops.

use crate::scheduled::{checked, compiled, refused};
use kernel_ir::spec::Target;
use kernel_ir::{MatrixInstruction, Scalar};
use kernel_runtime::half::{bf16, f16};
use test_support::Case;

fn product(ty: &str, sum: &str, b: &str) -> String {
    format!(
        "kernel Product(a: [{ty}; n, l], b: [{ty}; l, m]) -> (c: [{sum}; n, m]);
        domain {{ [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < l }};
        c[i, j] = sum(k, a[i, k] as {sum} * {b} as {sum});"
    )
}

fn tiles(rows: i64, terms: i64) -> String {
    format!(
        "split_iname(i, {rows}, outer_tag = g.1); split_iname(j, 16, outer_tag = g.0); split_iname(k, {terms});
        use_matrix_instructions(i_inner, j_inner, k_inner);
        add_prefetch(a, [i_inner, k_inner], pad = true); add_prefetch(b, [k_inner, j_inner], pad = true);"
    )
}

fn in_teams(terms: i64) -> String {
    tiles(64, terms).replace("j_inner, k_inner)", "j_inner, k_inner, teams = true)")
        + "swizzle(a_fetch, b_fetch);"
}

fn with_values(case: Case, name: &str, ty: Scalar, values: &[f32]) -> Case {
    let values = values.iter().copied();
    match ty {
        Scalar::F16 => case.array(name, &Vec::from_iter(values.map(f16::from_f32))),
        Scalar::BF16 => case.array(name, &Vec::from_iter(values.map(bf16::from_f32))),
        Scalar::F32 => case.array(name, &Vec::from_iter(values)),
        _ => case.array(name, &Vec::from_iter(values.map(f64::from))),
    }
}

/// Small integers are exact in every type. The last row and column lie beside the padding, and their
/// infinity and NaN reach only their own results.
#[test]
fn each_instruction_equals_its_loops() {
    let (n, l, m) = (19, 37, 21);
    let mut a = Vec::from_iter((0..n * l).map(|at| (at * 7 % 11) as f32 - 5.0));
    let mut b = Vec::from_iter((0..l * m).map(|at| (at * 5 % 13) as f32 - 6.0));
    (a[n * l - 1], b[l * m - 1]) = (f32::INFINITY, f32::NAN);
    let entry = |at: usize| (0..l).map(|k| a[at / m * l + k] * b[k * m + at % m]).sum::<f32>();
    for each in MatrixInstruction::ALL {
        let kernel = product(each.operand.name(), each.sum.name(), "b[k, j]");
        let kernel = if each.is_tf32 { format!("#[tf32] {kernel}") } else { kernel };
        let script = match each.is_for_teams {
            true => in_teams(each.terms),
            false => tiles(8 * each.halves, each.terms),
        };
        let case = compiled(&kernel, &script).case;
        assert!(case.source(Target::Cuda).contains(&each.name.replace('N', "16")));
        let case = case.size("n", n).size("l", l).size("m", m);
        let case = with_values(with_values(case, "a", each.operand, &a), "b", each.operand, &b);
        case.run_each(|outputs| {
            let got = match each.sum {
                Scalar::F32 => outputs.get::<f32>("c"),
                _ => outputs.get::<f64>("c").into_iter().map(|x| x as f32).collect(),
            };
            for (at, got) in got.into_iter().enumerate() {
                assert!(
                    got == entry(at) || got.is_nan() && entry(at).is_nan(),
                    "{}: {at}",
                    each.name
                );
            }
        });
    }
}

#[test]
fn complex_products_and_computed_factors_use_them() {
    for (ty, b) in [("c64", "conj(b[k, j])"), ("f64", "(2 * b[k, j] + 1)")] {
        let kernel = checked(&product(ty, ty, b), &tiles(16, 6), &[0, 19]);
        assert!(kernel.case.source(Target::OpenCl).contains("m16n8k8"));
    }
}

#[test]
fn halves_are_loaded_in_blocks_whichever_way_they_lie() {
    let kernel = product("f16", "f32", "b[k, j]");
    let case = checked(&kernel, &tiles(32, 32), &[35, 40]).case;
    for load in ["ldmatrix.sync.aligned.m8n8.x4.shared", "ldmatrix.sync.aligned.m8n8.x4.trans"] {
        assert!(case.source(Target::Cuda).contains(load));
    }
}

#[test]
fn teams_go_on_while_the_next_tiles_arrive() {
    let script = in_teams(32) + "pipeline_loop(k_outer, 4);";
    let sizes: &[usize] = if test_support::is_simulated() { &[33] } else { &[70, 168] };
    let case = checked(&product("f16", "f32", "b[k, j]"), &script, sizes).case;
    assert!(case.source(Target::Cuda).contains("wgmma.wait_group.sync.aligned 1;"));
    let opencl = case.source(Target::OpenCl);
    assert!(opencl.contains("mma.sync") && !opencl.contains("wgmma"));
}

#[test]
fn the_scheduler_uses_them_unasked_but_tf32_only_if_allowed() {
    let uses = |text: &str| Case::new(text).source(Target::Cuda).contains("mma.sync");
    assert!(uses(&product("f64", "f64", "b[k, j]")));
    assert!(!uses(&product("f32", "f32", "b[k, j]")));
    assert!(uses(&format!("#[tf32] {}", product("f32", "f32", "b[k, j]"))));
    assert!(Case::new(&product("bf16", "f32", "b[k, j]")).source(Target::Cuda).contains("wgmma"));
}

#[test]
fn what_they_cannot_run_is_refused() {
    let (plain, at) = (product("f64", "f64", "b[k, j]"), "use_matrix_instructions");
    let unpadded = tiles(16, 8).replace(", pad = true", "");
    let halves = product("f16", "f32", "b[k, j]");
    for (kernel, script, why) in [
        (&plain, &in_teams(16), "only `f16` and `bf16`"),
        (&halves, &in_teams(16).replace("a_fetch, ", ""), "that `swizzle` has laid out"),
        (&product("f32", "f32", "b[k, j]"), &tiles(16, 8), "none is for its types"),
        (&product("f16", "f32", "b[k, j]"), &tiles(8, 16), "none divides its rows"),
        (&product("f64", "f64", "(b[k, j] + a[i, k])"), &tiles(16, 8), "a factor of the row"),
        (&plain.replace("sum(", "reduce_max("), &tiles(16, 8), "no sum"),
        (&plain, &unpadded, "left out"),
        (&plain, &"use_matrix_instructions(i, k, j);".into(), "two loops of a statement"),
        (&plain, &(tiles(16, 8) + "split_iname(k_inner, 2);"), "no sum over `k_inner`"),
    ] {
        refused(kernel, script, at, &[why]);
    }
}

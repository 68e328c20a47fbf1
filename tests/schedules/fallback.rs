//! What the driver does where the best automatic schedule cannot be had, and that it says so.

use crate::automatic::instance;
use kernel_compiler::diagnostics::Lint;
use kernel_examples as operators;
use kernel_ir::spec::{Serves, Variant};
use test_support::Case;

/// Each warning about a sequential loop, with its help.
fn slow_loops(text: &str) -> Vec<String> {
    let warnings = Case::new(text).warnings.into_iter();
    let slow = warnings.filter(|warning| warning.lint == Some(Lint::SequentialLoop));
    slow.map(|warning| format!("{}\n{}", warning.message, warning.help.unwrap())).collect()
}

const SCATTER: &str = "kernel Scatter(a: [f32; n], perm: [u32; n]) -> (o: [f32; n]);
    domain { [i]: 0 <= i < n }; o[perm[i]] = a[i];";

#[test]
fn a_loop_left_to_one_work_item_is_explained() {
    let cases = [
        (
            SCATTER.to_owned(),
            ["`i`", "one work item", "element of `o` that another may write", "inverse"],
        ),
        (SCATTER.replace("]] =", "]] +="), ["`i`", "`o`", "another may read", "`atomic`"]),
        (
            "kernel Run(a: mut [f32; n]); domain { [k]: 1 <= k < n }; a[k] = a[k - 1] / 2;".into(),
            ["`k`", "`a`", "another may read", "recurrence"],
        ),
        (
            "kernel Total(a: [f32; n]) -> (s: f32); domain { [i]: 0 <= i < n }; s += a[i];".into(),
            ["`i`", "`s`", "one work item", "`sum(i, …)`"],
        ),
        (
            "kernel Rows(a: [f32; n, 3], to: [u32; n]) -> (o: [f32; n, 3]);
            domain { [i, c]: 0 <= i < n and 0 <= c < 3 }; o[to[i], c] = a[i, c];"
                .into(),
            ["`i`", "only 3 work items", "`o`", "inverse"],
        ),
        (
            "kernel Carry(a: [f32; n]) -> (o: [f32; n], last: f32); domain { [i]: 0 <= i < n };
            for i { o[i] = last; last = a[i]; }"
                .into(),
            ["`i`", "one work item", "`last`", "another may read"],
        ),
    ];
    for (text, words) in cases {
        let [warning] = &slow_loops(&text)[..] else { panic!("not one warning for {text}") };
        assert!(words.iter().all(|word| warning.contains(word)), "{warning}");
    }
}

#[test]
fn parallel_short_chosen_and_allowed_loops_give_no_warning() {
    let quiet = [
        SCATTER.replace("o[perm[i]] =", "atomic o[perm[i]] +="),
        SCATTER.replace("0 <= i < n", "0 <= i < min(n, 8)"),
        format!("{SCATTER} transforms {{}}"),
        format!("#[allow(sequential_loop)] {SCATTER}"),
        "kernel Rows(a: mut [f32; n, m]); domain { [e, k]: 0 <= e < n and 1 <= k < m };
        a[e, k] += a[e, k - 1];"
            .into(),
        "kernel Total(a: [f32; n]) -> (s: f32); domain { [i]: 0 <= i < n }; s = sum(i, a[i]);"
            .into(),
    ];
    for text in quiet {
        assert_eq!(slow_loops(&text), [""; 0], "{text}");
    }
}

fn suits_a_small_gpu(variant: &&Variant) -> bool {
    variant.serves == Serves::Gpu
        && variant.launches.entries.iter().all(|entry| {
            entry.items.as_constant().is_some_and(|items| items <= 256)
                && entry.local_bytes <= 32 << 10
        })
}

mod native {
    use super::*;

    /// The variant must still stage: recomputing the nested sums would take thousands of times as long.
    #[test]
    fn large_elements_have_a_variant_for_small_gpus_and_the_refusals_are_reported() {
        let laplacian = instance(operators::laplacian::TEXT.mathematics, "T in [f64], N in [17]");
        for text in [operators::advect_dealias::TEXT.mathematics, &laplacian] {
            let case = Case::new(text);
            let small = case.spec().variants.iter().find(suits_a_small_gpu).expect("none suits");
            assert!(small.script.contains("precompute"), "{}", small.script);
            let refused = case.report.split_once("that were refused").expect("none is reported").1;
            assert!(refused.contains("bytes of local memory, and there are 32768"), "{refused}");
        }
    }

    #[test]
    fn rules_too_large_for_local_memory_go_to_scratch() {
        let case = Case::new(
            "kernel Wide(u: [i64; K, 20, 20, 20], D: [i64; 20, 20]) -> (out: [i64; K, 20, 20, 20]);
            domain { [e, i, j, k, m]: 0 <= e < K and 0 <= i, j, k, m < 20 };
            across(a, b, c) := sum(m, D[c, m] * u[e, a, b, m]);
            out[e, i, j, k] = sum(m, D[i, m] * across(m, k, j));",
        );
        let script =
            &case.spec().variants.iter().find(suits_a_small_gpu).expect("none suits").script;
        assert!(script.starts_with("precompute(across, space = global);"), "{script}");
        case.on_own_targets().size("K", 2).check_random();
    }

    #[test]
    fn every_everyday_operator_has_a_variant_for_small_gpus() {
        for (name, text) in operators::everyday::ALL {
            assert!(
                Case::new(text).spec().variants.iter().any(|v| suits_a_small_gpu(&v)),
                "{name}"
            );
        }
    }
}

#[test]
fn a_cpu_runs_a_tile_that_fits_its_registers() {
    let case = Case::new(operators::gemm::TEXT.mathematics);
    let tiles = case.spec().variants.iter().filter(|variant| variant.serves == Serves::Cpu);
    // Rows by 4-byte columns, in three quarters of 32 registers of 64 bytes, and of 16 of 32.
    let sizes =
        [(32 * 64, "(i_inner, 6,", "(j_inner, 64,"), (16 * 32, "(i_inner, 6,", "(j_inner, 16,")];
    for (registers, rows, columns) in sizes {
        let variant = tiles.clone().find(|each| each.register_bytes == registers).unwrap();
        assert!(
            variant.script.contains(rows) && variant.script.contains(columns),
            "{}",
            variant.script
        );
    }
}

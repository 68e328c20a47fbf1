//! Kernels of the kinds that kernel compilers are known to get wrong without warning.

use kernel_ir::spec::Target;
use test_support::Case;

/// The kernel as written, scheduled automatically, and under each script.
fn scripts(text: &str, scripts: &[&str]) -> Vec<Case> {
    let blocks =
        [""].iter().chain(scripts).map(|script| format!("{text} transforms {{ {script} }}"));
    blocks.chain([text.to_owned()]).map(|text| Case::new(&text)).collect()
}

#[test]
fn a_split_keeps_a_recurrence_in_order() {
    let text = "kernel Count(a: mut [i32; 12]); domain { [i]: 1 <= i < 12 }; a[i] = a[i - 1] + 1;";
    for case in scripts(text, &["split_iname(i, 4);"]) {
        assert_eq!(case.array("a", &[0; 12]).run().get::<i32>("a"), Vec::from_iter(0..12));
    }
}

#[test]
fn an_empty_sum_is_zero() {
    let text = "kernel Before(a: [i32; 4]) -> (out: [i32; 4]);
        domain { [i, j]: 0 <= i < 4 and 0 <= j < i }; out[i] = sum(j, a[j]);";
    for case in scripts(text, &[]) {
        assert_eq!(case.array("a", &[1; 4]).run().get::<i32>("out"), [0, 1, 2, 3]);
    }
}

#[test]
fn an_empty_range_empties_no_other_statement() {
    let text = "kernel Two(m: usize, p: usize) -> (x: [i32; m], y: [i32; p]);
        domain { [j, k]: 0 <= j < m and 0 <= k < p }; x[j] = 1; y[k] = 2;";
    for case in scripts(text, &["tag_inames(j: g.0, k: g.0);"]) {
        let out = case.size("m", 3).size("p", 0).run();
        assert_eq!((out.get::<i32>("x"), out.get::<i32>("y")), (vec![1; 3], vec![]));
    }
}

#[test]
fn a_float_literal_stays_a_float_beside_integers() {
    let case = Case::new(
        "kernel Halves(a: [i32; 5]) -> (out: [i32; 5]);
        domain { [i]: 0 <= i < 5 }; out[i] = a[i] * 0.5 + a[i] * 0.5;",
    );
    assert_eq!(case.array("a", &[0, 2, 4, 6, 7]).run().get::<i32>("out"), [0, 2, 4, 6, 7]);
}

#[test]
fn a_literal_takes_its_operands_precision() {
    let case = Case::new(
        "kernel Tenth(a: [f32; 64]) -> (out: [f32; 64]);
        domain { [i]: 0 <= i < 64 }; out[i] = 0.1 * a[i];",
    );
    for target in Target::ALL {
        assert!(!case.source(target).contains("double"), "{}", case.source(target));
    }
    let a: [f32; 64] = std::array::from_fn(|i| i as f32);
    case.array("a", &a).run_each(|out| assert_eq!(out.get::<f32>("out"), a.map(|x| 0.1 * x)));
}

#[test]
fn an_untaken_arm_reads_nothing() {
    let text = "kernel Rows(a: [i32; 2, 2], ix: [i32; 3]) -> (out: [i32; 3]);
        domain { [e, j]: 0 <= e < 3 and 0 <= j < 2 };
        out[e] = if ix[e] != -1 { sum(j, a[ix[e], j]) } else { 0 };";
    for case in scripts(text, &["tag_inames(e: l.0, j: unr);", "tag_inames(e: ilp);"]) {
        let out = case.array("a", &[1, 2, 3, 4]).array("ix", &[1, -1, 0]).run();
        assert_eq!(out.get::<i32>("out"), [7, 0, 3]);
    }
}

#[test]
fn a_local_loop_from_one_gets_a_global_fence() {
    let case = Case::new(
        "kernel Shifted(a: mut [i32; 17]) -> (b: [i32; 16]);
        domain { [i, j]: 1 <= i < 17 and 0 <= j < 16 };
        a[i] = i; b[j] = 2 * a[j];
        transforms { tag_inames(i: l.0, j: l.0); }",
    );
    assert!(case.source(Target::OpenCl).contains("CLK_GLOBAL_MEM_FENCE"));
    let out = case.array("a", &[0; 17]).run();
    assert_eq!(out.get::<i32>("b"), Vec::from_iter((0..16).map(|j| 2 * j)));
}

#[test]
fn each_statement_splits_its_own_index() {
    let case = Case::new(
        "kernel Apart(y: mut [i32; 5, 5]) -> (x: [i32; 5, 5]);
        domain { [i, j]: 0 <= i, j < 5 };
        x[i, j] = 3; y[i, j] = 2 * y[i, j];
        transforms {
            split_iname(j, 4, outer_tag = g.0, inner_tag = l.0, within = x);
            split_iname(i, 4, outer_tag = g.0, inner_tag = l.0, within = y);
        }",
    );
    let out = case.array("y", &Vec::from_iter(0..25)).run();
    assert_eq!(out.get::<i32>("x"), [3; 25]);
    assert_eq!(out.get::<i32>("y"), Vec::from_iter((0..25).map(|n| 2 * n)));
}

#[test]
fn each_ilp_iteration_has_its_own_condition() {
    let text = "kernel Small(t: [i32; 4]) -> (o: [i32; 4]); domain { [k]: 0 <= k < 4 };
        let c = t[k] < 2; if c { o[k] = 2 * t[k]; }";
    for case in scripts(text, &["tag_inames(k: ilp);"]) {
        assert_eq!(case.array("t", &[1, 5, 5, 1]).run().get::<i32>("o"), [2, 0, 0, 2]);
    }
}

#[test]
fn a_swap_through_a_temporary_swaps() {
    let text = "kernel Swap(a: mut [i32; n], b: mut [i32; n]); domain { [i]: 0 <= i < n };
        let t = a[i]; a[i] = b[i]; b[i] = t;";
    let tried = [
        "split_iname(i, 4, outer_tag = g.0, inner_tag = l.0);",
        "split_iname(i, 4, inner_tag = ilp);",
        "split_iname(i, 4, inner_tag = vec, slabs = (0, 1));",
    ];
    let (a, b) = (Vec::from_iter(0..11), Vec::from_iter(20..31));
    for case in scripts(text, &tried) {
        let out = case.size("n", 11).array("a", &a).array("b", &b).run();
        assert_eq!((&out.get::<i32>("a"), &out.get::<i32>("b")), (&b, &a));
    }
}

#[test]
fn an_output_can_be_read_once_written() {
    let case = Case::new(
        "kernel Chain() -> (f: [f64; 2], g: [f64; 2]); domain { [i]: 0 <= i < 2 };
        f[i] = 3; g[i] = f[i] + 1.5;",
    );
    assert_eq!(case.run().get::<f64>("g"), [4.5; 2]);
}

#[test]
fn a_reduction_finishes_before_its_input_is_overwritten() {
    let text = "kernel Fold(a: mut [i32; 11], b: [i32; 10]); domain { [i]: 0 <= i < 10 };
        let s = sum(i, b[i] * a[i + 1]); a[0] = s;";
    for case in scripts(text, &["tag_inames(i: l.0);"]) {
        assert_eq!(case.array("a", &[1; 11]).array("b", &[1; 10]).run().get::<i32>("a")[0], 10);
    }
}

#[test]
fn a_downward_loop_runs_downward() {
    let text = "kernel Down(a: mut [i32; 5]); domain { [i]: 0 <= i < 4 };
        for i.rev() { a[i] = 1 + a[i + 1]; }";
    for case in scripts(text, &["split_iname(i, 3);"]) {
        assert_eq!(case.array("a", &[0; 5]).run().get::<i32>("a"), [4, 3, 2, 1, 0]);
    }
}

#[test]
fn awkward_tiles_give_the_product() {
    let case = Case::new(
        "kernel Product(a: [i32; 72, 32], b: [i32; 32, 72]) -> (c: [i32; 72, 72]);
        domain { [i, j, k]: 0 <= i, j < 72 and 0 <= k < 32 };
        c[i, j] = sum(k, a[i, k] * b[k, j]);
        transforms {
            split_iname(i, 8, outer_tag = g.0, inner_tag = l.1);
            split_iname(j, 23, outer_tag = g.1, inner_tag = l.0);
            split_iname(k, 11);
            add_prefetch(a, [i_inner, k_inner]);
            add_prefetch(b, [k_inner, j_inner]);
        }",
    );
    let a = Vec::from_iter((0..72 * 32).map(|n| n % 13 - 6));
    let b = Vec::from_iter((0..72 * 32).map(|n| n % 7 - 2));
    let entry = |n: usize| (0..32).map(|k| a[n / 72 * 32 + k] * b[k * 72 + n % 72]).sum::<i32>();
    let out = case.array("a", &a).array("b", &b).run();
    assert_eq!(out.get::<i32>("c"), Vec::from_iter((0..72 * 72).map(entry)));
}

#[test]
fn a_cross_stencil_can_be_prefetched() {
    let case = Case::new(
        "kernel Cross(a: [i32; n + 2, n + 2], n: usize) -> (z: [i32; n, n]);
        domain { [i, j]: 0 <= i, j < n };
        z[i, j] = a[i, j + 1] + a[i + 2, j + 1] + a[i + 1, j] + a[i + 1, j + 2] - 4 * a[i + 1, j + 1];
        transforms {
            split_iname(i, 8, outer_tag = g.1, inner_tag = l.1);
            split_iname(j, 8, outer_tag = g.0, inner_tag = l.0);
            add_prefetch(a, [i_inner, j_inner]);
        }",
    );
    // The discrete Laplacian of x^3 + 2 y^2 is 6 x + 4.
    let a = Vec::from_iter((0..21 * 21).map(|n: i32| (n / 21).pow(3) + 2 * (n % 21).pow(2)));
    let out = case.size("n", 19).array("a", &a).run();
    assert_eq!(out.get::<i32>("z"), Vec::from_iter((0..19 * 19).map(|n| 6 * (n / 19 + 1) + 4)));
}

#[test]
fn inclusive_bounds_keep_their_last_point() {
    let text = "kernel Bump() -> (x: [i32; 9, 5]); domain { [b, a]: 0 <= b <= 8 and 0 <= a <= 4 };
        x[b, a] += 1;";
    let parallel = "split_iname(b, 8, outer_tag = g.0, inner_tag = l.0);
        split_iname(a, 4, outer_tag = g.1, inner_tag = l.1);";
    for case in scripts(text, &["split_iname(b, 8); split_iname(a, 4);", parallel]) {
        assert_eq!(case.run().get::<i32>("x"), [1; 45]);
    }
}

#[test]
fn divisions_round_as_they_are_named() {
    let case = Case::new(
        "kernel Signs(a: [i32; 4], b: [i32; 4]) -> (q: [i32; 4], m: [i32; 4], t: [i32; 4], r: [i32; 4]);
        domain { [i]: 0 <= i < 4 };
        q[i] = div_floor(a[i], b[i]); m[i] = mod_floor(a[i], b[i]);
        t[i] = a[i] / b[i]; r[i] = a[i] % b[i];",
    );
    let out = case.array("a", &[-7, 7, -7, 7]).array("b", &[2, 2, -2, -2]).run();
    assert_eq!(out.get::<i32>("q"), [-4, 3, 3, -4]);
    assert_eq!(out.get::<i32>("m"), [1, 1, -1, -1]);
    assert_eq!(out.get::<i32>("t"), [-3, 3, 3, -3]);
    assert_eq!(out.get::<i32>("r"), [-1, 1, -1, 1]);
}

#[test]
fn a_size_of_zero_launches_nothing() {
    let text =
        "kernel Twice(a: [f32; n]) -> (o: [f32; n]); domain { [i]: 0 <= i < n }; o[i] = 2 * a[i];";
    for case in scripts(text, &["tag_inames(i: g.0);", "tag_inames(i: l.0);"]) {
        assert_eq!(case.size("n", 0).array::<f32>("a", &[]).run().get::<f32>("o"), []);
    }
}

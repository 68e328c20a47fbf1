//! Chains of rules, which would be far too large if each use were a copy.

use crate::scheduled::{checked, refused};
use kernel_ir::spec::Spec;
use test_support::Case;

/// `levels` seven-point sums, one after another, of the array `u`.
fn stencils(levels: usize, source: &str) -> String {
    let halo = 2 * levels;
    let mut text = format!(
        "kernel Chain(u: {source}[i64; n + {halo}, n + {halo}, n + {halo}]) -> (out: [i64; n, n, n]);
        domain {{ [i, j, k]: 0 <= i, j, k < n }};
        f0(x, y, z) := u[x, y, z];"
    );
    for level in 1..=levels {
        text += &format!("f{level}(x, y, z) := ");
        text += &"#(x, y, z) + #(x - 1, y, z) + #(x + 1, y, z) + #(x, y - 1, z) + #(x, y + 1, z)
            + #(x, y, z - 1) + #(x, y, z + 1);"
            .replace('#', &format!("f{}", level - 1));
    }
    text + &format!("out[i, j, k] = f{levels}(i + {levels}, j + {levels}, k + {levels});")
}

/// Each level takes `x² + c` to `7x² + 7c + 2`.
fn check_on_a_parabola(levels: usize, case: Case) {
    let (n, side) = (2, 2 + 2 * levels);
    let u = Vec::from_iter((0..side.pow(3)).map(|at| (at / side / side).pow(2) as i64));
    let gain = 7i64.pow(levels as u32);
    let value = |i: usize| gain * (i + levels).pow(2) as i64 + 2 * levels as i64 * gain / 7;
    let expected = Vec::from_iter((0..n * n * n).map(|at| value(at / n / n)));
    let case = case.on_own_targets().size("n", n).array("u", &u);
    assert_eq!(case.run().get::<i64>("out"), expected);
}

#[test]
fn six_stencils_are_seven_rules() {
    let case = Case::new(&stencils(6, ""));
    let decoded = Spec::from_bytes(&case.spec().to_bytes()).unwrap();
    assert_eq!(decoded.program.rules.len(), 7);
    let [own, other] =
        [case.spec(), &decoded].map(|spec| &spec.program.statements[0].work.assignments[0].value);
    assert_eq!(own.inlined_size(), other.inlined_size());
    assert!(own.inlined_size() > 7usize.pow(6));
    check_on_a_parabola(6, case);
}

mod native {
    use super::*;

    #[test]
    fn a_chain_may_read_an_array_that_can_be_written() {
        check_on_a_parabola(4, Case::new(&stencils(4, "mut ")));
    }

    /// In the last, stores feed later reads, so no rule can be computed ahead of them.
    #[test]
    fn a_chain_of_buffers_is_verified_against_what_writes_its_source() {
        let rules = (1..=4).map(|n| {
            format!("f{n}(x) := #(x) + #(x + 1) + #(x + 2) + #(x + 3) + #(x + 4);")
                .replace('#', &format!("f{}", n - 1))
        });
        let kernel = format!(
            "kernel Steps(u: mut [i32; 40]) -> (v: [i32; 24]); domain {{ [t, i]: 0 <= t < 3 and 0 <= i < 24 }};
            f0(x) := u[x]; {}",
            String::from_iter(rules)
        );
        let script = String::from_iter((0..4).rev().map(|n| format!("precompute(f{n});")));
        checked(&format!("{kernel} for t {{ v[i] = f4(i); u[i + 8] = v[i]; }}"), &script, &[]);
        refused(
            &format!("{kernel} u[i + 8] = f4(i);"),
            &script,
            "precompute",
            &["would change the result"],
        );
    }

    #[test]
    fn a_chain_of_sliding_sums_is_stored() {
        let rules = (1..=6).map(|n| format!("f{n}(x) := sum(r, w[r] * f{}(x + r));", n - 1));
        let case = Case::new(&format!(
            "kernel Slides(u: [i32; n + 48], w: [i32; 9]) -> (v: [i32; n]);
            domain {{ [i, r]: 0 <= i < n and 0 <= r < 9 }}; f0(x) := u[x]; {} v[i] = f6(i);",
            String::from_iter(rules)
        ));
        assert!(case.spec().variants.iter().all(|variant| variant.launches.entries.len() == 6));
        case.on_own_targets().size("n", 70).check_random();
    }

    #[test]
    fn a_block_must_stage_a_chain_that_is_too_large_to_write_out() {
        refused(
            &stencils(9, ""),
            "",
            "transforms",
            &["limit of 200000 operations", "`precompute`"],
        );
        let doubling = (1..60).map(|n| format!("f{n}(p) := f{0}(p) + f{0}(p + 1);", n - 1));
        let kernel = format!(
            "kernel Deep(a: [i32; 60]) -> (s: i32); f0(p) := a[p]; {} s = f59(0);",
            String::from_iter(doubling)
        );
        refused(&kernel, "add_prefetch(a);", "transforms", &["limit of 200000 operations"]);
    }
}

//! `#[algebraic]`. No verifier checks it, so each kernel is held to the same one without it.

use crate::scheduled::{checked, compiled};
use kernel_compiler::diagnostics::Lint;
use kernel_compiler::tree::Space;
use test_support::Case;

const MASS: &str = "kernel Mass(u: [f64; n, 4, 4, 4], B: [f64; 5, 4]) -> (v: [f64; n, 5, 5, 5]);
    domain { [e, p, q, r, x, y, z]: 0 <= e < n and 0 <= p, q, r < 5 and 0 <= x, y, z < 4 };
    v[e, p, q, r] = sum([x, y, z], B[p, x] * B[q, y] * B[r, z] * u[e, x, y, z]);";

#[test]
fn a_triple_sum_becomes_three_short_ones() {
    let kernel = checked(&format!("#[algebraic] {MASS}"), "auto;", &[0, 7]);
    let rules =
        Vec::from_iter(kernel.case.spec().program.rules.iter().map(|rule| rule.name.as_str()));
    assert_eq!(rules, ["v_sum1", "v_sum2"]);
    assert!(["v_sum1", "v_sum2"].iter().all(|rule| kernel.storage(rule).space != Space::Global));
    assert_eq!(kernel.warnings(), "");
}

#[test]
fn a_chain_of_products_takes_its_cheap_order_and_stores_the_step() {
    let kernel = "#[algebraic] kernel Chain(a: [f32; n, n], b: [f32; n, n], x: [f32; n, 4]) -> (y: [f32; n, 4]);
        y = einsum(\"ij,jk,kl->il\", a, b, x);";
    let chain = checked(kernel, "auto;", &[0, 37]);
    assert_eq!(chain.storage("y_sum1").space, Space::Global);
    assert!(chain.storage("y_sum1").shape.contains(&4.into()));
}

#[test]
fn without_it_the_sum_stays_and_a_warning_says_what_it_would_save() {
    let plain = compiled(MASS, "");
    assert!(plain.case.spec().program.rules.is_empty());
    // 8000 terms for each element, against 320 + 400 + 500.
    assert!(plain.warnings().contains("7 times fewer terms"), "{}", plain.warnings());
    assert_eq!(plain.case.warnings[0].lint, Some(Lint::CostlySum));
    assert_eq!(compiled(&format!("#[allow(costly_sum)] {MASS}"), "").warnings(), "");
}

#[test]
fn a_sparse_row_has_nothing_to_save() {
    let kernel = "kernel Sparse(rows: [i32; n + 1], a: [f64; z], x: [f64; z]) -> (y: [f64; n]);
        domain { [i]: 0 <= i < n }; domain { [j]: rows[i] <= j < rows[i + 1] }; y[i] = sum(j, a[j] * x[j]);";
    assert_eq!(compiled(kernel, "").warnings(), "");
}

mod native {
    use super::*;

    /// A sum over some of `j`, `k`, `l` and `t`, whose ranges are a size, a constant, a triangle inside
    /// the sum, and one that is empty where `i` is 0.
    fn random_sum(random: &mut fastrand::Rng, depth: u32, bound: &[&'static str]) -> String {
        let mut loops =
            Vec::from_iter(["j", "k", "l", "t"].into_iter().filter(|each| !bound.contains(each)));
        loops.retain(|_| random.u8(..3) > 0);
        loops.retain({
            let has_k = loops.contains(&"k") || bound.contains(&"k");
            move |each| *each != "l" || has_k
        });
        let known = [bound, &loops].concat();
        let factor = |random: &mut fastrand::Rng| {
            let [x, y] = [(); 2].map(|()| known[random.usize(..known.len())]);
            match random.u8(..9) {
                0 if depth > 0 => random_sum(random, depth - 1, &known),
                1 => format!("(a[{x}, {y}] - 1)"),
                2 => format!("b[{x}]"),
                3 => format!("b[at[{x}]]"),
                4 => "3".into(),
                // In bounds only where `t` has an iteration.
                5 if known.contains(&"t") => "b[i - 1]".into(),
                6 => format!("shifted({x})"),
                _ => format!("a[{x}, {y}]"),
            }
        };
        let product = Vec::from_iter((0..random.usize(2..6)).map(|_| factor(random))).join(" * ");
        match loops.is_empty() {
            true => format!("({product})"),
            false => format!("sum([{}], a[i, h] * {product})", loops.join(", ")),
        }
    }

    /// Small whole numbers make every order exact.
    #[test]
    fn random_sums_keep_their_values() {
        let mut rewritten = 0;
        for seed in 0..300 {
            let sum = random_sum(&mut fastrand::Rng::with_seed(seed), 1, &["i", "h"]);
            let text = format!(
                "kernel Sums(a: [f64; 6, 6], b: [f64; 6], at: [i32; 6], pad: [f64; n]) -> (y: [f64; 5, 4]);
                assume n <= 6; domain {{ [i, h]: 0 <= i < 5 and 0 <= h < 4 }}; domain {{ [j]: 0 <= j < n }};
                domain {{ [k]: 1 <= k < 5 }}; domain {{ [l]: 0 <= l <= k }}; domain {{ [t]: 0 <= t < i }};
                shifted(p) := b[p] + a[p, h]; y[i, h] = shifted(i) + {sum}; transforms {{}}"
            );
            let small =
                |count: i32| Vec::from_iter((0..count).map(|at| f64::from(at * at % 7 - 2)));
            let [mut plain, mut algebraic] = ["", "#[algebraic]"].map(|attribute| {
                let case = Case::new(&format!("{attribute} {text}"));
                case.array("a", &small(36)).array("b", &small(6)).array("at", &[3, 0, 5, 5, 1, 2])
            });
            rewritten += usize::from(
                algebraic.spec().program.rules.len() > plain.spec().program.rules.len(),
            );
            for n in [0, 3] {
                [plain, algebraic] =
                    [plain, algebraic].map(|case| case.size("n", n).array("pad", &vec![0.0; n]));
                assert_eq!(
                    algebraic.expected().get::<f64>("y"),
                    plain.expected().get::<f64>("y"),
                    "{sum}"
                );
            }
            if seed % 30 == 0 {
                algebraic.run();
            }
        }
        assert!(rewritten > 100, "only {rewritten} sums were rewritten");
    }
}

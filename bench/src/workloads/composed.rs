//! The suite `composed`: calls and derivatives, each beside the plain kernel that it is measured by.

use super::{Suite, Workload};
use crate::reference::{Formula, composed};
use crate::results::Family::{Jax, TorchCompile};

/// Each workload, the one that it is measured by, and how many launches of that one.
pub const YARDSTICKS: [(&str, &str, usize); 9] = [
    ("bp1_composed", "bp1_5", 1),
    ("bp3_composed", "bp3_5", 1),
    ("jacobi_chain", "jacobi2d", 3),
    ("stencil_chain", "stencil", 3),
    ("semlap3d_vjp", "semlap3d", 1),
    ("stencil_vjp", "stencil", 1),
    ("wave25_vjp", "wave25", 1),
    ("nbody_vjp", "nbody", 1),
    ("softmax_vjp", "softmax", 1),
];

/// The name of a yardstick within this suite, where it has no peers.
pub fn plain(name: &str) -> String {
    format!("{name}_plain")
}

fn text(name: &str) -> &'static str {
    kernel_examples::composed::ALL
        .iter()
        .find(|text| text.0 == name)
        .expect("it has a .kernel file")
        .1
}

pub fn all(others: &[Workload]) -> Vec<Workload> {
    let mut suite: Vec<Workload> = Vec::new();
    for (name, yardstick, _) in YARDSTICKS {
        let base = others.iter().find(|work| work.name == yardstick).expect("it is in a suite");
        let base = Workload {
            suite: Suite::Composed,
            transforms: "",
            libraries: Vec::new(),
            ..base.clone()
        };
        let with = |mathematics: String, reference: Option<Formula>| Workload {
            name: name.into(),
            formula: name.into(),
            mathematics,
            reference,
            ..base.clone()
        };
        let chain = |reference| {
            let chain = with(format!("{}\n{}", base.mathematics, text(name)), Some(reference));
            chain.flops(&format!("3 * ({})", base.flops))
        };
        let adjoint = |kernel: &str, argument: &str, reference| {
            let text = format!(
                "{}\nkernel Reverse = vjp({kernel}, wrt = [{argument}]);",
                base.mathematics
            );
            with(text, Some(reference)).beside(&[Jax, TorchCompile])
        };
        suite.push(match name {
            "jacobi_chain" => chain(composed::jacobi_chain),
            "stencil_chain" => chain(composed::stencil_chain),
            "semlap3d_vjp" => adjoint("SemLap3d", "u", composed::laplacian),
            "stencil_vjp" => adjoint("Stencil", "u", composed::stencil),
            "wave25_vjp" => adjoint("Wave25", "u", composed::wave25),
            "nbody_vjp" => adjoint("Nbody", "x", composed::nbody),
            "softmax_vjp" => adjoint("Softmax", "a", composed::softmax),
            _ => with([text("bake_off_steps"), text(name)].concat(), base.reference),
        });
        if suite.iter().all(|work| work.name != plain(yardstick)) {
            suite.push(Workload { name: plain(yardstick), ..base });
        }
    }
    suite
}

//! The suite `everyday`, whose texts are `kernel_examples::everyday`.

use super::{Extent, Suite, Workload};
use crate::reference::{dense, elements, irregular, solves, stencils, vectors};
use crate::results::Family::{self, Halide, Jax, Libceed, Numpy, Torch, TorchCompile};
use kernel_examples::{Text, everyday};

pub const ARRAY_LIBRARIES: &[Family] = &[Torch, TorchCompile, Jax, Numpy];

pub fn all() -> Vec<Workload> {
    let groups = [products(), stencils(), irregular(), reductions(), elements(), solves()];
    groups.into_iter().flatten().chain(sparse()).chain(bake_off()).collect()
}

/// `k` on a GPU and on a CPU, and the power of it that the work grows as.
fn alone(name: &str, [gpu, cpu]: [usize; 2], power: i32) -> Workload {
    let text = everyday::ALL.iter().find(|text| text.0 == name).expect("it has a .kernel file");
    let text = Text { mathematics: text.1, transforms: "" };
    Workload::new(name, Suite::Everyday, text, Some(Extent { gpu, cpu, power, step: 1 }))
}

fn operator(name: &str, sizes: [usize; 2], power: i32) -> Workload {
    alone(name, sizes, power).beside(ARRAY_LIBRARIES)
}

fn products() -> Vec<Workload> {
    let gemm = |name, sizes| {
        operator(name, sizes, 3)
            .flops("2 * n * m * l")
            .checked(dense::gemm, ["k = 128, l = 32", "k = 131, m = 141, l = 35"])
            .formula("gemm")
    };
    vec![
        gemm("gemm_f32", [4096, 1024]),
        Workload { name: "gemm_ragged".into(), ..gemm("gemm_f32", [4099, 1027]) },
        gemm("gemm_f64", [4096, 1024]),
        // Few CPUs have arithmetic in this type.
        Workload { is_for_cpus: false, ..gemm("gemm_f16", [4096, 0]) },
        operator("batched_gemm", [100_000, 8000], 1)
            .flops("2 * n * 24 * 24 * 24")
            .checked(dense::batched_gemm, ["k = 16", "k = 19"])
            .formula("gemm"),
        operator("gram", [4_000_000, 500_000], 1)
            .sizes("m = 16")
            .flops("n * m * (m + 1)")
            .checked(dense::gram, ["k = 1024", "k = 1027, m = 19"]),
        operator("ccsd", [56, 28], 6)
            .flops("2 * n * n * n * n * n * n")
            .checked(dense::ccsd, ["k = 8", "k = 9"]),
        operator("mttkrp", [512, 200], 3)
            .flops("2 * 32 * n * n * (n + 1)")
            .checked(dense::mttkrp, ["k = 16", "k = 19"]),
        operator("conv", [32, 2], 1)
            .sizes("n = 128")
            .flops("2 * l * n * n * 64 * 64 * 9")
            .checked(dense::conv, ["k = 1, n = 8", "k = 2, n = 5"]),
    ]
}

fn stencils() -> Vec<Workload> {
    let (square, cube) = (["k = 64", "k = 67"], ["k = 32", "k = 19"]);
    let stencils = [
        operator("jacobi2d", [10000, 3000], 2)
            .flops("4 * n * n")
            .checked(stencils::jacobi2d, square),
        operator("wave25", [512, 224], 3).flops("39 * n * n * n").checked(stencils::wave25, cube),
        operator("harris", [12000, 3000], 2).flops("32 * n * n").checked(stencils::harris, square),
        operator("blur15", [12000, 3000], 2).flops("58 * n * n").checked(stencils::blur15, square),
        operator("periodic", [512, 224], 3)
            .flops("7 * n * n * n")
            .checked(stencils::periodic, cube),
    ];
    stencils.map(|stencil| stencil.beside(&[Halide])).into()
}

fn irregular() -> Vec<Workload> {
    vec![
        operator("nbody", [32768, 4096], 2)
            .flops("19 * n * n")
            .checked(irregular::nbody, ["k = 256", "k = 259"]),
        operator("neighbours", [2_000_000, 100_000], 1)
            .fill("near", "(i / 64 + h % 512) % n")
            .flops("21 * 64 * n")
            .checked(irregular::neighbours, ["k = 1024", "k = 1027"]),
        operator("histogram", [200_000_000, 10_000_000], 1)
            .fill("bins", "h % 256")
            .checked(irregular::histogram, ["k = 65536", "k = 65539"]),
        operator("assemble", [8_000_000, 1_000_000], 1)
            .fill("node", "(i / 8 + i % 2 + i / 2 % 2 * 200 + i / 4 % 2 * 40000) % n")
            .flops("8 * n")
            .checked(irregular::assemble, ["k = 4096", "k = 4099"]),
    ]
}

/// JAX has no stable sparse product, and torch.compile leaves one to PyTorch. NumPy's is SciPy's.
fn sparse() -> [Workload; 2] {
    let product = |name| {
        alone(name, [4_000_000, 400_000], 1).flops("2 * z").beside(&[Torch, Numpy]).formula("spmv")
    };
    [
        product("spmv27")
            .sizes("z = 27 * k")
            .fill("rows", "27 * i")
            .fill("columns", "(i / 27 + i % 3 + i / 3 % 3 * 160 + i / 9 % 3 * 25600) % n")
            .checked(irregular::spmv, ["k = 1024", "k = 1027"]),
        // One row in 4000 holds half of the entries.
        product("spmv_skewed")
            .sizes("z = 16 * k")
            .fill("rows", "8 * i + i / 4000 * 32000")
            .fill("columns", "(i / 16 + i % 4096) % n")
            .checked(irregular::spmv, ["k = 4096", "k = 4099"]),
    ]
}

fn reductions() -> Vec<Workload> {
    vec![
        operator("softmax", [65536, 8192], 1)
            .sizes("m = 2048")
            .flops("5 * n * m")
            .checked(vectors::softmax, ["k = 16", "k = 19, m = 2051"]),
        operator("short_rows", [20_000_000, 2_000_000], 1)
            .sizes("m = 10")
            .flops("2 * n * m")
            .checked(vectors::short_rows, ["k = 1024", "k = 1027"]),
        operator("cumsum", [8_000_000, 8_000_000], 1)
            .flops("n")
            .checked(vectors::cumsum, ["k = 16384", "k = 16387"]),
        operator("permute", [108, 60], 4).checked(vectors::permute, ["k = 16", "k = 19"]),
    ]
}

/// The flops of taking an element from `nodes` to one more along each axis, and back.
fn resampling_flops(nodes: usize) -> usize {
    let points = nodes + 1;
    4 * nodes * points * (nodes * nodes + nodes * points + points * points)
}

fn elements() -> Vec<Workload> {
    vec![
        operator("laplacian16", [6000, 400], 1)
            .flops("n * 4096 * (12 * 16 + 15)")
            .checked(elements::laplacian, ["k = 2", "k = 3"])
            .formula("laplacian"),
        operator("mass_gathered", [100_000, 1000], 1)
            .sizes("m = 64 * k")
            .fill("node", "(i / 125 * 64 + i % 125) % m")
            .flops(&format!("n * ({} + 216 + 125)", resampling_flops(5)))
            .checked(elements::bake_off, ["k = 16", "k = 19"]),
        operator("dg_tets", [500_000, 20_000], 1)
            .flops("n * 3 * 56 * (2 * 56 + 5)")
            .checked(elements::dg_tets, ["k = 64", "k = 67"]),
    ]
}

fn solves() -> Vec<Workload> {
    vec![
        operator("thomas", [1_000_000, 100_000], 1)
            .flops("8 * 64 * n")
            .checked(solves::thomas, ["k = 256", "k = 259"]),
        // Symmetric, with a heavy diagonal.
        operator("cholesky", [500_000, 50_000], 1)
            .fill(
                "a",
                "1 + (i % 144 / 12 * (i % 12) + i / 144) % 3 + 40 * (1 - (i % 144 % 13 + 12) / 13)",
            )
            .flops("650 * n")
            .checked(solves::cholesky, ["k = 256", "k = 259"]),
    ]
}

/// The CEED bake-off's mass (1) and diffusion (3) operators, on a cube of `k` elements a side.
fn bake_off() -> Vec<Workload> {
    let operator = |problem: u8, (p, sides): (usize, [usize; 2])| {
        let (step, q) = (p - 1, p + 1);
        let axis = |elements: &str, nodes: usize| {
            format!("(i / {} {elements} % k * {step} + i / {nodes} % {p})", p.pow(3))
        };
        let (z, y, x) = (axis("/ k / k", p * p), axis("/ k", p), axis("", 1));
        let pointwise = q.pow(3) * if problem == 1 { 1 } else { 12 * q + 15 };
        alone(&format!("bp{problem}_{p}"), sides, 3)
            .sizes(&format!("n = k * k * k, row = k * {step} + 1, m = row * row * row"))
            .fill("node", &format!("({z} * row + {y}) * row + {x}"))
            .flops(&format!("n * {}", resampling_flops(p) + pointwise + p.pow(3)))
            .checked(elements::bake_off, [if p == 3 { "k = 4" } else { "k = 2" }, "k = 3"])
            .beside(&[Libceed])
    };
    let orders = [(3, [100, 40]), (5, [56, 22]), (8, [32, 13])];
    [1, 3].into_iter().flat_map(|problem| orders.map(|order| operator(problem, order))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_text_is_in_the_suite() {
        let suite = super::all();
        for (name, _) in kernel_examples::everyday::ALL {
            assert!(
                suite.iter().any(|work| work.name == *name && work.reference.is_some()),
                "{name}"
            );
        }
    }
}

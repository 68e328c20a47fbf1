//! What is timed: each operator's arrays, sizes and work counts.

use crate::problem::{Operand, Problem, Sample};
use crate::reference::{self, Formula};
use anyhow::{Result, ensure};
use kernel_examples::{self as operators, Text};
use kernel_ir::Scalar::{self, F32, F64, I32};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Suite {
    /// The operators that have peers.
    Main,
    /// More operators, for the automatic scheduler.
    Family,
    /// Vector operations that should run at the speed of a copy.
    Streams,
    /// Operators that were written after the automatic scheduler, which was not fitted to them.
    Unseen,
}

impl Suite {
    pub const ALL: [Suite; 4] = [Suite::Main, Suite::Family, Suite::Streams, Suite::Unseen];

    pub fn name(self) -> &'static str {
        ["main", "family", "streams", "unseen"][self as usize]
    }
}

pub struct Workload {
    pub name: String,
    pub suite: Suite,
    pub text: Text,
    /// The choice for each of a generic kernel's parameters.
    pub instance: Vec<String>,
    sizes: Sizes,
    layout: Box<dyn Fn(usize) -> Layout + Sync>,
    formula: Formula,
}

struct Sizes {
    full: usize,
    /// The work grows as this power of the size.
    power: i32,
    /// Every peer's tile divides this, and it divides every scaled size.
    step: usize,
}

/// The inputs, the outputs and the flops.
type Layout = (Vec<Operand>, Vec<Operand>, usize);

impl Workload {
    pub fn at(&self, size: usize) -> Problem {
        let (inputs, outputs, flops) = (self.layout)(size);
        Problem { size, inputs, outputs, flops }
    }

    pub fn scaled_size(&self, scale: f64) -> usize {
        let Sizes { full, power, step } = self.sizes;
        let size = full as f64 * scale.powf(1.0 / f64::from(power));
        (size as usize / step).max(1) * step
    }

    /// Small problems with known results: one of whole tiles, then one that ends in a part of one.
    pub fn samples(&self) -> [Sample; 2] {
        let whole = self.sizes.step * if self.sizes.power == 1 { 4 } else { 2 };
        [whole, ragged(whole)].map(|size| {
            let problem = self.at(size);
            let inputs = problem.inputs.iter().enumerate();
            let inputs: Vec<_> = inputs.map(|(at, input)| input.random(at, input.len())).collect();
            Sample { outputs: (self.formula)(&problem, &inputs), inputs, problem }
        })
    }

    fn of(self, instance: &[&str]) -> Workload {
        Workload { instance: instance.iter().map(|choice| choice.to_string()).collect(), ..self }
    }
}

pub fn ragged(size: usize) -> usize {
    size + 3
}

/// The workloads that have, or whose suite has, one of these names.
pub fn select(names: &[String]) -> Result<Vec<Workload>> {
    let answers =
        |work: &Workload, name: &str| ["all", work.suite.name(), &work.name].contains(&name);
    let mut workloads = all();
    for name in names {
        ensure!(
            workloads.iter().any(|work| answers(work, name)),
            "`{name}` is no workload or suite; the workloads are {}",
            workloads.iter().map(|work| &*work.name).collect::<Vec<_>>().join(", ")
        );
    }
    workloads.retain(|work| names.iter().any(|name| answers(work, name)));
    Ok(workloads)
}

pub fn all() -> Vec<Workload> {
    [main_suite(), family(), streams(), unseen()].into_iter().flatten().collect()
}

/// The yardstick for bandwidth.
pub fn copy() -> Workload {
    let text = Text {
        mathematics: "kernel Copy(a: [f32; n]) -> (out: [f32; n]);
            domain { [i]: 0 <= i < n };
            out[i] = a[i];",
        transforms: "transforms gpu {
                split_iname(i, 1024, outer_tag = g.0);
                split_iname(i_inner, 4, outer_tag = l.0, inner_tag = vec);
            }
            transforms cpu { split_iname(i, 4096, outer_tag = g.0); }",
    };
    workload("copy", Suite::Streams, text, vector(1 << 28), reference::copy, |n| {
        (floats("a", &[n]), floats("out", &[n]), 0)
    })
}

fn workload(
    name: &str,
    suite: Suite,
    text: Text,
    sizes: Sizes,
    formula: Formula,
    layout: impl Fn(usize) -> Layout + Sync + 'static,
) -> Workload {
    let (name, layout) = (name.to_string(), Box::new(layout));
    Workload { name, suite, text, instance: Vec::new(), sizes, layout, formula }
}

fn arrays(ty: Scalar, names: &'static str, shape: &[usize]) -> Vec<Operand> {
    names.split(' ').map(|name| Operand { name, ty, shape: shape.to_vec() }).collect()
}

fn floats(names: &'static str, shape: &[usize]) -> Vec<Operand> {
    arrays(F32, names, shape)
}

fn elements(full: usize, step: usize) -> Sizes {
    Sizes { full, power: 1, step }
}

fn vector(full: usize) -> Sizes {
    elements(full, 1 << 15)
}

/// Nodes on an axis of the coarse and the fine grid.
const N: usize = 8;
const M: usize = 12;
const INTERPOLATION_FLOPS: usize = 2 * N * (M * N * N + M * M * N + M * M * M);

fn advection_flops(n: usize) -> usize {
    18 * n.pow(4) + 30 * n.pow(3)
}

/// Every order and type moves about the same bytes.
fn laplacian(name: &str, suite: Suite, text: Text, ty: Scalar, n: usize) -> Workload {
    let sizes = elements(204_800_000 / ty.bytes() / n.pow(3), 16);
    workload(name, suite, text, sizes, reference::laplacian, move |k| {
        let field = [k, n, n, n];
        let inputs =
            [arrays(ty, "u", &field), arrays(ty, "G", &[6, k, n, n, n]), arrays(ty, "D", &[n, n])];
        (inputs.concat(), arrays(ty, "lap", &field), k * (12 * n.pow(4) + 15 * n.pow(3)))
    })
}

fn main_suite() -> Vec<Workload> {
    use operators::*;
    use {Suite::Main, reference as formula};
    let resampling = || [floats("I", &[M, N]), floats("V", &[N, M])].concat();
    let semlap2d = |k| {
        let inputs = [floats("u", &[k, N, N]), floats("G", &[3, k, N, N]), floats("D", &[N, N])];
        (inputs.concat(), floats("lap", &[k, N, N]), k * (8 * N.pow(3) + 6 * N * N))
    };
    let advect = |k| {
        let field = [k, N, N, N];
        let inputs = [floats("u v w", &field), floats("G", &[9, k, N, N, N]), floats("D", &[N, N])];
        (inputs.concat(), floats("Nu Nv Nw", &field), k * advection_flops(N))
    };
    let dealias = move |k| {
        let (field, metric) = ([k, N, N, N], floats("G", &[9, k, M, M, M]));
        let inputs = [floats("u v w", &field), metric, floats("D", &[M, M]), resampling()];
        let flops = 6 * INTERPOLATION_FLOPS + advection_flops(M);
        (inputs.concat(), floats("INu INv INw", &field), k * flops)
    };
    let interp = move |k| {
        let inputs = [floats("u", &[k, N, N, N]), floats("P", &[k, M, M, M]), resampling()];
        (inputs.concat(), floats("Pu", &[k, N, N, N]), k * (2 * INTERPOLATION_FLOPS + M.pow(3)))
    };
    let matvec = |k| {
        let inputs = [floats("d", &[36, 36]), floats("f", &[k, 36])];
        (inputs.concat(), floats("result", &[k, 36]), k * 2 * 36 * 36)
    };
    let dg = |k| {
        let (field, matrices) = ([k, 20], floats("DrDsDt", &[20, 20, 4]));
        let inputs = [floats("u v w p", &field), matrices, floats("dx dy dz", &[k, 4])];
        (inputs.concat(), floats("rhsu rhsv rhsw rhsp", &field), k * (32 * 20 * 20 + 44 * 20))
    };
    let gemm = |n| (floats("a b", &[n, n]), floats("c", &[n, n]), 2 * n * n * n);
    let cube = Sizes { full: 4096, power: 3, step: 128 };
    let (few, many) = (|full| elements(full, 16), |full| elements(full, 128));
    vec![
        workload(
            "semlap2d",
            Main,
            semlap2d::TEXT,
            elements(1_000_000, 64),
            formula::laplacian,
            semlap2d,
        ),
        laplacian("semlap3d", Main, semlap3d::TEXT, F32, N).of(&["f32"]),
        laplacian("semlap3d_f64", Main, semlap3d::TEXT, F64, N).of(&["f64"]),
        workload("advect", Main, advect::TEXT, few(50_000), formula::advect, advect),
        workload(
            "advect_dealias",
            Main,
            advect_dealias::TEXT,
            few(20_000),
            formula::advect_dealias,
            dealias,
        ),
        workload(
            "interp_diff",
            Main,
            interp_diff::TEXT,
            few(100_000),
            formula::interp_diff,
            interp,
        ),
        workload("matvec", Main, matvec::TEXT, many(4_000_000), formula::matvec, matvec),
        workload("dg_volume", Main, dg_volume::TEXT, many(2_000_000), formula::dg_volume, dg),
        workload("gemm", Main, gemm::TEXT, cube, formula::gemm, gemm),
    ]
}

fn family() -> Vec<Workload> {
    use operators::{column_sum, row_sum, stencil, transpose};
    use {Suite::Family, reference as formula};
    let orders = [F32, F64].into_iter().flat_map(|ty| (4..=12).map(move |n| (ty, n)));
    let laplacians = orders.map(|(ty, n)| {
        let name = format!("laplacian{n}_{}", ty.name());
        laplacian(&name, Family, operators::laplacian::TEXT, ty, n).of(&[ty.name(), &n.to_string()])
    });
    let cube = Sizes { full: 512, power: 3, step: 32 };
    let square = || Sizes { full: 16384, power: 2, step: 256 };
    let sums = |n| (floats("a", &[n, n]), floats("out", &[n]), n * n);
    let others = [
        workload("stencil", Family, stencil::TEXT, cube, formula::stencil, |n| {
            (floats("u", &[n + 2; 3]), floats("out", &[n; 3]), 7 * n * n * n)
        }),
        workload("transpose", Family, transpose::TEXT, square(), formula::transpose, |n| {
            (floats("a", &[n, n]), floats("out", &[n, n]), 0)
        }),
        workload("row_sum", Family, row_sum::TEXT, square(), formula::row_sum, sums),
        workload("column_sum", Family, column_sum::TEXT, square(), formula::column_sum, sums),
    ];
    laplacians.chain(others).collect()
}

fn streams() -> Vec<Workload> {
    use operators::{dot, gather, triad};
    use {Suite::Streams, reference as formula};
    vec![
        workload("triad", Streams, triad::TEXT, vector(1 << 27), formula::triad, |n| {
            (floats("a b", &[n]), floats("out", &[n]), 2 * n)
        }),
        workload("dot", Streams, dot::TEXT, vector(1 << 28), formula::dot, |n| {
            (floats("a b", &[n]), floats("out", &[]), 2 * n)
        }),
        workload("gather", Streams, gather::TEXT, vector(1 << 26), formula::gather, |n| {
            ([floats("a", &[n]), arrays(I32, "ix", &[n])].concat(), floats("out", &[n]), 0)
        }),
    ]
}

fn unseen() -> Vec<Workload> {
    use operators::{curl, distances, gradient};
    use {Suite::Unseen, reference as formula};
    let cube = Sizes { full: 384, power: 3, step: 32 };
    let square = Sizes { full: 16384, power: 2, step: 256 };
    vec![
        workload(
            "gradient",
            Unseen,
            gradient::TEXT,
            elements(64_000, 16),
            formula::gradient,
            |k| {
                let (field, metric) = ([k, 6, 6, 6], arrays(F64, "J", &[9, k, 6, 6, 6]));
                let inputs = [arrays(F64, "u", &field), metric, arrays(F64, "D", &[6, 6])];
                (inputs.concat(), arrays(F64, "ux uy uz", &field), k * 216 * 51)
            },
        ),
        workload("curl", Unseen, curl::TEXT, cube, formula::curl, |n| {
            (floats("x y z", &[n + 1; 3]), floats("cx cy cz", &[n; 3]), 9 * n * n * n)
        }),
        workload("distances", Unseen, distances::TEXT, square, formula::distances, |n| {
            (floats("x y", &[n, 3]), floats("r", &[n, n]), 9 * n * n)
        }),
    ]
}

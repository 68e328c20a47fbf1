//! The suites whose operators are the modules of `kernel_examples`. A CPU gets a tenth of the work.

use super::{Extent, Suite, Workload, ragged};
use crate::reference::{Formula, dense, elements, irregular, stencils, vectors};
use crate::results::Family::{Jax, Numpy, Torch};
use kernel_examples::{self as operators, Text};
use kernel_ir::Scalar::{self, F32, F64};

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
    workload("copy", Suite::Streams, text, vector(1 << 28), vectors::copy)
}

fn workload(name: &str, suite: Suite, text: Text, extent: Extent, reference: Formula) -> Workload {
    let whole = extent.step * if extent.power == 1 { 4 } else { 2 };
    let samples = [whole, ragged(whole)].map(|size| format!("k = {size}"));
    Workload::new(name, suite, text, Some(extent)).checked(reference, [&samples[0], &samples[1]])
}

fn extent(gpu: usize, power: i32, step: usize) -> Extent {
    let extent = Extent { gpu, cpu: gpu, power, step };
    Extent { cpu: extent.scaled(0.1), ..extent }
}

fn vector(full: usize) -> Extent {
    extent(full, 1, 1 << 15)
}

/// From 8³ nodes to 12³, or back.
const INTERPOLATION_FLOPS: usize = 2 * 8 * (12 * 8 * 8 + 12 * 12 * 8 + 12 * 12 * 12);

fn advection_flops(nodes: usize) -> usize {
    18 * nodes.pow(4) + 30 * nodes.pow(3)
}

fn each_element(flops: usize) -> String {
    format!("k * {flops}")
}

/// Every order and type moves about the same bytes.
fn laplacian(name: &str, suite: Suite, text: Text, ty: Scalar, nodes: usize) -> Workload {
    let extent = extent(204_800_000 / ty.bytes() / nodes.pow(3), 1, 16);
    workload(name, suite, text, extent, elements::laplacian)
        .flops(&each_element(12 * nodes.pow(4) + 15 * nodes.pow(3)))
        .formula("laplacian")
}

fn main_suite() -> Vec<Workload> {
    use Suite::Main;
    use operators::*;
    let batch = |name, text, (full, step), reference, flops| {
        workload(name, Main, text, extent(full, 1, step), reference).flops(&each_element(flops))
    };
    let dealias = 6 * INTERPOLATION_FLOPS + advection_flops(12);
    let interp = 2 * INTERPOLATION_FLOPS + 12 * 12 * 12;
    let suite = [
        batch("semlap2d", semlap2d::TEXT, (1_000_000, 64), elements::laplacian, (8 * 8 + 6) * 64),
        laplacian("semlap3d", Main, semlap3d::TEXT, F32, 8).of(&["f32"]),
        laplacian("semlap3d_f64", Main, semlap3d::TEXT, F64, 8).of(&["f64"]),
        batch("advect", advect::TEXT, (50_000, 16), elements::advect, advection_flops(8)),
        batch(
            "advect_dealias",
            advect_dealias::TEXT,
            (20_000, 16),
            elements::advect_dealias,
            dealias,
        ),
        batch("interp_diff", interp_diff::TEXT, (100_000, 16), elements::interp_diff, interp),
        batch("matvec", matvec::TEXT, (4_000_000, 128), dense::matvec, 2 * 36 * 36)
            .beside(&[Torch, Numpy]),
        batch(
            "dg_volume",
            dg_volume::TEXT,
            (2_000_000, 128),
            elements::dg_volume,
            (32 * 20 + 44) * 20,
        ),
        workload("gemm", Main, gemm::TEXT, extent(4096, 3, 128), dense::gemm)
            .flops("2 * k * k * k")
            .beside(&[Torch, Numpy]),
    ];
    suite.map(|workload| workload.beside(&[Jax])).into()
}

fn family() -> Vec<Workload> {
    use Suite::Family;
    use operators::{column_sum, row_sum, stencil, transpose};
    let orders = [F32, F64].into_iter().flat_map(|ty| (4..=12).map(move |n| (ty, n)));
    let laplacians = orders.map(|(ty, n)| {
        let name = format!("laplacian{n}_{}", ty.name());
        laplacian(&name, Family, operators::laplacian::TEXT, ty, n).of(&[ty.name(), &n.to_string()])
    });
    let square = extent(16384, 2, 256);
    let others = [
        workload("stencil", Family, stencil::TEXT, extent(512, 3, 32), stencils::stencil)
            .flops("7 * k * k * k"),
        workload("transpose", Family, transpose::TEXT, square, vectors::transpose),
        workload("row_sum", Family, row_sum::TEXT, square, vectors::row_sum).flops("k * k"),
        workload("column_sum", Family, column_sum::TEXT, square, vectors::column_sum)
            .flops("k * k"),
    ];
    laplacians.chain(others).collect()
}

fn streams() -> Vec<Workload> {
    use Suite::Streams;
    use operators::{dot, gather, triad};
    vec![
        workload("triad", Streams, triad::TEXT, vector(1 << 27), vectors::triad).flops("2 * k"),
        workload("dot", Streams, dot::TEXT, vector(1 << 28), vectors::dot).flops("2 * k"),
        // Each index is near its position, as in a well-ordered mesh.
        workload("gather", Streams, gather::TEXT, vector(1 << 26), irregular::gather)
            .fill("ix", "(i + h % 32) % k"),
    ]
}

fn unseen() -> Vec<Workload> {
    use Suite::Unseen;
    use operators::{curl, distances, gradient};
    vec![
        workload("gradient", Unseen, gradient::TEXT, extent(64_000, 1, 16), elements::gradient)
            .flops("k * 216 * 51"),
        workload("curl", Unseen, curl::TEXT, extent(384, 3, 32), stencils::curl)
            .flops("9 * k * k * k"),
        workload("distances", Unseen, distances::TEXT, extent(16384, 2, 256), irregular::distances)
            .flops("9 * k * k"),
    ]
}

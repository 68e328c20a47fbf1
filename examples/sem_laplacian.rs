//! Applies the 3D spectral-element Laplacian on a mesh of deformed hexahedra, checks it against
//! the analytic result, and times it.
//!
//!     cargo run --release --example sem_laplacian

use anyhow::ensure;
use kernel_examples::semlap3d::SemLap3d;
use kernel_runtime::{Array, kernel};
use sem::{GaussLobatto, Mesh, copy_bandwidth, median_seconds};
use std::f64::consts::PI;

/// Applies, checks and times the 3D spectral-element Laplacian.
#[derive(argh::FromArgs)]
struct Options {
    /// elements along each side of the cube, at least 4 (default: 48 on a GPU, else 24)
    #[argh(option)]
    side: Option<usize>,
}

kernel! {
    /// A function with -Δu = 3π²u, and ∫|∇u|² = 3π²/8 over the cube.
    kernel Wave(x: [f64; 3, K, 8, 8, 8]) -> (u: [f64; K, 8, 8, 8]);

    domain { [e, i, j, k, axis]: 0 <= e < K and 0 <= i, j, k < 8 and 0 <= axis < 3 };

    u[e, i, j, k] = product(axis, sin(PI * x[axis, e, i, j, k]));

    /// The weak Laplacian is `mass · -Δu` inside an element. On its faces it also holds the flux.
    kernel Check(u: [f64; K, 8, 8, 8], lap: [f64; K, 8, 8, 8], mass: [f64; K, 8, 8, 8])
        -> (error: f64, energy: f64);

    domain { [e, i, j, k, a, b, c]: 0 <= e < K and 0 <= i, j, k < 8 and 0 < a, b, c < 7 };

    strong := lap[e, a, b, c] / mass[e, a, b, c] / (3.0 * PI * PI);
    error = reduce_max([e, a, b, c], abs(strong - u[e, a, b, c]));
    energy = sum([e, i, j, k], u[e, i, j, k] * lap[e, i, j, k]);
}

fn main() -> anyhow::Result<()> {
    let options: Options = argh::from_env();
    let queue = sem::queue_with_f64()?;
    let side = options.side.unwrap_or(if queue.device().is_gpu() { 48 } else { 24 });
    ensure!(side >= 4, "--side must be at least 4, for the mesh to resolve the function");
    let mesh = Mesh::new(side, 8);
    let k = mesh.elements();
    println!("device:  {}", queue.device());
    println!("mesh:    {k} deformed hexahedra of 8 × 8 × 8 nodes, in f64");

    let geometry = mesh.geometry(&queue)?;
    let u = Wave::launch(&queue, &geometry.coordinates.into_shape([3, k, 8, 8, 8])?)?;
    let g = geometry.metric.into_shape([6, k, 8, 8, 8])?;
    let d = Array::from_slice(&queue, [8, 8], &GaussLobatto::new(8).derivative)?;
    let mut lap = SemLap3d::<f64>::launch(&queue, &u, &g, &d)?;

    let (error, energy) = Check::launch(&queue, &u, &lap, &geometry.mass.into_shape(u.shape())?)?;
    let error = error.to_scalar()?;
    let energy_error = (energy.to_scalar()? / (3.0 * PI * PI / 8.0) - 1.0).abs();
    println!("error:   {error:.1e} in -Δu, {energy_error:.1e} in ∫|∇u|², both relative");
    ensure!(error < 1e-4 && energy_error < 1e-8, "the Laplacian is wrong");

    let seconds =
        median_seconds(&queue, || SemLap3d::<f64>::launch_into(&queue, &u, &g, &d, &mut lap))?;
    let bytes = (u.len() + g.len() + lap.len()) * size_of::<f64>();
    let (speed, copy) = (bytes as f64 / seconds, copy_bandwidth(&queue, bytes)?);
    println!(
        "speed:   {:.3} ms, {:.1} GB/s, {:.0}% of this device's copy bandwidth",
        seconds * 1e3,
        speed / 1e9,
        100.0 * speed / copy
    );
    Ok(())
}

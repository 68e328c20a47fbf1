//! The 2D Euler equations of gas dynamics by discontinuous Galerkin. `docs/examples.md` describes it.
//!
//!     cargo run --release --example euler -- --order 4
//!     cargo run --release --example euler -- --side 1024 --time 20

mod gauss;
mod output;
mod solver;
mod vortex;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressIterator;
use kernel_runtime::{Instance, Queue};
use sem::{copy_bandwidth, queue_with_f64};
use solver::{STAGES, Solver, Stage, State};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;
use vortex::{LENGTH, Mesh};

const END: f64 = 1.0;

/// Carries a vortex over three meshes, and checks that the error falls at the theoretical rate.
#[derive(argh::FromArgs)]
struct Options {
    /// the degree of the polynomials, from 1 to 7 (default: 3)
    #[argh(option, default = "3")]
    order: usize,
    /// elements along each side of the finest mesh (default: 64)
    #[argh(option, default = "64")]
    side: usize,
    /// where the picture of the density goes (default: euler.png)
    #[argh(option, default = "PathBuf::from(\"euler.png\")")]
    picture: PathBuf,
    /// where the solution goes, for ParaView (default: euler.vtk)
    #[argh(option, default = "PathBuf::from(\"euler.vtk\")")]
    vtk: PathBuf,
    /// instead, time this many steps on the finest mesh
    #[argh(option)]
    time: Option<NonZeroUsize>,
}

fn main() -> Result<()> {
    let options: Options = argh::from_env();
    ensure!(
        (32..=8192).contains(&options.side),
        "--side is {}, and must be from 32 to 8192",
        options.side
    );
    match options.order {
        1 => run::<2>(&options),
        2 => run::<3>(&options),
        3 => run::<4>(&options),
        4 => run::<5>(&options),
        5 => run::<6>(&options),
        6 => run::<7>(&options),
        7 => run::<8>(&options),
        other => bail!("--order is {other}, and must be from 1 to 7"),
    }
}

fn run<const N: usize>(options: &Options) -> Result<()>
where
    Stage<N>: Instance,
{
    let queue = &queue_with_f64()?;
    println!("{}, order {}", queue.device(), options.order);
    if let Some(steps) = options.time {
        return time::<N>(queue, &Mesh::new(options.side, N), steps.get());
    }
    println!("elements  steps  L² error  rate");
    let mut results: Vec<(f64, f64)> = Vec::new();
    for side in [options.side / 4, options.side / 2, options.side] {
        let mesh = Mesh::new(side, N);
        let (start, steps) = (mesh.exact(0.0), (END / mesh.time_step()).ceil() as usize);
        let mut solver = Solver::<N>::new(queue, side, LENGTH / side as f64, &start)?;
        for _ in (0..steps).progress() {
            solver.step(queue, END / steps as f64)?;
            queue.finish()?;
        }
        let q = solver.q.to_vec()?;
        let error = mesh.error(&q, END);
        let shown = results
            .last()
            .map_or(String::new(), |last| format!("{:.2}", rate(*last, (side as f64, error))));
        println!("{side:7}²  {steps:5}  {error:8.2e}  {shown}");
        results.push((side as f64, error));

        let mass = |q: &[State]| mesh.integral(q.iter().map(|q| q.density));
        let lost = (mass(&q) / mass(&start) - 1.0).abs();
        ensure!(lost < 1e-11, "the mass changed by {lost:.1e} of itself");
        if side == options.side {
            output::write_picture(&options.picture, &mesh, &q)?;
            output::write_vtk(&options.vtk, &mesh, &q)
                .with_context(|| format!("could not write {}", options.vtk.display()))?;
        }
    }
    // As h shrinks, theory gives a rate of at least order + 1/2. Even orders near that from below.
    let (found, theory) = (rate(results[0], results[2]), options.order as f64 + 0.5);
    ensure!(found > theory - 0.25, "the error falls as h^{found:.2}, and theory gives h^{theory}");
    println!(
        "The error falls as h^{found:.2}. Wrote {} and {}.",
        options.picture.display(),
        options.vtk.display()
    );
    Ok(())
}

/// The power of the elements' width by which the error falls, from two (side, error).
fn rate(coarse: (f64, f64), fine: (f64, f64)) -> f64 {
    (coarse.1 / fine.1).ln() / (fine.0 / coarse.0).ln()
}

/// Times whole steps by the host's clock, after one that builds the kernel.
fn time<const N: usize>(queue: &Queue, mesh: &Mesh, steps: usize) -> Result<()>
where
    Stage<N>: Instance,
{
    let (start, dt) = (mesh.exact(0.0), mesh.time_step());
    let mut solver = Solver::<N>::new(queue, mesh.side, LENGTH / mesh.side as f64, &start)?;
    solver.step(queue, dt)?;
    queue.finish()?;
    let clock = Instant::now();
    (0..steps).try_for_each(|_| solver.step(queue, dt))?;
    queue.finish()?;
    let seconds = clock.elapsed().as_secs_f64() / steps as f64;

    // A stage reads the state and the rate, and writes both.
    let bytes = 4 * size_of_val(&start[..]);
    let share = (STAGES.len() * bytes) as f64 / seconds / copy_bandwidth(queue, bytes)?;
    println!("{:.4} ms a step, {:.0}% of copy bandwidth", 1e3 * seconds, 100.0 * share);
    println!("L² error {:.6e}", mesh.error(&solver.q.to_vec()?, (steps + 1) as f64 * dt));
    Ok(())
}

//! Steps the heat equation on a square, with the time loop inside the kernel. A sine mode shrinks
//! by a known factor at each step.
//!
//!     cargo run --release --example heat_stencil

use anyhow::ensure;
use kernel_runtime::{Array, kernel};
use std::f64::consts::PI;

/// The time step over the square of the spacing. Up to 1/4 is stable.
const RATE: f64 = 0.2;

/// Checks and times explicit steps of the heat equation.
#[derive(argh::FromArgs)]
struct Options {
    /// interior points along each side, up to 30000 (default: 2000)
    #[argh(option, default = "2000")]
    side: usize,
    /// pairs of time steps (default: 50)
    #[argh(option, default = "50")]
    pairs: usize,
}

kernel! {
    /// Steps from `u` to `v` and back. Both hold the boundary values.
    kernel Heat(u: mut [f64; n + 2, n + 2], v: mut [f64; n + 2, n + 2], rate: f64, pairs: usize);

    domain { [t, i, j]: 0 <= t < pairs and 1 <= i, j <= n };

    for t {
        v[i, j] = u[i, j]
            + rate * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j]);
        gbarrier;
        u[i, j] = v[i, j]
            + rate * (v[i - 1, j] + v[i + 1, j] + v[i, j - 1] + v[i, j + 1] - 4.0 * v[i, j]);
        gbarrier;
    }
}

fn main() -> anyhow::Result<()> {
    let Options { side, pairs } = argh::from_env();
    ensure!((1..=30_000).contains(&side), "--side is {side}, and must be from 1 to 30000");
    let (width, angle, steps) = (side + 2, PI / (side + 1) as f64, 2.0 * pairs as f64);
    let wave = |number: f64, at: usize| (number * angle * at as f64).sin();
    let mode: Vec<f64> =
        (0..width * width).map(|at| wave(2.0, at / width) * wave(5.0, at % width)).collect();
    let factor = 1.0 - RATE * (4.0 - 2.0 * (2.0 * angle).cos() - 2.0 * (5.0 * angle).cos());

    let queue = sem::queue_with_f64()?;
    let mut u = Array::from_slice(&queue, [width, width], &mode)?;
    let mut v = u.try_clone()?;
    Heat::launch(&queue, &mut u, &mut v, RATE, pairs)?;

    let decay = factor.powf(steps);
    let errors = u.to_vec()?.into_iter().zip(mode).map(|(u, start)| (u - decay * start).abs());
    let error = errors.max_by(f64::total_cmp).unwrap_or_default();
    println!("{steps} steps of {side} × {side} points on {}: error {error:.1e}", queue.device());
    ensure!(error < 1e-14 * (steps + 1.0), "the mode did not shrink to {decay} of its start");

    let ((), time) = queue.time(|| Heat::launch(&queue, &mut u, &mut v, RATE, pairs))?;
    let bytes = 16.0 * steps * (side * side) as f64;
    println!("{time:.3?}, {:.1} GB/s", bytes / time.as_secs_f64() / 1e9);
    Ok(())
}

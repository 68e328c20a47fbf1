//! Recovers a wave speed from recorded traces. The gradient is `vjp` through the time loop.
//!
//!     cargo run --release --example inversion
//!     cargo run --release --example inversion -- --side 1024 --time

use anyhow::{Result, ensure};
use indicatif::ProgressIterator;
use kernel_runtime::{Array, kernel};
use std::iter::zip;
use std::path::PathBuf;
use std::time::Instant;

/// In cells for each step. Up to √½ is stable.
const BACKGROUND: f64 = 0.5;
const SHOTS: usize = 8;

/// Finds a slow patch from the waves that cross it, and checks the gradient by a Taylor test.
#[derive(argh::FromArgs)]
struct Options {
    /// cells along each side, from 32 to 4096 (default: 96)
    #[argh(option, default = "96")]
    side: usize,
    /// steps of the descent (default: 40)
    #[argh(option, default = "40")]
    iterations: usize,
    /// where the picture of the true and the recovered speed goes (default: inversion.png)
    #[argh(option, default = "PathBuf::from(\"inversion.png\")")]
    picture: PathBuf,
    /// instead, time one gradient
    #[argh(switch)]
    time: bool,
}

kernel! {
    /// Each shot starts from its own row by the left wall, and is recorded along the right wall.
    kernel Record(speed: [f64; n, n], pulse: [f64; steps], rows: [i32; shots])
        -> (traces: [f64; steps, shots, n]);

    domain { [t, s, i, j]: 0 <= t < steps and 0 <= s < shots and 0 <= i, j < n };
    domain { [y, x]: 0 <= y, x < n + 2 };

    let u[s, y, x] = 0.0;
    let v[s, i, j] = 0.0;
    for t {
        v[s, i, j] += speed[i, j] * speed[i, j]
            * (u[s, i, j + 1] + u[s, i + 2, j + 1] + u[s, i + 1, j] + u[s, i + 1, j + 2]
                - 4 * u[s, i + 1, j + 1])
            + (i == rows[s] && j == 0) * pulse[t];
        u[s, i + 1, j + 1] += v[s, i, j];
        traces[t, s, i] = u[s, i + 1, n];
    }

    kernel Misfit(
        speed: [f64; n, n], pulse: [f64; steps], rows: [i32; shots], recorded: [f64; steps, shots, n]
    ) -> (misfit: f64);

    domain { [t, s, i]: 0 <= t < steps and 0 <= s < shots and 0 <= i < n };

    let traces = Record(speed, pulse, rows);
    misfit = 0.5 * sum([t, s, i], pow(traces[t, s, i] - recorded[t, s, i], 2));

    kernel Gradient = vjp(Misfit, wrt = [speed]);
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip(a, b).map(|(a, b)| a * b).sum()
}

fn moved(from: &[f64], by: f64, along: &[f64]) -> Vec<f64> {
    zip(from, along).map(|(x, dx)| x + by * dx).collect()
}

fn main() -> Result<()> {
    let Options { side: n, iterations, picture, time } = argh::from_env();
    ensure!((32..=4096).contains(&n), "--side is {n}, and must be from 32 to 4096");
    let (queue, steps) = (&sem::queue_with_f64()?, 4 * n);
    println!("{SHOTS} shots of {steps} steps on {n} × {n} cells, on {}", queue.device());

    let off = |at: usize, centre: f64| (at as f64 / n as f64 - centre) / 0.15;
    let patch = |at: usize| (-off(at / n, 0.4).powi(2) - off(at % n, 0.55).powi(2)).exp();
    let truth = Vec::from_iter((0..n * n).map(|at| BACKGROUND * (1.0 - 0.08 * patch(at))));
    let phase = |t: usize| (10.0 * t as f64 / n as f64 - 3.0).powi(2);
    let ricker = Vec::from_iter((0..steps).map(|t| (1.0 - 2.0 * phase(t)) * (-phase(t)).exp()));
    let rows = Vec::from_iter((0..SHOTS).map(|shot| ((2 * shot + 1) * n / (2 * SHOTS)) as i32));

    let on_device = |speed: &[f64]| Array::from_slice(queue, [n, n], speed);
    let pulse = &Array::from_slice(queue, [steps], &ricker)?;
    let rows = &Array::from_slice(queue, [SHOTS], &rows)?;
    let recorded = &Record::launch(queue, &on_device(&truth)?, pulse, rows)?;
    let one = &Array::from_slice(queue, [], &[1.0])?;
    let misfit =
        |at: &[f64]| Misfit::launch(queue, &on_device(at)?, pulse, rows, recorded)?.to_scalar();
    let gradient =
        |at: &[f64]| Gradient::launch(queue, &on_device(at)?, pulse, rows, recorded, one)?.to_vec();

    let mut speed = vec![BACKGROUND; n * n];
    let (first, mut slope) = (misfit(&speed)?, gradient(&speed)?);
    if time {
        let clock = Instant::now();
        gradient(&speed)?;
        let (ms, norm) = (1e3 * clock.elapsed().as_secs_f64(), dot(&slope, &slope).sqrt());
        println!("{ms:.1} ms for a gradient of norm {norm:.9e}");
        return Ok(());
    }

    // What the gradient does not explain falls as the square of the step.
    let error = moved(&truth, -1.0, &speed);
    let rest = |h| misfit(&moved(&speed, h, &error)).map(|at| at - first - h * dot(&slope, &error));
    let order = (rest(1e-2)? / rest(1e-3)?).log10();
    println!("Taylor test: order {order:.3}");
    ensure!((order - 2.0).abs() < 0.05, "the order should be 2");

    // Barzilai and Borwein's step, halved until the misfit falls.
    let (mut least, mut step) = (first, first / dot(&slope, &slope));
    for _ in (0..iterations).progress() {
        let next = moved(&speed, -step, &slope);
        let found = misfit(&next)?;
        if found < least {
            let new_slope = gradient(&next)?;
            let turn = moved(&new_slope, -1.0, &slope);
            step *= (dot(&slope, &turn) / dot(&turn, &turn)).abs();
            (speed, slope, least) = (next, new_slope, found);
        } else {
            step /= 2.0;
        }
    }
    let left = moved(&truth, -1.0, &speed);
    let (fall, left) = (least / first, (dot(&left, &left) / dot(&error, &error)).sqrt());
    println!("The misfit fell to {fall:.1e} of its start, and the speed's error to {left:.2}");
    let side_by_side = zip(truth.chunks(n), speed.chunks(n)).flat_map(|(a, b)| [a, b].concat());
    sem::write_picture(&picture, 2 * n, &Vec::from_iter(side_by_side))?;
    ensure!(
        fall < 1.0 / (1 + iterations) as f64 || iterations == 0,
        "the misfit should fall further"
    );
    Ok(())
}

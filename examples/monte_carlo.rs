//! Integrates ∏ (π/2) sin(πxᵢ) over the unit cube in four dimensions, with random numbers made on
//! the device. The integral is 1, and the variance of a sample is (π²/8)⁴ - 1.
//!
//!     cargo run --release --example monte_carlo

use anyhow::ensure;
use kernel_runtime::kernel;
use sem::median_seconds;
use std::f64::consts::PI;

/// Checks and times a Monte Carlo integral.
#[derive(argh::FromArgs)]
struct Options {
    /// how many points to draw, at least 1000 (default: 10000000)
    #[argh(option, default = "10_000_000")]
    samples: usize,
    /// the generator's key (default: 1)
    #[argh(option, default = "1")]
    seed: u32,
}

kernel! {
    /// A sample depends only on its number, so every device and schedule draws the same ones.
    kernel Integrate(seed: u32, n: usize) -> (total: f64);

    domain { [i]: 0 <= i < n };

    sample := {
        let x = philox4x32_f32(u32x4(i, i >> 32, 0, 0), u32x2(seed, 0)).0;
        let factors = PI / 2.0 * sin(PI * x);
        factors.x * factors.y * factors.z * factors.w
    };
    total = sum(i, sample as f64);
}

fn main() -> anyhow::Result<()> {
    let Options { samples, seed } = argh::from_env();
    ensure!(samples >= 1000, "--samples is {samples}, and must be at least 1000");
    let queue = sem::queue_with_f64()?;
    let mut total = Integrate::launch(&queue, seed, samples)?;

    let integral = total.to_scalar()? / samples as f64;
    let deviation = (((PI * PI / 8.0).powi(4) - 1.0) / samples as f64).sqrt();
    println!("{samples} samples on {}: {integral:.6} ± {deviation:.6}", queue.device());
    ensure!((integral - 1.0).abs() < 5.0 * deviation, "that is over five deviations from 1");

    let seconds =
        median_seconds(&queue, || Integrate::launch_into(&queue, seed, samples, &mut total))?;
    println!("{:.3} ms, {:.2e} samples/s", seconds * 1e3, samples as f64 / seconds);
    Ok(())
}

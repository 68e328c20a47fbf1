//! The near field of a fast multipole method: at each point, the Helmholtz potential of the charges
//! in its own box and in those next to it. A direct sum on the host checks some of the points.
//!
//!     cargo run --release --example helmholtz_p2p

use anyhow::ensure;
use kernel_runtime::num_complex::Complex64;
use kernel_runtime::{Array, kernel};
use sem::median_seconds;
use std::f64::consts::PI;

const WAVENUMBER: f64 = 5.0;
const POINTS_IN_A_BOX: usize = 30;

/// Checks and times the point-to-point sum of a fast multipole method.
#[derive(argh::FromArgs)]
struct Options {
    /// boxes along each side of the cube, up to 200 (default: 10)
    #[argh(option, default = "10")]
    side: usize,
}

kernel! {
    /// Points are sorted by box, so the near field of point `t` is nine runs of them.
    kernel NearField(
        x: [f64; 3, n], charges: [c64; n], first: [i32; 9, n], end: [i32; 9, n], k: f64
    ) -> (potential: [c64; n]);

    domain { [t, run, axis]: 0 <= t < n and 0 <= run < 9 and 0 <= axis < 3 };
    domain { [s]: first[run, t] <= s < end[run, t] };

    r := sqrt(sum(axis, pow(x[axis, t] - x[axis, s], 2)));
    green := exp(1j * k * r) / (4.0 * PI * r);
    potential[t] = sum(run, sum(s, if s == t { 0.0 } else { charges[s] * green }));
}

fn main() -> anyhow::Result<()> {
    let Options { side } = argh::from_env();
    ensure!((1..=200).contains(&side), "--side is {side}, and must be from 1 to 200");
    let n = POINTS_IN_A_BOX * side.pow(3);
    let mut random = fastrand::Rng::with_seed(1);
    let mut points: Vec<[f64; 3]> =
        (0..n).map(|_| [(); 3].map(|()| side as f64 * random.f64())).collect();
    let charges: Vec<_> = (0..n).map(|_| Complex64::cis(2.0 * PI * random.f64())).collect();
    let box_of = |point: &[f64; 3]| point.map(|x| x as i32);
    points.sort_by_key(box_of);

    // For each of the nine columns of boxes round a point, the first point at or past this height.
    let runs = |rise: i32| -> Vec<i32> {
        let start = |run: i32, [a, b, c]: [i32; 3]| {
            let corner = [a + run / 3 - 1, b + run % 3 - 1, c + rise];
            points.partition_point(|point| box_of(point) < corner) as i32
        };
        (0..9).flat_map(|run| points.iter().map(move |point| start(run, box_of(point)))).collect()
    };
    let x: Vec<f64> = (0..3).flat_map(|axis| points.iter().map(move |point| point[axis])).collect();

    let queue = sem::queue_with_f64()?;
    let x = Array::from_slice(&queue, [3, n], &x)?;
    let strengths = Array::from_slice(&queue, [n], &charges)?;
    let first = Array::from_slice(&queue, [9, n], &runs(-1))?;
    let end = Array::from_slice(&queue, [9, n], &runs(2))?;
    let mut potential = NearField::launch(&queue, &x, &strengths, &first, &end, WAVENUMBER)?;

    let direct = |t: usize| -> Complex64 {
        let apart =
            |s: usize| [0, 1, 2].map(|axis| box_of(&points[s])[axis] - box_of(&points[t])[axis]);
        let near = (0..n).filter(|s| *s != t && apart(*s).iter().all(|boxes| boxes.abs() <= 1));
        near.map(|s| {
            let r =
                (0..3).map(|axis| (points[s][axis] - points[t][axis]).powi(2)).sum::<f64>().sqrt();
            charges[s] * Complex64::cis(WAVENUMBER * r) / (4.0 * PI * r)
        })
        .sum()
    };
    let computed = potential.to_vec()?;
    let errors = (0..n).step_by(n.div_ceil(100)).map(|t| (computed[t] - direct(t)).l1_norm());
    let error = errors.max_by(f64::total_cmp).unwrap_or_default();
    println!("{n} points on {}: error {error:.1e}", queue.device());
    ensure!(error < 1e-11, "the potential is wrong");

    let seconds = median_seconds(&queue, || {
        NearField::launch_into(&queue, &x, &strengths, &first, &end, WAVENUMBER, &mut potential)
    })?;
    let lengths = end.to_vec()?.into_iter().zip(first.to_vec()?).map(|(end, first)| end - first);
    let pairs: f64 = lengths.map(f64::from).sum();
    println!("{:.3} ms, {:.2e} pairs/s", seconds * 1e3, pairs / seconds);
    Ok(())
}

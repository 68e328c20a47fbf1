//! A crystal of Lennard-Jones atoms melts. `docs/examples.md` describes it.
//!
//!     cargo run --release --example molecules
//!     cargo run --release --example molecules -- --side 64 --time 10

mod liquid;
mod output;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressIterator;
use kernel_runtime::Queue;
use liquid::{CUTOFF, Liquid, STEPS, Vector};
use sem::{copy_bandwidth, median_seconds, queue_with_f64};
use std::array::from_fn;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

const DENSITY: f32 = 0.8442;
const TEMPERATURE: f32 = 1.44;
/// How many atoms, at most, have their force checked against every other atom.
const CHECKED: usize = 2000;

/// Melts a crystal, and checks the forces and that energy is conserved.
#[derive(argh::FromArgs)]
struct Options {
    /// unit cells of four atoms along each side, from 6 to 128 (default: 20)
    #[argh(option, default = "20")]
    side: usize,
    /// rounds of a new list and ten steps (default: 50)
    #[argh(option, default = "50")]
    rounds: usize,
    /// where the picture of a slice goes (default: molecules.png)
    #[argh(option, default = "PathBuf::from(\"molecules.png\")")]
    picture: PathBuf,
    /// where the atoms go, for ParaView (default: molecules.vtk)
    #[argh(option, default = "PathBuf::from(\"molecules.vtk\")")]
    vtk: PathBuf,
    /// instead, time this many rounds
    #[argh(option)]
    time: Option<NonZeroUsize>,
}

fn main() -> Result<()> {
    let options: Options = argh::from_env();
    ensure!(
        (6..=128).contains(&options.side),
        "--side is {}, and must be from 6 to 128",
        options.side
    );
    let queue = &queue_with_f64()?;
    let mut liquid = crystal(queue, options.side)?;
    println!("{} atoms on {}", liquid.x.len(), queue.device());
    liquid.list(queue)?;
    if let Some(rounds) = options.time {
        return time(queue, &mut liquid, rounds.get());
    }
    let (before, mut drift) = (liquid.measure(queue)?.1, 0.0);
    for _ in (0..options.rounds).progress() {
        liquid.advance(queue)?;
        liquid.list(queue)?;
        drift = (liquid.measure(queue)?.1 - before).abs().max(drift);
    }
    // A list is at its worst just before the next is made.
    liquid.advance(queue)?;
    let (x, (forces, after)) = (liquid.x.to_vec()?, liquid.measure(queue)?);
    let error = force_error(&x, &forces, liquid.width.into());
    println!(
        "Energy for each atom: {before:.5} at first, {after:.5} at last, and never {drift:.1e} further off."
    );
    println!("The forces are within {error:.1e} of the sum over all pairs.");
    ensure!(drift < 2e-3 && (after - before).abs() < 2e-3, "energy is not conserved");
    ensure!(error < 1e-3, "the forces are wrong");

    let (v, vtk) = (liquid.v.to_vec()?, &options.vtk);
    output::write_picture(&options.picture, &x, liquid.width)?;
    output::write_vtk(vtk, &x, &v, liquid.width)
        .with_context(|| format!("could not write {}", vtk.display()))?;
    println!("Wrote {} and {}.", options.picture.display(), vtk.display());
    Ok(())
}

/// A face-centred lattice. Its velocities are spread evenly, and any language can repeat them.
fn crystal(queue: &Queue, side: usize) -> Result<Liquid> {
    let (count, spacing) = (4 * side.pow(3), (4.0 / DENSITY).cbrt());
    let place = |atom: usize, axis: usize| {
        let is_shifted = !atom.is_multiple_of(4) && atom % 4 != axis + 1;
        spacing
            * ((atom / 4 / side.pow(axis as u32) % side) as f32
                + if is_shifted { 0.75 } else { 0.25 })
    };
    let speed = |atom: usize, axis: usize| {
        let mix = |bits: u32| (bits ^ bits >> 16).wrapping_mul(0x45d9f3b);
        let uniform = mix(mix(mix((3 * atom + axis) as u32))) as f32 / u32::MAX as f32;
        (12.0 * TEMPERATURE).sqrt() * (uniform - 0.5)
    };
    let each = |part: &dyn Fn(usize, usize) -> f32| {
        Vec::from_iter((0..count).map(|atom| [part(atom, 0), part(atom, 1), part(atom, 2), 0.0]))
    };
    Ok(Liquid::new(queue, &each(&place), &each(&speed), side as f32 * spacing)?)
}

/// The root mean square difference from forces summed on the host, over that of the forces.
fn force_error(x: &[Vector], forces: &[Vector], width: f64) -> f64 {
    let (mut errors, mut sizes) = (0.0, 0.0);
    for (own, force) in x.iter().zip(forces).step_by(x.len().div_ceil(CHECKED)) {
        let mut exact = [0.0; 3];
        for other in x.iter().filter(|other| *other != own) {
            let d: [f64; 3] = from_fn(|axis| f64::from(own[axis]) - f64::from(other[axis]));
            let d = d.map(|d| d - width * (d / width).round());
            let r = d.iter().map(|d| d * d).sum::<f64>().sqrt();
            if r < CUTOFF.into() {
                exact = from_fn(|axis| {
                    exact[axis] + (48.0 * r.powi(-13) - 24.0 * r.powi(-7)) * d[axis] / r
                });
            }
        }
        for (exact, got) in exact.iter().zip(force) {
            errors += (exact - f64::from(*got)).powi(2);
            sizes += exact * exact;
        }
    }
    (errors / sizes).sqrt()
}

/// Times whole rounds by the host's clock, after one that builds the kernels, and then each kernel.
fn time(queue: &Queue, liquid: &mut Liquid, rounds: usize) -> Result<()> {
    let mut round = || liquid.advance(queue).and_then(|()| liquid.list(queue));
    round()?;
    queue.finish()?;
    let clock = Instant::now();
    (0..rounds).try_for_each(|_| round())?;
    queue.finish()?;
    println!("{:.4} ms a step", 1e3 * clock.elapsed().as_secs_f64() / (rounds * STEPS) as f64);
    println!("energy {:.6}", liquid.measure(queue)?.1);

    // Each moves the list, and reads and writes the positions and the velocities.
    let entries: usize = liquid.count.to_vec()?.into_iter().map(|count| 1 + count as usize).sum();
    let bytes = 4 * entries + 4 * size_of::<Vector>() * liquid.x.len();
    let floor = bytes as f64 / copy_bandwidth(queue, bytes)?;
    let list = median_seconds(queue, || liquid.list(queue))?;
    let step = queue.time(|| liquid.advance(queue))?.1.as_secs_f64() / STEPS as f64;
    for (name, seconds) in [("Advance, each step", step), ("List", list)] {
        println!(
            "{name}: {:.3} ms, {:.0}% of copy bandwidth",
            1e3 * seconds,
            100.0 * floor / seconds
        );
    }
    Ok(())
}

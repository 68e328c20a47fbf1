//! One particle push on separate arrays, and on structs in each layout.

use anyhow::{Result, ensure};
use kernel_runtime::{Array, Error, Queue, kernel};

const PARTICLES: usize = 20_000_000;
const ROUNDS: usize = 15;
const DT: f64 = 0.5;

kernel! {
    struct Particle { x: [f64; 3], v: [f64; 3], mass: f64, charge: f64 }

    kernel Separate(
        x: mut [f64; n, 3], v: mut [f64; n, 3], mass: [f64; n], charge: [f64; n], field: [f64; n, 3], dt: f64
    );
    domain { [i, c]: 0 <= i < n and 0 <= c < 3 };
    v[i, c] += dt * charge[i] / mass[i] * field[i, c];
    x[i, c] += dt * v[i, c];

    kernel Apart(#[layout(fields)] p: mut [Particle; n], field: [f64; n, 3], dt: f64);
    domain { [i, c]: 0 <= i < n and 0 <= c < 3 };
    p[i].v[c] += dt * p[i].charge / p[i].mass * field[i, c];
    p[i].x[c] += dt * p[i].v[c];

    kernel Whole(p: mut [Particle; n], field: [f64; n, 3], dt: f64);
    domain { [i, c]: 0 <= i < n and 0 <= c < 3 };
    p[i].v[c] += dt * p[i].charge / p[i].mass * field[i, c];
    p[i].x[c] += dt * p[i].v[c];
}

/// Prints a table of the three, which take turns.
pub fn measure(queue: &Queue) -> Result<()> {
    let (n, start) = (PARTICLES, Particle { x: [1.0; 3], v: [2.0; 3], mass: 4.0, charge: 1.0 });
    let (mut x, mut v) = (Array::zeros(queue, [n, 3])?, Array::zeros(queue, [n, 3])?);
    let (mut mass, mut charge) = (Array::zeros(queue, [n])?, Array::zeros(queue, [n])?);
    let (mut apart, mut whole) = (Array::zeros(queue, [n])?, Array::zeros(queue, [n])?);
    let mut field = Array::zeros(queue, [n, 3])?;
    x.fill(start.x[0])?;
    v.fill(start.v[0])?;
    mass.fill(start.mass)?;
    charge.fill(start.charge)?;
    apart.fill(start)?;
    whole.fill(start)?;
    field.fill(8.0)?;

    let mut times = [const { Vec::new() }; 3];
    for _ in 0..=ROUNDS {
        let launches: [&mut dyn FnMut() -> Result<(), Error>; 3] = [
            &mut || Separate::launch(queue, &mut x, &mut v, &mass, &charge, &field, DT),
            &mut || Apart::launch(queue, &mut apart, &field, DT),
            &mut || Whole::launch(queue, &mut whole, &field, DT),
        ];
        for (launch, times) in launches.into_iter().zip(&mut times) {
            times.push(1e3 * queue.time(launch)?.1.as_secs_f64());
        }
    }

    // Each push adds 1 to the velocity.
    let pushes = (ROUNDS + 1) as f64;
    let travelled = DT * pushes * (start.v[0] + (pushes + 1.0) / 2.0);
    let end = Particle { x: [start.x[0] + travelled; 3], v: [start.v[0] + pushes; 3], ..start };
    let (mut ends, mut last_x) = ([start; 2], [0.0; 3]);
    apart.read(n - 1, &mut ends[..1])?;
    whole.read(n - 1, &mut ends[1..])?;
    x.read(3 * (n - 1), &mut last_x)?;
    ensure!(ends == [end; 2] && last_x == end.x, "a push is wrong");

    let medians = times.map(|mut times| {
        times[1..].sort_by(f64::total_cmp);
        times[1 + ROUNDS / 2]
    });
    println!("\n| A push of {n} particles | ms | Over separate arrays |\n|---|---|---|");
    let names = ["separate arrays", "`#[layout(fields)]` structs", "whole structs"];
    for (name, time) in names.into_iter().zip(medians) {
        println!("| {name} | {time:.3} | {:.3} |", time / medians[0]);
    }
    Ok(())
}

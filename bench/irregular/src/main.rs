//! Times irregular work on one device, beside PyTorch and a copy. docs/performance.md gives the method.

mod kernels;
mod structs;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use kernel_runtime::{Array, Dyn, Element, Error, Queue, algorithms};
use kernels::{Bin, Columns, Compact, Copy, Cumsum, Newton, Rows, Segments};
use std::collections::HashMap;
use std::process::Command;
use std::time::Instant;

const RUNS: usize = 9;
const LARGE: usize = 100_000_000;
const PARTICLES: usize = 10_000_000;
const CELLS: usize = 1_000_000;

type Line<T> = Array<T, (Dyn,)>;

struct Bench {
    queue: Queue,
    random: Rng,
    /// PyTorch's milliseconds, by workload.
    peers: HashMap<String, f64>,
    copy_bytes_per_ms: f64,
}

fn main() -> Result<()> {
    let queue = Queue::new()?;
    let device = if queue.device().is_gpu() { "cuda" } else { "cpu" };
    let peers = Command::new("python3").args(["-c", include_str!("../peers.py"), device]).output();
    let peers = peers.context("could not run python3")?;
    if !peers.status.success() {
        eprintln!("PyTorch is not timed: {}", String::from_utf8_lossy(&peers.stderr));
    }
    let entry =
        |line: &str| line.split_once('\t').map(|(name, time)| Ok((name.into(), time.parse()?)));
    let peers =
        String::from_utf8(peers.stdout)?.lines().filter_map(entry).collect::<Result<_>>()?;

    println!("{}\n", queue.device());
    println!(
        "| Workload | Ours, ms | Of a copy | Peer, ms | Share | Scratch, bytes |\n|---|---|---|---|---|---|"
    );
    let mut bench = Bench { queue, random: Rng::with_seed(1), peers, copy_bytes_per_ms: 0.0 };
    bench.prefixes()?;
    bench.axes()?;
    bench.segments()?;
    bench.sorting()?;
    bench.binning()?;
    bench.compaction()?;
    bench.newton()?;
    structs::measure(&bench.queue)
}

/// Whether these are the running sums of the terms, which are whole numbers.
fn are_sums(sums: impl Iterator<Item = f64>, terms: impl Iterator<Item = f64>) -> bool {
    let mut total = 0.0;
    sums.zip(terms).all(|(sum, term)| {
        total += term;
        sum == total
    })
}

impl Bench {
    fn line<T: Element>(
        &mut self,
        count: usize,
        draw: fn(&mut Rng) -> T,
    ) -> Result<(Vec<T>, Line<T>)> {
        let host = Vec::from_iter((0..count).map(|_| draw(&mut self.random)));
        let array = Array::from_slice(&self.queue, [count], &host)?;
        Ok((host, array))
    }

    /// Terms whose sums are exact in any order.
    fn terms(&mut self, count: usize) -> Result<(Vec<f32>, Line<f32>)> {
        self.line(count, |random| random.i8(-4..=4).into())
    }

    /// The median of the milliseconds that `run` gives, after one run to warm up.
    fn median(mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
        run()?;
        let mut times = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Ok(times[RUNS / 2])
    }

    fn once(&self, launch: impl FnOnce() -> Result<(), Error>) -> Result<f64> {
        self.queue.finish()?;
        let start = Instant::now();
        launch()?;
        self.queue.finish()?;
        Ok(1e3 * start.elapsed().as_secs_f64())
    }

    fn time(&self, mut launch: impl FnMut() -> Result<(), Error>) -> Result<f64> {
        Self::median(|| self.once(&mut launch))
    }

    fn row(&self, name: &str, time: f64, bytes: usize, scratch: Option<usize>) {
        let share = bytes as f64 / time / self.copy_bytes_per_ms;
        let peer = self
            .peers
            .get(name)
            .map_or(" |".into(), |peer| format!("{peer:.3} | {:.2}", peer / time));
        let scratch = scratch.map_or(String::new(), |bytes| bytes.to_string());
        println!("| {name} | {time:.3} | {share:.2} | {peer} | {scratch} |");
    }

    fn prefixes(&mut self) -> Result<()> {
        for (count, power) in [(LARGE, 8), (LARGE / 10, 7)] {
            let ((terms, a), queue) = (self.terms(count)?, &self.queue);
            let mut s = Array::zeros(queue, [count])?;
            if count == LARGE {
                let time = self.time(|| Copy::launch_into(queue, &a, &mut s))?;
                self.copy_bytes_per_ms = (8 * count) as f64 / time;
                self.row("copy f32 1e8", time, 8 * count, None);
            }
            let terms = || terms.iter().map(|term| f64::from(*term));
            let time = self.time(|| Cumsum::<f32>::launch_into(queue, &a, &mut s))?;
            ensure!(are_sums(s.to_vec()?.into_iter().map(f64::from), terms()), "cumsum is wrong");
            self.row(
                &format!("cumsum f32 1e{power}"),
                time,
                8 * count,
                Some(Cumsum::<f32>::scratch_bytes(queue, &a)?),
            );

            let (a, mut s) = (
                Array::from_slice(queue, [count], &Vec::from_iter(terms()))?,
                Array::zeros(queue, [count])?,
            );
            let time = self.time(|| Cumsum::<f64>::launch_into(queue, &a, &mut s))?;
            ensure!(are_sums(s.to_vec()?.into_iter(), terms()), "cumsum is wrong");
            self.row(
                &format!("cumsum f64 1e{power}"),
                time,
                16 * count,
                Some(Cumsum::<f64>::scratch_bytes(queue, &a)?),
            );
        }
        Ok(())
    }

    fn axes(&mut self) -> Result<()> {
        let (terms, _) = self.terms(LARGE)?;
        for [rows, columns] in [[10_000, 10_000], [1_000_000, 100], [100, 1_000_000]] {
            let queue = &self.queue;
            let (a, mut s) = (
                Array::from_slice(queue, [rows, columns], &terms)?,
                Array::zeros(queue, [rows, columns])?,
            );
            let last = |all: &[f32], first: usize, step: usize| {
                Vec::from_iter(all[first..].iter().step_by(step).map(|x| f64::from(*x)))
            };
            let check = |s: Vec<f32>, first, step| {
                are_sums(last(&s, first, step).into_iter(), last(&terms, first, step).into_iter())
            };
            let time = self.time(|| Rows::launch_into(queue, &a, &mut s))?;
            ensure!(check(s.to_vec()?, LARGE - columns, 1), "a row's cumsum is wrong");
            self.row(&format!("rows of {rows} x {columns}"), time, 8 * LARGE, None);
            let time = self.time(|| Columns::launch_into(queue, &a, &mut s))?;
            ensure!(check(s.to_vec()?, columns - 1, columns), "a column's cumsum is wrong");
            self.row(&format!("columns of {rows} x {columns}"), time, 8 * LARGE, None);
        }
        Ok(())
    }

    fn segments(&mut self) -> Result<()> {
        for (count, power) in [(LARGE, 8), (LARGE / 10, 7)] {
            let ((terms, a), (firsts, first)) =
                (self.terms(count)?, self.line(count, |random| random.u32(..1000) == 0)?);
            let (queue, mut s) = (&self.queue, Array::zeros(&self.queue, [count])?);
            let time = self.time(|| Segments::launch_into(queue, &a, &first, &mut s))?;
            let sums = terms.iter().zip(firsts).scan(0.0, |total, (term, is_first)| {
                *total = if is_first { *term } else { *total + term };
                Some(*total)
            });
            ensure!(sums.eq(s.to_vec()?), "the segmented scan is wrong");
            self.row(
                &format!("segmented f32 1e{power}"),
                time,
                9 * count,
                Some(Segments::scratch_bytes(queue, &a, &first)?),
            );
        }
        Ok(())
    }

    fn sorting(&mut self) -> Result<()> {
        let (numbers, unsorted) = self.line(LARGE, |random| random.i32(..))?;
        let positions: Line<u32> =
            Array::from_slice(&self.queue, [LARGE], &Vec::from_iter(0..LARGE as u32))?;
        let (mut keys, mut values) = (unsorted.try_clone()?, positions.try_clone()?);
        let time = Self::median(|| {
            keys.copy_from(&unsorted)?;
            values.copy_from(&positions)?;
            self.once(|| algorithms::sort_pairs(&self.queue, &mut keys, &mut values))
        })?;
        let mut pairs = Vec::from_iter(numbers.into_iter().zip(0u32..));
        let start = Instant::now();
        pairs.sort_by_key(|pair| pair.0);
        let standard = 1e3 * start.elapsed().as_secs_f64();
        ensure!(keys.to_vec()?.into_iter().zip(values.to_vec()?).eq(pairs), "the sort is wrong");
        self.row("sort 1e8 pairs", time, 16 * LARGE, None);
        if !self.queue.device().is_gpu() {
            self.peers.insert("the same, beside sort_by_key".into(), standard);
            self.row("the same, beside sort_by_key", time, 16 * LARGE, None);
        }
        Ok(())
    }

    fn binning(&mut self) -> Result<()> {
        let ((cells, cell), queue) =
            (self.line(PARTICLES, |random| random.i32(0..CELLS as i32))?, &self.queue);
        let (mut start, mut order) = Bin::launch(queue, &cell, CELLS)?;
        let time = self.time(|| Bin::launch_into(queue, &cell, CELLS, &mut start, &mut order))?;
        let (start, mut order) = (start.to_vec()?, order.to_vec()?);
        let is_in_its_cell = |(at, particle): (i32, &i32)| {
            let own = cells[*particle as usize] as usize;
            (start[own]..start[own + 1]).contains(&at)
        };
        ensure!((0..).zip(&order).all(is_in_its_cell), "a particle is in the wrong cell");
        order.sort_unstable();
        ensure!(order.into_iter().eq(0..PARTICLES as i32), "a particle is lost");
        self.row("bin 1e7 into 1e6 cells", time, 8 * PARTICLES + 4 * CELLS, None);
        Ok(())
    }

    fn compaction(&mut self) -> Result<()> {
        let ((mut terms, a), queue) = (self.terms(LARGE)?, &self.queue);
        let (mut kept, mut count) = (Array::zeros(queue, [LARGE])?, Array::zeros(queue, [])?);
        let time = self.time(|| Compact::launch_into(queue, &a, &mut kept, &mut count))?;
        terms.retain(|term| *term > 0.0);
        ensure!(kept.to_vec()?[..count.to_scalar()? as usize] == terms, "the compaction is wrong");
        self.row("compact 1e8", time, 4 * (LARGE + terms.len()), None);
        Ok(())
    }

    fn newton(&mut self) -> Result<()> {
        let ((cubes, a), queue) =
            (self.line(PARTICLES, |random| 1.0 + 7.0 * random.f64())?, &self.queue);
        let mut x = Array::zeros(queue, [PARTICLES])?;
        for cap in [20, 1_000_000] {
            let time = self.time(|| Newton::launch_into(queue, &a, cap, &mut x))?;
            let is_root = |(x, cube): (f64, &f64)| (x - cube.cbrt()).abs() < 1e-12;
            ensure!(x.to_vec()?.into_iter().zip(&cubes).all(is_root), "a cube root is wrong");
            self.row(&format!("Newton 1e7, cap {cap}"), time, 16 * PARTICLES, None);
        }
        Ok(())
    }
}

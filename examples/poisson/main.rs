//! A matrix-free spectral-element solver for -Δu = f on a cube of deformed hexahedra, with
//! Dirichlet conditions. `docs/examples.md` describes it.
//!
//!     cargo run --release --example poisson -- --vtk poisson.vtk
//!     cargo run --release --example poisson -- --side 46 --time 100

mod iteration;
mod numbering;
mod problem;
mod ranks;
mod solver;
mod vtk;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use iteration::Stiffness;
use kernel_runtime::{Instance, Queue};
use ranks::Ranks;
use sem::{Mesh, copy_bandwidth};
use solver::{Solver, Step};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// How far the residual must fall.
const TOLERANCE: f64 = 1e-13;
/// Below this, an error is the iteration's and not the mesh's.
const ERROR_FLOOR: f64 = 1e-10;

/// Solves a Poisson problem at rising order, and checks that the error falls spectrally.
#[derive(argh::FromArgs)]
struct Options {
    /// elements along each side of the cube (default: 4)
    #[argh(option, default = "4")]
    side: usize,
    /// only this many nodes along each axis of an element: 4, 6, 8 or 10
    #[argh(option)]
    nodes: Option<usize>,
    /// write the last solution to this file; with several ranks, each writes NAME.RANK.vtk
    #[argh(option)]
    vtk: Option<PathBuf>,
    /// instead of solving, time this many iterations, with 8 nodes unless --nodes is given
    #[argh(option)]
    time: Option<NonZeroUsize>,
}

struct Session<'a> {
    options: &'a Options,
    ranks: &'a Ranks,
    queue: Queue,
}

/// Prints on the first rank only.
macro_rules! say {
    ($session:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        if $session.ranks.own() == 0 {
            println!("{line}");
        }
    }};
}

/// Calls a method's instance for a number of nodes that is known only at run time.
macro_rules! with_nodes {
    ($nodes:expr, $session:ident.$method:ident($($argument:expr),*)) => {
        match $nodes {
            4 => $session.$method::<4>($($argument),*),
            6 => $session.$method::<6>($($argument),*),
            8 => $session.$method::<8>($($argument),*),
            10 => $session.$method::<10>($($argument),*),
            other => bail!("--nodes is {other}, and must be 4, 6, 8 or 10"),
        }
    };
}

fn main() -> Result<()> {
    let options: Options = argh::from_env();
    let ranks = Ranks::start()?;
    let result = run(&options, &ranks);
    if let (Err(error), 2..) = (&result, ranks.count()) {
        eprintln!("Error on rank {}: {error:?}", ranks.own());
        ranks.abort();
    }
    result
}

fn run(options: &Options, ranks: &Ranks) -> Result<()> {
    let (side, least) = (options.side, ranks.count().max(2));
    ensure!(
        (least..=1000).contains(&side),
        "--side is {side}, and must be from {least} to 1000: each rank needs a layer of elements"
    );
    ensure!(options.time.is_none() || options.vtk.is_none(), "--time leaves no solution for --vtk");
    let session = Session { options, ranks, queue: ranks.queue()? };
    say!(session, "{} × {}, {side}³ elements", ranks.count(), session.queue.device());
    if let Some(iterations) = options.time {
        return with_nodes!(options.nodes.unwrap_or(8), session.time(iterations.get()));
    }

    say!(session, "nodes    unknowns  iterations      L² error  dof/s");
    let orders = options.nodes.map_or(vec![4, 6, 8, 10], |nodes| vec![nodes]);
    for &nodes in &orders {
        let vtk = options.vtk.as_deref().filter(|_| orders.last() == Some(&nodes));
        let error = with_nodes!(nodes, session.solve(vtk))?;
        // Spectral convergence: each node more divides the error by a factor that grows with the side.
        let bound = (0.5 / side as f64).powi(nodes as i32).max(ERROR_FLOOR);
        ensure!(error < bound, "the error with {nodes} nodes should be below {bound:.1e}");
    }
    Ok(())
}

impl Session<'_> {
    fn solver<const N: usize>(&self) -> Result<Solver<'_, N>>
    where
        Stiffness<N>: Instance,
    {
        Solver::new(&self.queue, self.ranks, &self.ranks.part(Mesh::new(self.options.side, N)))
    }

    /// Gives the solution's error.
    fn solve<const N: usize>(&self, vtk: Option<&Path>) -> Result<f64>
    where
        Stiffness<N>: Instance,
    {
        let mut solver = self.solver::<N>()?;
        let progress = match self.ranks.own() {
            0 => ProgressBar::new(100),
            _ => ProgressBar::hidden(),
        };
        progress
            .set_style(ProgressStyle::with_template("{bar:40} {pos}% of the digits, {eta} left")?);

        let first = solver.residual()?;
        // The first iteration builds its kernels and sizes their scratch memory.
        let (mut residual, mut iterations) = (solver.iterate()?, 1);
        let (start, allocations) = (Instant::now(), self.queue.allocations());
        let limit = 100 * N * self.options.side;
        while residual > TOLERANCE * first && iterations < limit {
            residual = solver.iterate()?;
            iterations += 1;
            progress.set_position((100.0 * (residual / first).log(TOLERANCE)) as u64);
        }
        let seconds = start.elapsed().as_secs_f64();
        progress.finish_and_clear();
        ensure!(
            residual <= TOLERANCE * first,
            "the residual is {residual:e} after {iterations} iterations"
        );
        ensure!(self.queue.allocations() == allocations, "the loop allocated device memory");

        let ((u, error), unknowns) = (solver.solution()?, solver.unknowns());
        let rate = unknowns * (iterations - 1) as f64 / seconds;
        say!(self, "{N:5} {unknowns:11} {iterations:11} {error:13.4e}  {rate:.2e}");
        if let Some(path) = vtk {
            let path = match self.ranks.count() {
                1 => path.to_owned(),
                _ => path.with_extension(format!("{}.vtk", self.ranks.own())),
            };
            vtk::write(&path, N, &solver.coordinates.to_vec()?, &u.to_vec()?)
                .with_context(|| format!("could not write {}", path.display()))?;
        }
        Ok(error)
    }

    /// Times whole iterations by the clock on the wall, then as many again step by step on the device.
    fn time<const N: usize>(&self, iterations: usize) -> Result<()>
    where
        Stiffness<N>: Instance,
    {
        let mut solver = self.solver::<N>()?;
        let bytes = Step::ALL.map(|step| solver.bytes(step));
        let all_bytes = bytes.iter().sum();
        let copy = copy_bandwidth(&self.queue, all_bytes)?;
        let first = solver.residual()?;
        solver.iterate()?;

        let start = Instant::now();
        for _ in 0..iterations {
            solver.iterate()?;
        }
        let whole = start.elapsed().as_secs_f64() / iterations as f64;
        let mut parts = Step::ALL.map(|_| 0.0);
        for _ in 0..iterations {
            for (step, seconds) in Step::ALL.into_iter().zip(&mut parts) {
                *seconds +=
                    self.queue.time(|| solver.run(step))?.1.as_secs_f64() / iterations as f64;
            }
        }
        let fall = solver.residual()? / first;
        ensure!(fall < 1.0, "the residual did not fall, but changed by a factor of {fall:e}");

        let unknowns = solver.unknowns();
        say!(
            self,
            "{unknowns} unknowns, {:.3e} dof/s; the residual fell to {fall:.1e}",
            unknowns / whole
        );
        say!(self, "step               ms        MB  share of a copy's {:.1} GB/s", copy / 1e9);
        let names = Step::ALL.map(|step| format!("{step:?}"));
        let steps = names.iter().map(String::as_str).zip(parts).zip(bytes);
        for ((name, seconds), bytes) in steps.chain([(("iteration", whole), all_bytes)]) {
            let (ms, mb, share) =
                (seconds * 1e3, bytes as f64 / 1e6, bytes as f64 / seconds / copy);
            say!(self, "{name:10} {ms:10.3} {mb:9.1}  {:3.0}%", 100.0 * share);
        }
        Ok(())
    }
}

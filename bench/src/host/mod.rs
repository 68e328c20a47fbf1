//! How well kernels fit a host program: its memory, its constants, its device, and its C.

mod borrowed;
mod library;
mod specialised;
mod tuning;

use crate::compile;
use crate::device::{self, Api, Backend, Batch};
use crate::problem::Problem;
use crate::workloads::{self, Workload};
use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand};
use kernel_runtime::__private::Kernel;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Contenders take turns for this long, within the counts below.
const RACE: Duration = Duration::from_millis(700);
const ROUNDS: std::ops::RangeInclusive<usize> = 3..=15;
/// Lets a GPU cool, and the threads of the last contender stop spinning.
const REST: Duration = Duration::from_millis(15);

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    part: Part,
    /// [default: those that reach a GPU, else those that reach the CPU]
    #[arg(long, global = true, value_delimiter = ',')]
    backends: Vec<Api>,
    /// The share of a GPU's work to do [default: each workload's own size for the device]
    #[arg(long, global = true, value_parser = crate::options::positive)]
    scale: Option<f64>,
}

#[derive(Subcommand)]
enum Part {
    /// An axpy on borrowed slices, beside one on arrays and a rayon loop
    Borrowed,
    /// A specialised Laplacian beside the constant one, and the time to its first launch
    Specialised {
        #[arg(long, value_delimiter = ',', default_values_t = 3..17)]
        orders: Vec<usize>,
    },
    /// What tuning gains
    Tuning {
        #[arg(long, value_delimiter = ',', default_value = "everyday")]
        workloads: Vec<String>,
        /// For each workload
        #[arg(long, default_value = "30", value_parser = crate::options::positive)]
        seconds: f64,
        /// A file for every script that was timed
        #[arg(long)]
        log: Option<PathBuf>,
    },
    /// The C library beside the host queue
    Library {
        #[arg(long, value_delimiter = ',', default_value = "everyday")]
        workloads: Vec<String>,
    },
    /// Prints the seconds that a new process takes to its first specialised launch
    #[command(hide = true)]
    FirstLaunch { order: usize },
}

pub fn measure(Options { part, backends, scale }: Options) -> Result<()> {
    if let Part::FirstLaunch { order } = part {
        return specialised::first_launch(&Backend::open(&backends)?[0], order);
    }
    let cache = tempfile::tempdir()?;
    // SAFETY: there is no other thread yet. Earlier builds and tunings must not count.
    unsafe { std::env::set_var("KERNEL_CACHE_DIR", cache.path()) };
    match part {
        Part::Borrowed => borrowed::measure(&Backend::open(&backends)?, scale),
        Part::Specialised { orders } => {
            specialised::measure(&Backend::open(&backends)?, &orders, scale)
        }
        Part::Tuning { workloads, seconds, log } => {
            let time = Duration::try_from_secs_f64(seconds)?;
            tuning::measure(&Backend::open(&backends)?, &workloads, scale, time, log.as_deref())
        }
        Part::Library { workloads } => library::measure(&workloads, scale),
        Part::FirstLaunch { .. } => unreachable!("it has returned"),
    }
}

/// What the macro makes of a text, with the origin that it keeps for the feature `jit`.
fn as_expanded(workload: &Workload) -> Result<Kernel> {
    let text = compile::one_instance(workload, &workload.mathematics)?;
    let (origin, _) =
        kernel_compiler::jit::read(&text).map_err(|failure| anyhow!(failure.message))?;
    let spec = compile::kernel(workload, &workload.mathematics)?.spec().to_bytes();
    Ok(Kernel::new(spec.leak(), origin.to_bytes().leak()))
}

fn select(names: &[String], gpu: bool) -> Result<Vec<Workload>> {
    Ok(workloads::select(names)?.into_iter().filter(|each| gpu || each.is_for_cpus).collect())
}

fn problem(workload: &Workload, kernel: &Kernel, gpu: bool, scale: Option<f64>) -> Result<Problem> {
    let size = workload.extent.map(|extent| extent.on(gpu, scale));
    let given = if gpu { "" } else { &workload.cpu_sizes };
    Problem::new(workload, &kernel.spec().program, size, given).context(workload.name.clone())
}

/// The median seconds of each. They take turns, so that a drift in the machine's speed hits all.
fn race<const N: usize>(batches: [&Batch; N]) -> Result<[f64; N]> {
    batches.iter().try_for_each(|batch| batch(1).map(drop))?;
    let (start, mut times) = (Instant::now(), [const { Vec::new() }; N]);
    for round in 0..*ROUNDS.end() {
        if round >= *ROUNDS.start() && start.elapsed() > RACE {
            break;
        }
        for (batch, times) in batches.iter().zip(&mut times) {
            std::thread::sleep(REST);
            times.push(device::seconds(batch)?);
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }))
}

/// A batch that is timed by the host's clock.
fn by_the_clock<'a>(work: impl Fn() -> Result<()> + 'a) -> Batch<'a> {
    Box::new(move |count| {
        let start = Instant::now();
        (0..count).try_for_each(|_| work())?;
        Ok(start.elapsed().as_secs_f64())
    })
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.3}", seconds * 1e3)
}

/// The geometric mean of some speeds, and the least.
fn summary(speeds: &[f64]) -> String {
    let mean = (speeds.iter().map(|speed| speed.ln()).sum::<f64>() / speeds.len() as f64).exp();
    let least = speeds.iter().copied().fold(f64::INFINITY, f64::min);
    format!("Of {}, the geometric mean is {mean:.3} and the least {least:.3}.", speeds.len())
}

//! The command line.

use crate::device::Api;
use crate::results::Family;
use clap::{Args, Parser};
use std::num::NonZeroUsize;
use std::path::PathBuf;

const OUT: &str = "target/bench";

/// Times kernels on one device, as a share of the speed that its bandwidth and flop rate allow.
#[derive(Parser)]
pub enum Command {
    /// Times our operators beside their peers
    Run {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        common: Common,
        /// Who takes part [default: all]
        #[arg(long, value_delimiter = ',')]
        contenders: Vec<Family>,
        /// Also times our kernels at a size that fills no tile
        #[arg(long)]
        ragged: bool,
    },
    /// Ranks the schedules in a directory
    Search {
        /// Holds WORKLOAD.LABEL.transforms, with only the blocks, or WORKLOAD.LABEL.kernel, with all
        /// that would stand between the macro's braces
        directory: PathBuf,
        #[command(flatten)]
        common: Common,
    },
    /// Times the macro in a debug build, beside Loopy's generation. Run it in the checkout
    Expansion {
        #[command(flatten)]
        selection: Selection,
        /// Compilations of each kernel, of which the quickest counts
        #[arg(long, default_value = "3")]
        repeats: NonZeroUsize,
    },
    /// Times a warm launch, beside the bare driver calls
    Launch {
        /// [default: those that reach a GPU, else those that reach the CPU]
        #[arg(long, value_delimiter = ',')]
        backends: Vec<Api>,
    },
    /// Makes the tables and the chart again from a run's results.json
    Report {
        results: PathBuf,
        #[arg(long, default_value = OUT)]
        out: PathBuf,
    },
}

#[derive(Args)]
pub struct Selection {
    /// Names of workloads or of the suites `main`, `family`, `streams` and `unseen`, or `all`
    #[arg(long, value_delimiter = ',', default_value = "main")]
    pub workloads: Vec<String>,
    /// The directory of the peers' JSON files
    #[arg(long, default_value = "target/peers")]
    pub peers: PathBuf,
}

#[derive(Args)]
pub struct Common {
    /// [default: those that reach a GPU, else those that reach the CPU]
    #[arg(long, value_delimiter = ',')]
    pub backends: Vec<Api>,
    /// The share of each workload's full amount of work [default: 1 on a GPU, 0.1 on a CPU]
    #[arg(long, value_parser = positive)]
    pub scale: Option<f64>,
    /// The floor's flop rate in TFLOP/s [default: cuBLAS's, where it runs]
    #[arg(long, value_parser = positive)]
    pub tflops: Option<f64>,
    /// The interpreter that has JAX and CuPy
    #[arg(long, default_value = "python3")]
    pub python: PathBuf,
    /// Where results.md, results.json and chart.svg go
    #[arg(long, default_value = OUT)]
    pub out: PathBuf,
}

fn positive(text: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0);
    value.ok_or_else(|| "expected a positive number".into())
}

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
        /// Who takes part [default: all, or only ours with --stored]
        #[arg(long, value_delimiter = ',')]
        contenders: Vec<Family>,
        /// Also times our kernels at a size that fills no tile
        #[arg(long)]
        ragged: bool,
    },
    /// Checks our operators against plain Rust, and times nothing
    Check {
        #[command(flatten)]
        selection: Selection,
        /// [default: those that reach a GPU, else those that reach the CPU]
        #[arg(long, value_delimiter = ',')]
        backends: Vec<Api>,
    },
    /// Times your own kernels, checked against the reference evaluator at small sizes
    Time {
        /// Each holds what would stand between the macro's braces, and may have the comments
        /// `// sizes: n = 4096, m = 2 * n`, `// cpu sizes: n = 512`, `// fill: ix = h % n` and `// flops: 2 * n * m`
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Goes ahead of the files' own sizes, as in `n=1024,m=3`
        #[arg(long, default_value = "")]
        sizes: String,
        #[command(flatten)]
        common: Common,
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
    /// Times borrowed memory, specialised kernels, tuning or the C library
    Host(crate::host::Options),
    /// Makes the tables and the chart again from results.json. Of several runs it takes medians
    Report {
        #[arg(required = true)]
        results: Vec<PathBuf>,
        #[arg(long, default_value = OUT)]
        out: PathBuf,
    },
    /// Gives the speed of our kernels in one results.json over that in an older one
    Compare { old: PathBuf, new: PathBuf },
}

#[derive(Args)]
pub struct Selection {
    /// Names of workloads or of the suites `everyday`, `main`, `family`, `streams`, `unseen`, `fields` and `composed`, or `all`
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
    /// The share of a GPU's work to do [default: each workload's own size for the device]
    #[arg(long, value_parser = positive)]
    pub scale: Option<f64>,
    /// The floor's flop rate in TFLOP/s [default: that of PyTorch's matrix product on a GPU, and NumPy's on a CPU]
    #[arg(long, value_parser = positive)]
    pub tflops: Option<f64>,
    /// An earlier results.json for this device, which gives the peers' times and the flop rates
    #[arg(long)]
    pub stored: Option<PathBuf>,
    /// Your own build of libceed.so
    #[arg(long)]
    pub libceed: Option<PathBuf>,
    /// The interpreter that has NumPy, SciPy, PyTorch, JAX and Halide
    #[arg(long, default_value = "python3")]
    pub python: PathBuf,
    /// Where results.md, results.json and the charts go
    #[arg(long, default_value = OUT)]
    pub out: PathBuf,
}

pub fn positive(text: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0);
    value.ok_or_else(|| "expected a positive number".into())
}

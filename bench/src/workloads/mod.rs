//! What is timed: each operator's text, sizes, inputs, reference and peers.
//!
//! Shapes come from the kernel's signature. They follow one number, `k`: a size that `sizes` does
//! not define is `k` itself.

pub mod composed;
mod everyday;
pub mod file;
mod fitted;

pub use fitted::copy;

use crate::reference::Formula;
use crate::results::Family;
use anyhow::{Result, ensure};
use kernel_examples::Text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Suite {
    /// Operators from many fields, beside the libraries that their users would reach for.
    Everyday,
    /// The operators that have schedules written by hand, and OpenCL peers.
    Main,
    /// More operators, for the automatic scheduler.
    Family,
    /// Vector operations that should run at the speed of a copy.
    Streams,
    /// Operators that were written after the automatic scheduler, which was not fitted to them.
    Unseen,
    /// Operators from other fields, by authors who did not know the scheduler.
    Fields,
    /// Calls and derivatives, with the plain kernels that they are measured by.
    Composed,
    /// The user's own `.kernel` files.
    Files,
}

impl Suite {
    pub fn name(self) -> &'static str {
        ["everyday", "main", "family", "streams", "unseen", "fields", "composed", "files"]
            [self as usize]
    }

    pub fn has_opencl_peers(self) -> bool {
        matches!(self, Suite::Main | Suite::Streams)
    }

    /// Whether real inputs lie in [-1, 1), and not in [0, 1).
    pub fn is_signed(self) -> bool {
        !matches!(self, Suite::Everyday | Suite::Fields | Suite::Composed | Suite::Files)
    }
}

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    pub suite: Suite,
    pub mathematics: String,
    /// Empty if it has no schedule written by hand.
    pub transforms: &'static str,
    /// The choice for each of a generic kernel's parameters.
    pub instance: Vec<String>,
    /// `None` for a file, which gives all its sizes itself.
    pub extent: Option<Extent>,
    pub is_for_cpus: bool,
    /// `name = formula, …`
    pub sizes: String,
    /// Those that go ahead of them on a CPU.
    pub cpu_sizes: String,
    /// The sizes of the small problems.
    pub samples: Vec<String>,
    /// Inputs by name, with their formulas in the position `i`, its hash `h` and the sizes.
    pub fills: Vec<(String, String)>,
    /// A formula in the sizes, for the fewest that any known method needs.
    pub flops: String,
    pub reference: Option<Formula>,
    /// The libraries that take part, wherever they serve the device.
    pub libraries: Vec<Family>,
    /// The name of the function that they run, in peers/libraries.
    pub formula: String,
}

/// The values of `k`.
#[derive(Clone, Copy)]
pub struct Extent {
    gpu: usize,
    cpu: usize,
    /// The work grows as this power of `k`.
    power: i32,
    /// Every OpenCL peer's tile divides this, and it divides every scaled size.
    step: usize,
}

impl Extent {
    /// `scale` is a share of the work that a GPU gets.
    pub fn on(self, gpu: bool, scale: Option<f64>) -> usize {
        scale.map_or(if gpu { self.gpu } else { self.cpu }, |scale| self.scaled(scale))
    }

    fn scaled(self, scale: f64) -> usize {
        let size = self.gpu as f64 * scale.powf(1.0 / f64::from(self.power));
        (size as usize / self.step).max(1) * self.step
    }
}

impl Workload {
    fn new(name: &str, suite: Suite, text: Text, extent: Option<Extent>) -> Workload {
        Workload {
            name: name.into(),
            suite,
            mathematics: text.mathematics.into(),
            transforms: text.transforms,
            instance: Vec::new(),
            extent,
            is_for_cpus: true,
            sizes: String::new(),
            cpu_sizes: String::new(),
            samples: Vec::new(),
            fills: Vec::new(),
            flops: "0".into(),
            reference: None,
            libraries: Vec::new(),
            formula: name.into(),
        }
    }

    fn of(self, instance: &[&str]) -> Workload {
        Workload { instance: instance.iter().map(|choice| choice.to_string()).collect(), ..self }
    }

    fn sizes(self, sizes: &str) -> Workload {
        Workload { sizes: sizes.into(), ..self }
    }

    fn flops(self, flops: &str) -> Workload {
        Workload { flops: flops.into(), ..self }
    }

    fn fill(mut self, input: &str, formula: &str) -> Workload {
        self.fills.push((input.into(), formula.into()));
        self
    }

    /// `samples` are the sizes of a problem of whole tiles, and of a ragged one.
    fn checked(self, reference: Formula, samples: [&str; 2]) -> Workload {
        Workload { reference: Some(reference), samples: samples.map(Into::into).into(), ..self }
    }

    fn beside(mut self, libraries: &[Family]) -> Workload {
        self.libraries.extend(libraries);
        self
    }

    fn formula(self, formula: &str) -> Workload {
        Workload { formula: formula.into(), ..self }
    }

    /// libCEED uses one core of a CPU, so then we do too.
    pub fn is_for_one_core(&self) -> bool {
        self.libraries.contains(&Family::Libceed)
    }
}

pub fn ragged(size: usize) -> usize {
    size + 3
}

/// The workloads that have, or whose suite has, one of these names.
pub fn select(names: &[String]) -> Result<Vec<Workload>> {
    let answers =
        |work: &Workload, name: &str| ["all", work.suite.name(), &work.name].contains(&name);
    let mut workloads = all();
    for name in names {
        ensure!(
            workloads.iter().any(|work| answers(work, name)),
            "`{name}` is no workload or suite; the workloads are {}",
            workloads.iter().map(|work| &*work.name).collect::<Vec<_>>().join(", ")
        );
    }
    workloads.retain(|work| names.iter().any(|name| answers(work, name)));
    Ok(workloads)
}

pub fn all() -> Vec<Workload> {
    let field = |(name, text): &(&str, &str)| {
        let workload =
            file::parse(name, Suite::Fields, text, "").expect("its comments are in order");
        workload.beside(everyday::ARRAY_LIBRARIES)
    };
    let fields = kernel_examples::fields::ALL.iter().map(field);
    let mut all = Vec::from_iter(everyday::all().into_iter().chain(fitted::all()).chain(fields));
    all.extend(composed::all(&all));
    all
}

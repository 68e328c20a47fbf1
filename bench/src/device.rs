//! The queues of one device, arrays on them, and the stopwatch.

use crate::problem::{Operand, Problem, Sample};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kernel_ir::{LayoutStep, Type};
use kernel_runtime::__private::RawArray;
use kernel_runtime::Queue;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// Large inputs repeat after this many values, a prime, so that filling them is quick.
const PERIOD: usize = 250_007;

const SAMPLES: usize = 5;
const SAMPLE_SECONDS: f64 = 0.005;
const MOST_LAUNCHES: f64 = 16.0;
/// A kernel slower than this is timed once.
const SLOW_SECONDS: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Opencl,
    Cuda,
    Host,
}

impl Api {
    pub const ALL: [Api; 3] = [Api::Opencl, Api::Cuda, Api::Host];

    pub fn name(self) -> &'static str {
        ["OpenCL", "CUDA", "host"][self as usize]
    }

    fn open(self) -> Result<Backend> {
        let queue = match self {
            Api::Opencl => Queue::opencl(),
            #[cfg(feature = "cuda")]
            Api::Cuda => Queue::cuda(),
            #[cfg(not(feature = "cuda"))]
            Api::Cuda => anyhow::bail!("build with `--features cuda` to use CUDA"),
            Api::Host => Queue::host(),
        };
        Ok(Backend {
            api: self,
            queue: queue.with_context(|| format!("no {} queue", self.name()))?,
        })
    }
}

pub struct Backend {
    pub api: Api,
    pub queue: Queue,
}

impl Backend {
    pub fn is_gpu(&self) -> bool {
        self.queue.device().is_gpu()
    }

    /// At least one, and all on the same kind of device.
    pub fn open(asked: &[Api]) -> Result<Vec<Backend>> {
        let mut backends: Vec<_> = asked.iter().map(|api| api.open()).collect::<Result<_>>()?;
        if asked.is_empty() {
            backends = Api::ALL.into_iter().flat_map(Api::open).collect();
            let gpu = backends.iter().any(Backend::is_gpu);
            backends.retain(|backend| backend.is_gpu() == gpu);
        }
        let gpu = backends.first().context("no device was found")?.is_gpu();
        ensure!(
            backends.iter().all(|backend| backend.is_gpu() == gpu),
            "a run times one device, but these back ends reach both a GPU and a CPU"
        );
        Ok(backends)
    }
}

/// A problem's arrays on a queue. Each is made when first asked for in a layout.
pub struct Arrays<'a> {
    queue: &'a Queue,
    pub problem: &'a Problem,
    /// Without these, the inputs are random.
    inputs: Option<&'a [Vec<f64>]>,
    made: Vec<(&'static str, Vec<LayoutStep>, Rc<RawArray>)>,
}

impl<'a> Arrays<'a> {
    pub fn random(queue: &'a Queue, problem: &'a Problem) -> Arrays<'a> {
        Arrays { queue, problem, inputs: None, made: Vec::new() }
    }

    pub fn of_sample(queue: &'a Queue, sample: &'a Sample) -> Arrays<'a> {
        Arrays { inputs: Some(&sample.inputs), ..Arrays::random(queue, &sample.problem) }
    }

    pub fn get(&mut self, name: &str, layout: &[LayoutStep]) -> Result<Rc<RawArray>> {
        if let Some((.., array)) = self.made.iter().find(|made| made.0 == name && made.1 == layout)
        {
            return Ok(array.clone());
        }
        let found = self.problem.operands().enumerate().find(|(_, operand)| operand.name == name);
        let (position, operand) = found.with_context(|| format!("the workload has no `{name}`"))?;
        let array = RawArray::zeros(self.queue, Type::Scalar(operand.ty), &operand.shape, layout)?;
        self.fill(&array, position, operand)?;
        let array = Rc::new(array);
        self.made.push((operand.name, layout.to_vec(), array.clone()));
        Ok(array)
    }

    fn fill(&self, array: &RawArray, position: usize, operand: &Operand) -> Result<()> {
        let random = |len| operand.encode(&operand.random(position, len));
        Ok(match self.inputs {
            // An entry that the kernel leaves unwritten fails the check.
            _ if position >= self.problem.inputs.len() => {
                array.fill_repeating(&operand.encode(&[f64::NAN]))
            }
            Some(inputs) => array.write_bytes(&operand.encode(&inputs[position])),
            // Indices that repeated would read from the cache.
            None if operand.ty.is_integer() || operand.len() <= PERIOD => {
                array.write_bytes(&random(operand.len()))
            }
            None => array.fill_repeating(&random(PERIOD)),
        }?)
    }

    /// Waits for an output that was asked for in one layout.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let made = self.made.iter().find(|made| made.0 == name);
        Ok(made.with_context(|| format!("the kernel has no output `{name}`"))?.2.to_bytes()?)
    }
}

/// Launches a kernel this many times, waits, and gives the device's seconds from the first one's
/// start to the last one's end.
pub type Batch<'a> = Box<dyn Fn(usize) -> Result<f64> + 'a>;

/// The median time of a launch.
pub fn seconds(batch: &Batch) -> Result<f64> {
    let warming = batch(1)?;
    if warming > SLOW_SECONDS {
        return batch(1);
    }
    let count = (SAMPLE_SECONDS / warming).clamp(1.0, MOST_LAUNCHES) as usize;
    let mut times = (0..SAMPLES).map(|_| batch(count)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[SAMPLES / 2] / count as f64)
}

//! The queues of one device, arrays on them, and the stopwatch.

use crate::problem::{Inputs, Problem};
use crate::values::{Fill, Operand, PERIOD};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kernel_ir::LayoutStep;
use kernel_runtime::__private::RawArray;
use kernel_runtime::Queue;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

const SAMPLES: usize = 5;
const SAMPLE_SECONDS: f64 = 0.005;
const MOST_LAUNCHES: f64 = 16.0;
/// A kernel slower than this is timed once.
const SLOW_SECONDS: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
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
    inputs: &'a Inputs<'a>,
    /// The one last asked for is last.
    made: Vec<(&'a str, Vec<LayoutStep>, Rc<RawArray>)>,
}

impl<'a> Arrays<'a> {
    pub fn new(queue: &'a Queue, inputs: &'a Inputs<'a>) -> Arrays<'a> {
        Arrays { queue, problem: inputs.problem, inputs, made: Vec::new() }
    }

    pub fn get(&mut self, name: &str, layout: &[LayoutStep]) -> Result<Rc<RawArray>> {
        let found = self.problem.operands().enumerate().find(|(_, operand)| operand.name == name);
        let (position, operand) = found.with_context(|| format!("the workload has no `{name}`"))?;
        let array = match self.made.iter().position(|made| made.0 == name && made.1 == layout) {
            Some(at) => self.made.remove(at).2,
            None => Rc::new(self.make(position, operand, layout)?),
        };
        if position >= self.problem.inputs.len() {
            // These bits are a NaN, or -1, so an entry that a kernel leaves unwritten is caught.
            array.fill_repeating(&[u8::MAX; 4096])?;
        }
        self.made.push((&operand.name, layout.to_vec(), array.clone()));
        Ok(array)
    }

    fn make(&self, position: usize, operand: &Operand, layout: &[LayoutStep]) -> Result<RawArray> {
        let array = RawArray::zeros(self.queue, operand.ty, &operand.shape, layout)?;
        match self.problem.inputs.get(position) {
            Some((_, fill @ (Fill::Signed | Fill::Repeating)))
                if layout.is_empty() && operand.len() > PERIOD =>
            {
                array.fill_repeating(&operand.filled(fill, position, PERIOD)?)?;
            }
            Some(_) => array.write_bytes(self.inputs.bytes(position)?)?,
            None => {}
        }
        Ok(array)
    }

    /// Waits for an output, in the layout that it was last asked for in.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let made = self.made.iter().rfind(|made| made.0 == name);
        Ok(made.with_context(|| format!("the kernel has no output `{name}`"))?.2.to_bytes()?)
    }
}

/// Runs `work` with all of this process's threads on one core.
pub fn on_one_core<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let confine = |cores: &CpuSet| -> Result<()> {
        for thread in std::fs::read_dir("/proc/self/task")? {
            let id = Pid::from_raw(thread?.file_name().to_string_lossy().parse()?);
            sched_setaffinity(id, cores).context("could not choose a thread's cores")?;
        }
        Ok(())
    };
    let (all, mut one) = (sched_getaffinity(Pid::this())?, CpuSet::new());
    one.set(sched_getcpu()?)?;
    let result = confine(&one).and_then(|()| work());
    confine(&all)?;
    result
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

//! One kernel on one back end, ours or a peer's, checked and timed in the same way.

use crate::arithmetic::Sizes;
use crate::device::{self, Arrays, Batch};
use crate::opencl::PeerKernel;
use crate::problem::{Inputs, Problem, Sample, alpha};
use anyhow::{Result, anyhow};
use kernel_ir::{Argument, ArrayId, ArrayKind, Machine};
use kernel_runtime::__private::{Arg, Kernel, RawArray};
use kernel_runtime::Queue;
use std::iter::zip;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// Without a rest a GPU reaches its power limit, and a kernel's time depends on those before it.
const REST: Duration = Duration::from_millis(35);

pub struct Contender<'a> {
    pub queue: Queue,
    pub code: Code<'a>,
}

pub enum Code<'a> {
    Ours(Arc<Kernel>),
    Peer(PeerKernel<'a>),
}

impl Contender<'_> {
    /// The greatest relative error on the samples. Peers assume whole tiles, so they get the first.
    pub fn check(&self, samples: &[Sample]) -> Result<Option<f64>> {
        let count = if let Code::Peer(_) = self.code { 1 } else { samples.len() };
        let mut errors = Vec::new();
        for Sample { problem, outputs } in &samples[..count] {
            let inputs = Inputs::new(problem);
            let mut arrays = Arrays::new(&self.queue, &inputs);
            self.bind(&mut arrays)?(1)?;
            for (output, expected) in zip(&problem.outputs, outputs) {
                let error = output.check(&arrays.read(&output.name)?, expected);
                errors.push(error.map_err(|error| anyhow!("{error}, at {:?}", problem.sizes))?);
            }
        }
        Ok(errors.into_iter().reduce(f64::max))
    }

    pub fn seconds(&self, arrays: &mut Arrays) -> Result<f64> {
        let batch = self.bind(arrays)?;
        if self.queue.device().is_gpu() {
            std::thread::sleep(REST);
        }
        device::seconds(&batch)
    }

    /// The cost model's seconds for each of our variants that this kind of device has.
    pub fn estimates(&self, problem: &Problem) -> Vec<f64> {
        let (Code::Ours(kernel), gpu) = (&self.code, self.queue.device().is_gpu()) else {
            return Vec::new();
        };
        let (program, machine) =
            (&kernel.spec().program, if gpu { &Machine::HOPPER } else { &Machine::this_cpu() });
        let mut sizes = vec![0; program.vars.count() as usize];
        for var in &program.sizes {
            sizes[var.0 as usize] = problem.sizes[program.vars.name(*var)] as i64;
        }
        let own = kernel.spec().variants.iter().filter(|variant| variant.is_for(gpu));
        let cycles =
            own.filter_map(|variant| Some(variant.estimate.as_ref()?.time(machine, &sizes).cycles));
        cycles.map(|cycles| cycles / machine.cycles_per_microsecond as f64 * 1e-6).collect()
    }

    fn bind(&self, arrays: &mut Arrays) -> Result<Batch<'_>> {
        match &self.code {
            Code::Ours(kernel) => Ok(Bound::new(kernel, arrays)?.batch(&self.queue)),
            Code::Peer(kernel) => kernel.bind(&self.queue, arrays),
        }
    }
}

/// One of our kernels with a problem's arguments.
#[derive(Clone)]
pub struct Bound<'a> {
    kernel: &'a Kernel,
    /// One for each of the program's, if it is an argument.
    arrays: Vec<Option<Rc<RawArray>>>,
    scalars: Vec<Vec<u8>>,
    sizes: Sizes,
}

impl<'a> Bound<'a> {
    pub fn new(kernel: &'a Kernel, arrays: &mut Arrays) -> Result<Bound<'a>> {
        let (program, sizes) = (&kernel.spec().program, arrays.problem.sizes.clone());
        let visible = program.arrays.iter().map(|array| {
            array.is_argument().then(|| arrays.get(&array.name, &array.layout)).transpose()
        });
        let scalars = program.scalars.iter().map(|scalar| alpha(scalar.ty)).collect();
        Ok(Bound { kernel, arrays: visible.collect::<Result<_>>()?, scalars, sizes })
    }

    fn array(&self, id: ArrayId) -> &RawArray {
        self.arrays[id.0].as_deref().expect("every argument is bound")
    }

    pub fn args(&self) -> Vec<Arg<'_>> {
        let (program, sizes) = (&self.kernel.spec().program, &self.sizes);
        let args = program.arguments.iter().map(|argument| match argument {
            Argument::Array(id) => Arg::Array(self.array(*id)),
            Argument::Scalar(at) => Arg::Scalar(&self.scalars[*at]),
            Argument::Size(var) => {
                Arg::Size(*sizes.get(program.vars.name(*var)).unwrap_or_else(|| &sizes["k"]))
            }
        });
        args.collect()
    }

    pub fn outputs(&self) -> Vec<&RawArray> {
        let program = &self.kernel.spec().program;
        let ids = program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output);
        ids.map(|id| self.array(id)).collect()
    }

    pub fn batch(self, queue: &'a Queue) -> Batch<'a> {
        Box::new(move |count| {
            let (args, outputs) = (self.args(), self.outputs());
            let launch = |_| self.kernel.launch_into(queue, &args, &outputs);
            Ok(queue.time(|| (0..count).try_for_each(launch))?.1.as_secs_f64())
        })
    }
}

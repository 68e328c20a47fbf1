//! One kernel on one back end, ours or a peer's, checked and timed in the same way.

use crate::device::{self, Arrays, Batch};
use crate::opencl::PeerKernel;
use crate::problem::{ALPHA, Sample};
use anyhow::Result;
use kernel_ir::{Argument, ArrayKind};
use kernel_runtime::__private::{Arg, Kernel, scalar};
use kernel_runtime::Queue;
use std::iter::zip;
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
    pub fn check(&self, samples: &[Sample]) -> Result<f64> {
        let count = if let Code::Peer(_) = self.code { 1 } else { samples.len() };
        let mut worst = 0.0;
        for sample in &samples[..count] {
            let mut arrays = Arrays::of_sample(&self.queue, sample);
            self.bind(&mut arrays)?(1)?;
            for (output, expected) in zip(&sample.problem.outputs, &sample.outputs) {
                let error = output.check(&arrays.read(output.name)?, expected);
                let size = sample.problem.size;
                worst =
                    error.map_err(|error| anyhow::anyhow!("{error}, at size {size}"))?.max(worst);
            }
        }
        Ok(worst)
    }

    pub fn seconds(&self, arrays: &mut Arrays) -> Result<f64> {
        let batch = self.bind(arrays)?;
        if self.queue.device().is_gpu() {
            std::thread::sleep(REST);
        }
        device::seconds(&batch)
    }

    fn bind(&self, arrays: &mut Arrays) -> Result<Batch<'_>> {
        match &self.code {
            Code::Ours(kernel) => bind_ours(kernel, &self.queue, arrays),
            Code::Peer(kernel) => kernel.bind(&self.queue, arrays),
        }
    }
}

fn bind_ours<'a>(kernel: &'a Kernel, queue: &'a Queue, arrays: &mut Arrays) -> Result<Batch<'a>> {
    let (program, size) = (&kernel.spec().program, arrays.problem.size);
    let visible = program.arrays.iter().map(|array| {
        (!array.is_temporary()).then(|| arrays.get(&array.name, &array.layout)).transpose()
    });
    let bound = visible.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |count| {
        let array = |at: usize| bound[at].as_deref().expect("only temporaries are unbound");
        let args = program.arguments.iter().map(|argument| match argument {
            Argument::Array(id) => Arg::Array(array(id.0)),
            Argument::Scalar(_) => scalar(&ALPHA),
            Argument::Size(_) => Arg::Size(size),
        });
        let outputs = (0..bound.len()).filter(|at| program.arrays[*at].kind == ArrayKind::Output);
        let outputs: Vec<_> = outputs.map(array).collect();
        let args: Vec<_> = args.collect();
        let launch = |_| kernel.launch_into(queue, &args, &outputs);
        Ok(queue.time(|| (0..count).try_for_each(launch))?.1.as_secs_f64())
    }))
}

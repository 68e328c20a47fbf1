//! Launches a kernel on real back ends, through the shipped pipeline and runtime.

use crate::data::Data;
use crate::samples::Sample;
use kernel_compiler::pipeline::compile_text;
use kernel_ir::{Argument, ArrayKind};
use kernel_runtime::__private::{Arg, Kernel};
use kernel_runtime::{Error, ErrorKind, Queue};
use std::collections::BTreeMap;

/// What an output holds before a launch, so that an element which the launch forgets shows.
const JUNK: u8 = 1;

pub fn compile(text: &str) -> Result<Kernel, String> {
    match compile_text(text) {
        Ok(mut compiled) => Ok(Kernel::from_spec(compiled.remove(0).spec)),
        Err(errors) => Err(format!("the pipeline refused it: {}", errors[0].message)),
    }
}

/// Panics if one of the targets in `KERNEL_TEST_TARGETS` is wrong, or if Oclgrind logs anything.
pub fn check_on_targets(kernel: &Kernel, samples: &[Sample]) {
    test_support::each_variant(kernel.spec(), |queue| {
        check(kernel, queue, samples).unwrap_or_else(|what| panic!("{}: {what}", queue.device()));
        Ok(())
    });
}

/// How many samples the device had room for, or what went wrong with one.
pub fn check(kernel: &Kernel, queue: &Queue, samples: &[Sample]) -> Result<usize, String> {
    let (program, mut compared) = (&kernel.spec().program, 0);
    for sample in samples {
        let got = match launch(kernel, queue, &sample.data) {
            Ok(arrays) => Some(arrays),
            Err(error) => match error.kind() {
                ErrorKind::Fault => None,
                ErrorKind::Shape | ErrorKind::Limit if sample.may_fail => None,
                // A random script may ask for more than the device has.
                ErrorKind::Limit if error.to_string().contains("its schedule needs") => continue,
                kind => return Err(format!("{kind:?} ({})\n{error}", sample.show_sizes(program))),
            },
        };
        sample.difference(program, &got).map_or(Ok(()), Err)?;
        compared += 1;
    }
    Ok(compared)
}

fn launch(kernel: &Kernel, queue: &Queue, data: &Data) -> Result<Vec<Vec<u8>>, Error> {
    let program = &kernel.spec().program;
    let vars = (0..program.vars.count()).map(kernel_ir::Var);
    let sizes: Vec<i64> = vars.map(|var| data.size(program, var)).collect();
    let mut arrays = BTreeMap::new();
    for id in program.array_ids().filter(|id| program.array(*id).is_argument()) {
        let (array, mut bytes) = (kernel.allocate(queue, id, &sizes)?, data.arrays[id.0].clone());
        if program.array(id).kind == ArrayKind::Output {
            bytes.fill(JUNK);
        }
        array.write_bytes(&bytes)?;
        arrays.insert(id, array);
    }
    let scalars = program.scalars.iter().zip(&data.scalars).map(|(scalar, value)| {
        let mut bytes = vec![0; scalar.ty.bytes()];
        value.write(&mut bytes, scalar.ty);
        bytes
    });
    let scalars: Vec<Vec<u8>> = scalars.collect();
    let args = program.arguments.iter().map(|argument| match *argument {
        Argument::Array(id) => Arg::Array(&arrays[&id]),
        Argument::Size(var) => Arg::Size(data.size(program, var) as usize),
        Argument::Scalar(at) => Arg::Scalar(&scalars[at]),
    });
    let outputs = arrays.iter().filter(|(id, _)| program.array(**id).kind == ArrayKind::Output);
    let outputs: Vec<_> = outputs.map(|(_, array)| array).collect();
    kernel.launch_into(queue, &args.collect::<Vec<_>>(), &outputs)?;
    queue.finish()?;
    program.array_ids().map(|id| arrays.get(&id).map_or(Ok(Vec::new()), |a| a.to_bytes())).collect()
}

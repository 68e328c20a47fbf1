//! Each workload through its C library and through the host queue, on the same arrays.

use super::{by_the_clock, milliseconds, problem, race, select, summary};
use crate::contender::Bound;
use crate::device::Arrays;
use crate::problem::{ALPHA, Inputs, Problem};
use crate::workloads::Workload;
use crate::{compile, table};
use anyhow::{Context, Result, anyhow, ensure};
use kernel_compiler::{c_library, pipeline};
use kernel_ir::{Argument, ArrayKind, Program};
use kernel_runtime::__private::{Arg, Kernel};
use kernel_runtime::Queue;
use libloading::Library;
use rayon::prelude::*;
use std::process::Command;

/// Those that the library's first lines ask for.
const OPTIONS: &str =
    "-O3 -fopenmp -march=native -ffp-contract=fast -fno-math-errno -fno-trapping-math";

type Call = unsafe extern "C" fn(*const *mut u8) -> i32;

/// A function that calls the library at the problem's sizes, given the arrays.
fn caller(program: &Program, problem: &Problem) -> String {
    let size = |var| problem.sizes[program.vars.name(var)].to_string();
    let outputs = program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output);
    let sizes = program.sizes.iter().map(|var| Argument::Size(*var));
    let sizes = sizes.filter(|size| !program.arguments.contains(size));
    let mut positions = 0..;
    let all = program.arguments.iter().copied().chain(outputs.map(Argument::Array)).chain(sizes);
    let list = Vec::from_iter(all.map(|argument| match argument {
        Argument::Array(_) => format!("arrays[{}]", positions.next().unwrap_or_default()),
        Argument::Scalar(_) => ALPHA.to_string(),
        Argument::Size(var) => size(var),
    }));
    format!("int call(void *const *arrays) {{ return {}({}); }}\n", program.name, list.join(", "))
}

fn build(workload: &Workload, scale: Option<f64>) -> Result<(Kernel, Problem, Library)> {
    let text = compile::one_instance(workload, &workload.mathematics)?;
    let compiled = pipeline::compile_text(&text).map_err(|errors| anyhow!("{errors:?}"))?.remove(0);
    let source = c_library::library(&compiled.spec).map_err(|why| anyhow!(why))?;
    let kernel = Kernel::from_spec(compiled.spec);
    let (problem, folder) = (problem(workload, &kernel, false, scale)?, tempfile::tempdir()?);
    let [own, calling, library] =
        ["kernel.c", "caller.c", "kernel.so"].map(|name| folder.path().join(name));
    std::fs::write(&own, source)?;
    std::fs::write(
        &calling,
        c_library::header(kernel.spec()) + &caller(&kernel.spec().program, &problem),
    )?;
    let compiler = std::env::var("CC").unwrap_or_else(|_| "cc".into());
    let mut words = compiler.split_whitespace().chain(OPTIONS.split(' '));
    let mut command = Command::new(words.next().context("CC is empty")?);
    command.args(words).args(cfg!(target_arch = "x86_64").then_some("-mprefer-vector-width=512"));
    let output = command
        .args(["-shared", "-fPIC", "-o"])
        .args([&library, &own, &calling])
        .arg("-lm")
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // SAFETY: the library has no initialisers of its own.
    Ok((kernel, problem, unsafe { Library::new(&library) }?))
}

pub fn measure(names: &[String], scale: Option<f64>) -> Result<()> {
    let (workloads, queue) = (select(names, false)?, &Queue::host()?);
    let built = workloads.par_iter().map(|each| build(each, scale).context(each.name.clone()));
    // OpenMP's threads outlive a call, so its library must stay loaded.
    let built = built.collect::<Result<Vec<_>>>()?.leak();
    let (mut lines, mut speeds) = (Vec::new(), Vec::new());
    for (workload, (kernel, problem, library)) in workloads.iter().zip(&*built) {
        let inputs = Inputs::new(problem);
        let mut arrays = Arrays::new(queue, &inputs);
        let bound = Bound::new(kernel, &mut arrays)?;
        let (args, outputs) = (bound.args(), bound.outputs());
        let given = args
            .iter()
            .filter_map(|arg| if let Arg::Array(array) = arg { Some(*array) } else { None });
        let pointers = given.chain(outputs.iter().copied()).map(|array| Ok(array.host_pointer()?));
        let pointers = pointers.collect::<Result<Vec<_>>>()?;
        // SAFETY: `caller` gives it this signature.
        let call = unsafe { library.get::<Call>("call") }?;
        let in_c = by_the_clock(|| {
            // SAFETY: the arrays are those of the problem, in the order of the parameters.
            let code = unsafe { call(pointers.as_ptr()) };
            ensure!(code == 0, "{} returned {code}", workload.name);
            Ok(())
        });
        let in_rust = by_the_clock(|| Ok(kernel.launch_into(queue, &args, &outputs)?));
        in_c(1)?;
        let results = problem.outputs.iter().map(|output| arrays.read(&output.name));
        let results = results.collect::<Result<Vec<_>>>()?;
        in_rust(1)?;
        for (output, got) in problem.outputs.iter().zip(results) {
            let expected = arrays.read(&output.name)?;
            if got != expected {
                output.check(&got, &output.decode(&expected)).context(workload.name.clone())?;
            }
        }
        let [in_c, in_rust] = race([&in_c, &in_rust])?;
        speeds.push(in_rust / in_c);
        let speed = format!("{:.3}", in_rust / in_c);
        lines.push(vec![workload.name.clone(), milliseconds(in_c), milliseconds(in_rust), speed]);
        eprintln!("{}", lines[lines.len() - 1].join(" "));
    }
    let titles = ["Workload", "C library, ms", "Host queue, ms", "Speed"];
    println!("{}\n{}", table::markdown(&titles, lines), summary(&speeds));
    Ok(())
}

//! The Laplacian with its order as a specialised size, beside the one with a constant.

use super::{as_expanded, milliseconds, race, summary};
use crate::contender::Bound;
use crate::device::{Api, Arrays, Backend};
use crate::problem::{Inputs, Problem};
use crate::workloads::{Suite, Workload, file};
use crate::{compile, table};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rayon::prelude::*;
use std::process::Command;
use std::time::Instant;

/// The nodes of a problem on a GPU, and on a CPU.
const NODES: [f64; 2] = [16e6, 2e6];

fn laplacian(order: usize, elements: usize, is_constant: bool) -> Result<Workload> {
    let (text, nodes) = (kernel_examples::laplacian::TEXT.mathematics, order + 1);
    let rest = text.split_once('>').context("the Laplacian is generic")?.1;
    let heading = match is_constant {
        true => format!("kernel Laplacian<T in [f64], N in [{nodes}]>"),
        false => "#[specialise(N)] kernel Laplacian<T in [f64]>".to_owned(),
    };
    file::parse(
        "laplacian",
        Suite::Files,
        &(heading + rest),
        &format!("K = {elements}, N = {nodes}"),
    )
}

pub fn first_launch(Backend { queue, .. }: &Backend, order: usize) -> Result<()> {
    let workload = laplacian(order, 16, false)?;
    let kernel = as_expanded(&workload)?;
    // The launch decodes its own kernel, as a program's does.
    let twin = compile::kernel(&workload, &workload.mathematics)?;
    let problem = Problem::new(&workload, &twin.spec().program, None, "")?;
    let inputs = Inputs::new(&problem);
    let bound = Bound::new(&twin, &mut Arrays::new(queue, &inputs))?;
    queue.finish()?;
    let start = Instant::now();
    kernel.launch_into(queue, &bound.args(), &bound.outputs())?;
    queue.finish()?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}

fn in_a_new_process(api: Api, order: usize) -> Result<f64> {
    let api = api.to_possible_value().context("every back end has a name")?;
    let arguments = ["host", "first-launch", &order.to_string(), "--backends", api.get_name()];
    let output = Command::new(std::env::current_exe()?).args(arguments).output()?;
    ensure!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

pub fn measure(backends: &[Backend], orders: &[usize], scale: Option<f64>) -> Result<()> {
    let (mut lines, mut speeds) = (Vec::new(), Vec::new());
    for backend in backends {
        let (Backend { api, queue }, own) = (backend, NODES[usize::from(!backend.is_gpu())]);
        let nodes = scale.map_or(own, |scale| scale * NODES[0]);
        for &order in orders {
            let (cold, warm) = (in_a_new_process(*api, order)?, in_a_new_process(*api, order)?);
            let elements = (nodes as usize).div_ceil((order + 1).pow(3));
            let workloads = [laplacian(order, elements, false)?, laplacian(order, elements, true)?];
            let kernels = workloads.par_iter().map(as_expanded).collect::<Result<Vec<_>>>()?;
            let problem = Problem::new(&workloads[0], &kernels[0].spec().program, None, "")?;
            let inputs = Inputs::new(&problem);
            let mut arrays = Arrays::new(queue, &inputs);
            let (mut batches, mut scripts, mut results) = (Vec::new(), Vec::new(), Vec::new());
            for kernel in &kernels {
                let bound = Bound::new(kernel, &mut arrays)?;
                scripts.push(kernel.script(queue, &bound.args())?);
                batches.push(bound.batch(queue));
                batches[batches.len() - 1](1)?;
                results.push(arrays.read("lap")?);
            }
            let lap = &problem.outputs[0];
            if results[0] != results[1] {
                lap.check(&results[0], &lap.decode(&results[1]))?;
            }
            let [specialised, constant] = race([&batches[0], &batches[1]])?;
            speeds.push(constant / specialised);
            lines.push(vec![
                api.name().into(),
                order.to_string(),
                milliseconds(specialised),
                milliseconds(constant),
                format!("{:.3}", constant / specialised),
                if scripts[0] == scripts[1] { "yes" } else { "no" }.into(),
                format!("{cold:.2}"),
                format!("{:.1}", warm * 1e3),
            ]);
        }
    }
    let titles = [
        "Back end",
        "Order",
        "Specialised, ms",
        "Constant, ms",
        "Speed",
        "Same script",
        "First launch, s",
        "From the cache, ms",
    ];
    println!("{}\n{}", table::markdown(&titles, lines), summary(&speeds));
    Ok(())
}

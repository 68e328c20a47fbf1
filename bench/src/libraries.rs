//! The libraries, each timed by Python processes of its own that compile while we do.
//!
//! peers/libraries/main.py describes the conversation.

use crate::options::Common;
use crate::problem::{Inputs, Problem};
use crate::results::{Family, Timing};
use crate::values::Operand;
use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use kernel_ir::Scalar;
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::TempDir;

macro_rules! scripts {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../peers/libraries/", $name)))),*] };
}

/// Embedded, so that the binary can be copied to another machine alone.
const SCRIPTS: [(&str, &str); 9] = scripts!(
    "main.py" "job.py" "formulas.py" "fields_first.py" "fields_second.py" "adjoints.py" "array_libraries.py" "halide_pipelines.py" "libceed.py"
);

/// Libraries allocate their results. With these, glibc reuses the memory and gives it huge pages,
/// as our arrays have, so that a call is not timed on its page faults.
const ALLOCATOR: &str = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x1000000000:\
                         glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1";

/// One way for a library to run a problem.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub family: Family,
    pub label: &'static str,
    pub formula: &'a str,
    pub problem: &'a Problem,
}

pub struct Libraries<'a> {
    /// Each with the position of its worker.
    jobs: Vec<(Job<'a>, usize)>,
    workers: Vec<(Family, Result<Worker, String>)>,
    // After the workers, which read it.
    _scripts: TempDir,
}

struct Worker {
    child: Child,
    answers: BufReader<ChildStdout>,
}

/// The ways in which a library can run on this kind of device.
pub fn labels(family: Family, gpu: bool) -> &'static [&'static str] {
    match family {
        Family::Numpy | Family::Halide if gpu => &[],
        Family::Halide => &["Adams2019", "Mullapudi2016"],
        _ => &[""],
    }
}

impl<'a> Libraries<'a> {
    pub fn start(options: &Common, gpu: bool, mut jobs: Vec<Job<'a>>) -> Result<Libraries<'a>> {
        let scripts = TempDir::new()?;
        for (name, text) in SCRIPTS {
            std::fs::write(scripts.path().join(name), text)?;
        }
        let (mut assigned, mut workers) = (Vec::new(), Vec::new());
        jobs.sort_by_key(|job| job.family);
        for jobs in jobs.chunk_by(|a, b| a.family == b.family) {
            let family = jobs[0].family;
            // JAX would gain too, but each of its processes keeps all the memory that it has used.
            let compiles = matches!(family, Family::TorchCompile | Family::Halide);
            let count = if compiles { (rayon::current_num_threads() / 2).clamp(1, 8) } else { 1 };
            for first in 0..count.min(jobs.len()) {
                let own = jobs.iter().skip(first).step_by(count);
                assigned.extend(own.clone().map(|job| (*job, workers.len())));
                let list = own.map(|job| job.describe(&[])).collect();
                let worker = Worker::start(options, scripts.path(), family, gpu, &list);
                workers.push((family, worker.map_err(|error| format!("{error:#}"))));
            }
        }
        Ok(Libraries { jobs: assigned, workers, _scripts: scripts })
    }

    /// Waits until all have compiled, and gives the versions of those that are installed.
    pub fn wait(&mut self) -> BTreeMap<Family, String> {
        let mut versions = BTreeMap::new();
        for (family, slot) in &mut self.workers {
            let Ok(worker) = slot else { continue };
            match worker.answer() {
                Ok(version) => _ = versions.insert(*family, version),
                Err(error) => *slot = Err(format!("{error:#}")),
            }
        }
        versions
    }

    /// Runs every job for the problem of these inputs, one at a time.
    pub fn time(&mut self, inputs: &Inputs) -> Result<Vec<(Job<'a>, Result<Timing, String>)>> {
        let (mut files, mut outcomes) = (Vec::new(), Vec::new());
        for (job, at) in self.jobs.iter().filter(|job| std::ptr::eq(job.0.problem, inputs.problem))
        {
            let outcome = match &mut self.workers[*at].1 {
                Ok(worker) => {
                    for position in files.len()..inputs.problem.inputs.len() {
                        let mut file = File::from(memfd_create("input", MFdFlags::MFD_CLOEXEC)?);
                        file.write_all(inputs.bytes(position)?)?;
                        files.push(file);
                    }
                    let answer = worker.ask(&job.describe(&files)).and_then(|()| worker.answer());
                    answer.map_err(|error| format!("{error:#}"))
                }
                Err(why) => Err(why.clone()),
            };
            outcomes.push((*job, outcome));
        }
        Ok(outcomes)
    }
}

impl Job<'_> {
    /// As `Job` in peers/libraries/job.py.
    fn describe(&self, files: &[File]) -> Value {
        let input = |(position, (operand, _)): (usize, &(Operand, _))| {
            let path =
                |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
            let path = files.get(position).map(path);
            json!({ "dtype": dtype(operand.ty.scalar()), "shape": operand.shape, "path": path })
        };
        let output = |operand: &Operand| {
            let (dtype, probes) = (dtype(operand.ty.scalar()), operand.probes());
            json!({ "dtype": dtype, "shape": operand.shape, "probes": probes })
        };
        json!({
            "formula": self.formula,
            "label": self.label,
            "inputs": self.problem.inputs.iter().enumerate().map(input).collect::<Value>(),
            "outputs": self.problem.outputs.iter().map(output).collect::<Value>(),
        })
    }
}

/// NumPy's name for a type.
fn dtype(ty: Scalar) -> String {
    let kind = match ty {
        Scalar::Bool => return "bool".into(),
        Scalar::BF16 => "bfloat",
        _ if ty.is_complex() => "complex",
        _ if ty.is_float() => "float",
        _ if ty.is_signed() => "int",
        _ => "uint",
    };
    format!("{kind}{}", 8 * ty.bytes())
}

impl Worker {
    fn start(
        options: &Common,
        scripts: &Path,
        family: Family,
        gpu: bool,
        jobs: &Value,
    ) -> Result<Worker> {
        let name = family.to_possible_value().expect("every family has a name");
        let mut command = Command::new(&options.python);
        command
            .arg(scripts.join("main.py"))
            .args([name.get_name(), if gpu { "gpu" } else { "cpu" }]);
        if let Some(path) = &options.libceed {
            command.arg("--libceed").arg(std::path::absolute(path)?);
        }
        if !gpu {
            command.env("GLIBC_TUNABLES", ALLOCATOR);
        }
        // These would hold OpenBLAS to the kernels of another processor.
        command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let context = || format!("could not start {}", options.python.display());
        let mut child = child.with_context(context)?;
        let answers = BufReader::new(child.stdout.take().expect("the output is piped"));
        let mut worker = Worker { child, answers };
        worker.ask(jobs)?;
        Ok(worker)
    }

    fn ask(&mut self, request: &Value) -> Result<()> {
        let input = self.child.stdin.as_mut().expect("the input is piped");
        input.write_all(format!("{request}\n").as_bytes()).context("Python stopped early")
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "Python stopped early");
        let answer: Result<T, String> =
            serde_json::from_str(&line).context("could not read Python's answer")?;
        answer.map_err(|why| anyhow!(why))
    }
}

impl Drop for Worker {
    /// The wait closes its input, which ends it.
    fn drop(&mut self) {
        self.child.wait().ok();
    }
}

//! JAX and cuBLAS, timed by a Python process that compiles while we do.

use crate::results::{Family, Timing};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::TempDir;

/// Embedded, so that the binary can be copied to another machine alone.
const SCRIPTS: [(&str, &str); 2] = [
    ("frameworks.py", include_str!("../peers/frameworks.py")),
    ("workloads.py", include_str!("../peers/workloads.py")),
];

/// JAX computes `f32` in `f32`, so this only has to tell rounding from TF32 and from mistakes.
const TOLERANCE: f64 = 1e-5;

pub struct Job<'a> {
    pub family: Family,
    pub workload: &'a str,
    pub size: usize,
}

pub struct Frameworks {
    child: Child,
    output: BufReader<ChildStdout>,
    _scripts: TempDir,
}

impl Frameworks {
    pub fn start(python: &Path, gpu: bool, jobs: &[Job]) -> Result<Frameworks> {
        let scripts = TempDir::new()?;
        for (name, text) in SCRIPTS {
            std::fs::write(scripts.path().join(name), text)?;
        }
        let jobs = jobs.iter().map(|Job { family, workload, size }| {
            format!("{}:{workload}:{size}", family.name().to_lowercase())
        });
        let mut child = Command::new(python)
            .arg(scripts.path().join(SCRIPTS[0].0))
            .arg(if gpu { "gpu" } else { "cpu" })
            .args(jobs)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("could not start {}", python.display()))?;
        let output = BufReader::new(child.stdout.take().expect("the output is piped"));
        Ok(Frameworks { child, output, _scripts: scripts })
    }

    /// Waits until it has compiled, lets it use the device, and returns each job's outcome.
    pub fn finish(mut self) -> Result<Vec<Result<Timing, String>>> {
        let results = self.converse();
        self.child.wait()?;
        let checked = |timing: Timing| match timing.error <= TOLERANCE {
            true => Ok(timing),
            false => Err(format!("WRONG: the relative error is {:.1e}", timing.error)),
        };
        Ok(results?.into_iter().map(|outcome| outcome.and_then(checked)).collect())
    }

    fn converse(&mut self) -> Result<Vec<Result<Timing, String>>> {
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        ensure!(line.trim() == "ready", "Python stopped early");
        writeln!(self.child.stdin.as_mut().expect("the input is piped"))?;
        serde_json::from_reader(&mut self.output).context("could not read Python's results")
    }
}

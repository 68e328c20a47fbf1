//! What a kernel adds to a debug build: `rustc` checks a crate with it and a crate without.

use crate::options::Selection;
use crate::workloads::{self, Workload};
use crate::{compile, peers, table};
use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    elapsed: f64,
}

struct Rustc {
    flags: Vec<OsString>,
    directory: TempDir,
    repeats: usize,
}

pub fn measure(selection: &Selection, repeats: usize) -> Result<()> {
    let workloads = workloads::select(&selection.workloads)?;
    let loopy = peers::read(&selection.peers.join(peers::LOOPY), true)?;
    let rustc = Rustc { flags: runtime_flags()?, directory: TempDir::new()?, repeats };
    let empty = rustc.check("pub use kernel_runtime::Queue;")?;
    let cost = |workload: &Workload, transforms: &str| -> Result<Cost> {
        eprintln!("expanding {}", workload.name);
        let text =
            compile::one_instance(workload, &compile::with_transforms(workload, transforms))?;
        let Cost { cpu, elapsed } =
            rustc.check(&format!("kernel_runtime::kernel! {{ {text} }}"))?;
        Ok(Cost { cpu: cpu - empty.cpu, elapsed: elapsed - empty.elapsed })
    };
    let mut lines = Vec::new();
    for workload in &workloads {
        let blocks = Some(workload.transforms).filter(|blocks| !blocks.is_empty());
        let scheduled = blocks.map(|blocks| cost(workload, blocks)).transpose()?;
        let show = |cost: Cost| format!("{:.2} ({:.2})", cost.cpu, cost.elapsed);
        let schedules = loopy.iter().filter(|peer| peer.workload == workload.name);
        let schedules = schedules.filter_map(|peer| {
            let seconds = peer.generation_cpu_seconds?;
            let ratio = scheduled.map(|ours| format!(" ({:.1}×)", seconds / ours.cpu));
            Some(format!("{} {seconds:.2}{}", peer.label, ratio.unwrap_or_default()))
        });
        lines.push(vec![
            workload.name.clone(),
            scheduled.map(show).unwrap_or_default(),
            show(cost(workload, "")?),
            schedules.collect::<Vec<_>>().join(", "),
        ]);
    }
    println!(
        "CPU seconds, with our elapsed seconds and Loopy's multiple of Scheduled in brackets.\n"
    );
    println!("{}", table::markdown(&["Workload", "Scheduled", "Automatic", "Loopy"], lines));
    let most = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() / 1024;
    println!(
        "No process took more than {most} MB, of `rustc` with the macro or of the build before."
    );
    Ok(())
}

/// Builds the runtime as a user's `cargo build` would, and tells `rustc` where it is.
fn runtime_flags() -> Result<Vec<OsString>> {
    let output = Command::new("cargo")
        .args(["build", "--package=kernel-runtime", "--message-format=json-render-diagnostics"])
        .stderr(Stdio::inherit())
        .output()
        .context("could not start cargo")?;
    ensure!(output.status.success(), "could not build kernel-runtime");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let messages: Vec<serde_json::Value> = messages.collect::<Result<_, _>>()?;
    let artifact = messages.iter().rfind(|message| message["target"]["name"] == "kernel_runtime");
    let library = artifact.and_then(|message| message["filenames"][0].as_str());
    let library = PathBuf::from(library.context("cargo named no library for kernel-runtime")?);
    let mut flags = ["--extern=kernel_runtime=", "-Ldependency="].map(OsString::from);
    flags[0].push(&library);
    flags[1].push(library.with_file_name("deps"));
    Ok(flags.into())
}

impl Rustc {
    /// The least of each cost over the repeats.
    fn check(&self, source: &str) -> Result<Cost> {
        let path = self.directory.path().join("probe.rs");
        std::fs::write(&path, source)?;
        let mut least = Cost { cpu: f64::INFINITY, elapsed: f64::INFINITY };
        for _ in 0..self.repeats {
            let (cpu, start) = (children_cpu_seconds()?, Instant::now());
            let status = Command::new("rustc")
                .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--out-dir"])
                .args([self.directory.path(), &path])
                .args(&self.flags)
                .status()
                .context("could not start rustc")?;
            ensure!(status.success(), "rustc refused the kernel");
            least.elapsed = least.elapsed.min(start.elapsed().as_secs_f64());
            least.cpu = least.cpu.min(children_cpu_seconds()? - cpu);
        }
        Ok(least)
    }
}

fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

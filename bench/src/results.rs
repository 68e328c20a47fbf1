//! What a run measured.

use crate::arithmetic::Sizes;
use crate::device::Api;
use crate::values;
use crate::workloads::Suite;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kernel_ir::Scalar;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::iter::zip;
use std::path::Path;

pub const VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    /// Ours, with the operator's `transforms` blocks
    Scheduled,
    /// Ours, with no block
    Automatic,
    /// Ours, with no block: the fastest of the scheduler's candidates
    Tuned,
    /// Loopy's OpenCL
    Loopy,
    /// OpenCL written by hand
    Hand,
    /// The mathematics under `jax.jit`
    Jax,
    /// PyTorch, which calls cuBLAS and NVIDIA's other libraries on a GPU
    #[value(alias = "cublas")]
    Torch,
    /// The mathematics under `torch.compile`
    TorchCompile,
    /// NumPy and SciPy, on a CPU
    Numpy,
    /// The stencils under Halide's autoschedulers, on a CPU
    Halide,
    /// libCEED, for the bake-off
    Libceed,
}

impl Family {
    pub fn all() -> &'static [Family] {
        Family::value_variants()
    }

    pub fn name(self) -> &'static str {
        match self {
            Family::Scheduled => "Scheduled",
            Family::Automatic => "Automatic",
            Family::Tuned => "Tuned",
            Family::Loopy => "Loopy",
            Family::Hand => "Hand-written",
            Family::Jax => "JAX",
            Family::Torch => "PyTorch",
            Family::TorchCompile => "torch.compile",
            Family::Numpy => "NumPy",
            Family::Halide => "Halide",
            Family::Libceed => "libCEED",
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Family::Scheduled | Family::Automatic | Family::Tuned)
    }
}

/// Whose fastest kernel stands for a workload.
#[derive(Clone, Copy)]
pub enum Side {
    /// A family on one back end, or on any.
    Of(Family, Option<Api>),
    BestPeer,
}

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub version: u32,
    pub device: String,
    pub scale: Option<f64>,
    /// Of a copy, counting what it reads and what it writes. One for each run.
    pub bytes_per_second: Vec<f64>,
    pub flops_per_second: BTreeMap<Scalar, f64>,
    /// Of the libraries.
    pub versions: BTreeMap<Family, String>,
    pub rows: Vec<Row>,
}

/// A workload at one size.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub workload: String,
    pub suite: Suite,
    pub sizes: Sizes,
    pub ragged: bool,
    pub ty: Scalar,
    pub bytes: usize,
    pub flops: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub case: Case,
    pub family: Family,
    pub label: String,
    /// `None` for a library, and for a kernel that did not compile.
    pub api: Option<Api>,
    /// The directives of one of our kernels.
    pub script: Option<String>,
    pub outcome: Result<Timing, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Timing {
    /// One for each run.
    pub seconds: Vec<f64>,
    /// On the small problems, relative to the reference.
    pub error: Option<f64>,
    /// The cost model's seconds, for one of an automatic schedule's variants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<f64>,
    /// Of each output at full size, where libraries take part.
    pub digest: Option<Vec<Vec<f64>>>,
}

fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

impl Case {
    pub fn name(&self) -> String {
        format!("{}{}", self.workload, if self.ragged { ", ragged" } else { "" })
    }

    /// Whether it is the same problem, however its work was counted.
    pub fn is_like(&self, other: &Case) -> bool {
        (&self.workload, &self.sizes, self.ragged) == (&other.workload, &other.sizes, other.ragged)
    }
}

impl Row {
    pub fn seconds(&self) -> Option<f64> {
        median(&self.outcome.as_ref().ok()?.seconds)
    }

    /// Whether it times the same thing.
    pub fn is_like(&self, other: &Row) -> bool {
        self.case.is_like(&other.case)
            && (self.family, &self.label, self.api) == (other.family, &other.label, other.api)
    }

    /// `None` unless one is ours and one a peer's, of the same problem, and both have digests.
    fn agrees_with(&self, other: &Row) -> Option<bool> {
        let [a, b] = [self, other].map(|row| row.outcome.as_ref().ok()?.digest.as_ref());
        let tolerance = values::tolerances(self.case.ty)[1];
        let close = |(a, b): (&Vec<f64>, &Vec<f64>)| {
            a.len() == b.len() && values::error(a, b, tolerance).is_ok()
        };
        let (a, b) = (a?, b?);
        (self.family.is_ours() != other.family.is_ours() && self.case.is_like(&other.case))
            .then(|| a.len() == b.len() && zip(a, b).all(close))
    }
}

impl Results {
    pub fn read(path: &Path) -> Result<Results> {
        let context = || format!("could not read {}", path.display());
        let text = std::fs::read_to_string(path).with_context(context)?;
        let value: serde_json::Value = serde_json::from_str(&text).with_context(context)?;
        ensure!(value["version"] == VERSION, "{} is not of version {VERSION}", path.display());
        serde_json::from_value(value).with_context(context)
    }

    /// As `results.json`, with a line for each row. Inside a string, these quotes would be escaped.
    pub fn write(&self, directory: &Path) -> Result<()> {
        let text = serde_json::to_string(self)?.replace(r#"{"case":{"#, "\n{\"case\":{") + "\n";
        std::fs::create_dir_all(directory)
            .and_then(|()| std::fs::write(directory.join("results.json"), text))
            .with_context(|| format!("could not write to {}", directory.display()))
    }

    pub fn ensure_same_device(&self, device: &str) -> Result<()> {
        ensure!(self.device == device, "results for {} do not hold for {device}", self.device);
        Ok(())
    }

    /// Adds another run. What failed in either has failed, and the higher flop rate counts.
    pub fn merge(&mut self, other: Results) -> Result<()> {
        self.ensure_same_device(&other.device)?;
        self.bytes_per_second.extend(other.bytes_per_second);
        self.versions.extend(other.versions);
        for (ty, rate) in other.flops_per_second {
            self.flops_per_second.entry(ty).and_modify(|own| *own = rate.max(*own)).or_insert(rate);
        }
        for mut row in other.rows {
            let Some(own) = self.rows.iter_mut().find(|own| own.is_like(&row)) else {
                let known = self.rows.iter().find(|own| own.case.is_like(&row.case));
                row.case = known.map_or(row.case, |own| own.case.clone());
                self.rows.push(row);
                continue;
            };
            match (&mut own.outcome, row.outcome) {
                // A stored peer's row comes with every run that used it.
                (Ok(own), Ok(timing)) if own.seconds.ends_with(&timing.seconds) => {}
                (Ok(own), Ok(timing)) => own.seconds.extend(timing.seconds),
                (own, Err(why)) => *own = Err(why),
                (Err(_), Ok(_)) => {}
            }
        }
        Ok(())
    }

    /// Fails each of our kernels whose full-size result no library confirms, and each library that
    /// confirms none of ours.
    pub fn confirmed(mut self) -> Results {
        let is_alone = |row: &Row| {
            let verdicts = self.rows.iter().filter_map(|other| row.agrees_with(other));
            verdicts.reduce(|a, b| a || b) == Some(false)
        };
        let alone: Vec<bool> = self.rows.iter().map(is_alone).collect();
        for (row, _) in zip(&mut self.rows, alone).filter(|pair| pair.1) {
            let others = if row.family.is_ours() { "every library's" } else { "ours" };
            row.outcome = Err(format!("WRONG: at full size its result differs from {others}"));
        }
        self
    }

    pub fn cases(&self) -> Vec<&Case> {
        let mut cases = Vec::new();
        for row in &self.rows {
            if !cases.contains(&&row.case) {
                cases.push(&row.case);
            }
        }
        cases
    }

    pub fn bandwidth(&self) -> f64 {
        median(&self.bytes_per_second).unwrap_or(f64::NAN)
    }

    /// The seconds that moving the bytes or doing the flops takes, whichever is longer.
    pub fn floor(&self, case: &Case) -> f64 {
        let rate = self.flops_per_second.get(&case.ty);
        rate.map_or(0.0, |rate| case.flops as f64 / rate).max(case.bytes as f64 / self.bandwidth())
    }

    pub fn fastest(&self, case: &Case, side: Side) -> Option<&Row> {
        // The default schedule is one of the tuner's candidates.
        let tuning = matches!(side, Side::Of(Family::Tuned, _))
            && !case.ragged
            && self.rows.iter().any(|row| row.family == Family::Tuned);
        let counts = |row: &&Row| match side {
            Side::BestPeer => !row.family.is_ours(),
            Side::Of(family, api) => {
                (row.family == family || tuning && row.family == Family::Automatic)
                    && (api.is_none() || row.api == api)
            }
        };
        let rows = self.rows.iter().filter(counts).filter(|row| row.case == *case);
        let timed = rows.filter_map(|row| Some((row.seconds()?, row)));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, row)| row)
    }

    pub fn seconds(&self, case: &Case, side: Side) -> Option<f64> {
        self.fastest(case, side)?.seconds()
    }

    /// Of the floor's speed.
    pub fn share(&self, case: &Case, side: Side) -> Option<f64> {
        Some(self.floor(case) / self.seconds(case, side)?)
    }

    /// The speed of one side over another's.
    pub fn ratio(&self, case: &Case, of: Side, over: Side) -> Option<f64> {
        Some(self.seconds(case, over)? / self.seconds(case, of)?)
    }
}

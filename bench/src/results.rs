//! What a run measured.

use crate::device::Api;
use crate::workloads::Suite;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// cuBLAS, for the matrix products
    Cublas,
}

impl Family {
    pub fn all() -> &'static [Family] {
        Family::value_variants()
    }

    pub fn name(self) -> &'static str {
        ["Scheduled", "Automatic", "Tuned", "Loopy", "Hand-written", "JAX", "cuBLAS"][self as usize]
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Family::Scheduled | Family::Automatic | Family::Tuned)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub version: u32,
    pub device: String,
    pub scale: f64,
    /// Of a copy, counting what it reads and what it writes.
    pub bytes_per_second: f64,
    pub flops_per_second: Option<f64>,
    pub rows: Vec<Row>,
}

/// A workload at one size.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub workload: String,
    pub suite: Suite,
    pub size: usize,
    pub ragged: bool,
    pub bytes: usize,
    pub flops: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub case: Case,
    pub family: Family,
    pub label: String,
    /// `None` for a framework, and for a kernel that did not compile.
    pub api: Option<Api>,
    /// The directives of one of our kernels.
    pub script: Option<String>,
    pub outcome: Result<Timing, String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    pub seconds: f64,
    /// Relative to the reference.
    pub error: f64,
}

impl Case {
    pub fn name(&self) -> String {
        format!("{}{}", self.workload, if self.ragged { ", ragged" } else { "" })
    }
}

impl Row {
    pub fn seconds(&self) -> Option<f64> {
        self.outcome.as_ref().ok().map(|timing| timing.seconds)
    }
}

impl Results {
    pub fn read(path: &Path) -> Result<Results> {
        let context = || format!("could not read {}", path.display());
        let text = std::fs::read_to_string(path).with_context(context)?;
        let results: Results = serde_json::from_str(&text).with_context(context)?;
        ensure!(results.version == VERSION, "{} is not of version {VERSION}", path.display());
        Ok(results)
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

    /// The seconds that moving the bytes or doing the flops takes, whichever is longer.
    pub fn floor(&self, case: &Case) -> f64 {
        let computing = self.flops_per_second.map_or(0.0, |rate| case.flops as f64 / rate);
        computing.max(case.bytes as f64 / self.bytes_per_second)
    }

    /// The share of the floor's speed that a family's fastest kernel reaches, on one back end or any.
    pub fn share(&self, case: &Case, family: Family, api: Option<Api>) -> Option<f64> {
        let rows = || {
            let rows = self.rows.iter().filter(move |row| row.case == *case);
            rows.filter(move |row| api.is_none() || row.api == api)
        };
        let tuning = family == Family::Tuned
            && !case.ragged
            && self.rows.iter().any(|row| row.family == family);
        let counted =
            rows().filter(|row| row.family == family || tuning && row.family == Family::Automatic);
        counted.filter_map(Row::seconds).reduce(f64::min).map(|seconds| self.floor(case) / seconds)
    }
}

//! The peers' OpenCL kernels, as the scripts in peers/ write them.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::fs;
use std::path::Path;

const VERSION: u32 = 1;

pub const LOOPY: &str = "loopy.json";
pub const HAND_TUNED: &str = "hand.json";

/// peers/records.py describes the fields.
#[derive(Default, Deserialize)]
pub struct Peer {
    pub workload: String,
    pub label: String,
    devices: Vec<String>,
    pub source: String,
    pub args: Vec<String>,
    pub items: Vec<usize>,
    pub tile: Vec<usize>,
    pub by_value: Vec<String>,
    pub nvidia_options: String,
    pub generation_cpu_seconds: Option<f64>,
}

impl Peer {
    /// The usual measure of bandwidth, which keeps the floor independent of our compiler.
    pub fn copy() -> Peer {
        let source = "kernel void copy(global const float4 *a, global float4 *out) {
            out[get_global_id(0)] = a[get_global_id(0)];
        }";
        Peer {
            workload: "copy".into(),
            source: source.into(),
            args: vec!["a".into(), "out".into()],
            items: vec![256],
            tile: vec![1024],
            ..Peer::default()
        }
    }
}

#[derive(Deserialize)]
struct File {
    version: u32,
    kernels: Vec<Peer>,
}

/// The kernels in a file that are meant for this kind of device.
pub fn read(path: &Path, gpu: bool) -> Result<Vec<Peer>> {
    let context =
        || format!("could not read {}, which bench/peers/generate writes", path.display());
    let text = fs::read_to_string(path).with_context(context)?;
    let File { version, mut kernels } = serde_json::from_str(&text).with_context(context)?;
    ensure!(version == VERSION, "{} has version {version}, not {VERSION}", path.display());
    kernels.retain(|peer| peer.devices.iter().any(|kind| kind == if gpu { "gpu" } else { "cpu" }));
    Ok(kernels)
}

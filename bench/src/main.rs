//! Times our operators beside their peers on one device. docs/performance.md gives the method.

#![deny(unsafe_code)]

mod chart;
mod compile;
mod contender;
mod device;
mod expansion;
mod frameworks;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod opencl;
mod options;
mod peers;
mod problem;
mod reference;
mod results;
mod run;
mod table;
mod workloads;

use anyhow::{Result, ensure};
use clap::Parser;
use options::{Command, Common};
use results::Results;
use std::fs;
use std::path::Path;

fn main() -> Result<()> {
    match Command::parse() {
        Command::Run { selection, common, contenders, ragged } => {
            let results = run::compare(&selection, &common, &contenders, ragged)?;
            finish(&common, &results, &table::summary(&results))
        }
        Command::Search { common, directory } => {
            let results = run::search(&common, &directory)?;
            finish(&common, &results, &table::ranking(&results))
        }
        Command::Expansion { selection, repeats } => expansion::measure(&selection, repeats.get()),
        Command::Launch { backends } => launch::measure(&backends),
        Command::Report { results, out } => {
            let results = Results::read(&results)?;
            publish(&out, &results, &table::summary(&results))
        }
    }
}

fn finish(common: &Common, results: &Results, table: &str) -> Result<()> {
    publish(&common.out, results, table)?;
    let failed = results.rows.iter().filter(|row| row.family.is_ours() && row.outcome.is_err());
    let failed = failed.count();
    ensure!(failed == 0, "{failed} of our kernels failed");
    Ok(())
}

fn publish(directory: &Path, results: &Results, table: &str) -> Result<()> {
    println!("{table}");
    fs::create_dir_all(directory)?;
    fs::write(directory.join("results.md"), table)?;
    fs::write(directory.join("results.json"), serde_json::to_string_pretty(results)?)?;
    Ok(svg::save(directory.join("chart.svg"), &chart::draw(results))?)
}

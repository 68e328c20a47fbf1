//! Times our operators beside their peers on one device. docs/performance.md gives the method.

#![deny(unsafe_code)]

mod arithmetic;
mod chart;
mod compile;
mod contender;
mod device;
mod expansion;
#[allow(unsafe_code)]
mod host;
#[allow(unsafe_code)]
mod launch;
mod libraries;
#[allow(unsafe_code)]
mod opencl;
mod options;
mod peers;
mod problem;
mod race;
mod reference;
mod results;
mod run;
mod table;
mod values;
mod workloads;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use options::{Command, Common};
use results::Results;
use std::fs;
use std::path::Path;

fn main() -> Result<()> {
    match Command::parse() {
        Command::Run { selection, common, contenders, ragged } => {
            finish(&common, run::suites(&selection, &common, &contenders, ragged)?, table::summary)
        }
        Command::Check { selection, backends } => race::check(&selection, &backends),
        Command::Time { files, sizes, common } => {
            finish(&common, run::files(&common, &files, &sizes)?, table::ranking)
        }
        Command::Search { common, directory } => {
            finish(&common, run::search(&common, &directory)?, table::ranking)
        }
        Command::Expansion { selection, repeats } => expansion::measure(&selection, repeats.get()),
        Command::Launch { backends } => launch::measure(&backends),
        Command::Host(options) => host::measure(options),
        Command::Report { results, out } => {
            let mut merged = Results::read(&results[0])?;
            results[1..].iter().try_for_each(|path| merged.merge(Results::read(path)?))?;
            publish(&out, merged, table::summary).map(drop)
        }
        Command::Compare { old, new } => {
            let (old, new) = (Results::read(&old)?.confirmed(), Results::read(&new)?.confirmed());
            println!("{}", table::change(&old, &new)?);
            Ok(())
        }
    }
}

fn finish(common: &Common, results: Results, table: fn(&Results) -> String) -> Result<()> {
    let results = publish(&common.out, results, table)?;
    let failed = results.rows.iter().filter(|row| row.family.is_ours() && row.outcome.is_err());
    let failed = failed.count();
    ensure!(failed == 0, "{failed} of our kernels failed");
    Ok(())
}

/// Stores all that was measured, and shows and returns what its digests confirm.
fn publish(directory: &Path, results: Results, table: fn(&Results) -> String) -> Result<Results> {
    let context = || format!("could not write to {}", directory.display());
    results.write(directory)?;
    let results = results.confirmed();
    let table = table(&results);
    println!("{table}");
    fs::write(directory.join("results.md"), table).with_context(context)?;
    svg::save(directory.join("chart.svg"), &chart::draw(&results)).with_context(context)?;
    if let Some(chart) = chart::standing(&results) {
        svg::save(directory.join("standing.svg"), &chart).with_context(context)?;
    }
    Ok(results)
}

//! Long runs of the property test.

use kernel_compiler::driver::{self, Job};
use kernel_compiler::workers::Workers;
use kernel_compiler::{report, sema, transform};
use kernel_guarantees::{Depth, Survey, draw, trial};
use kernel_ir::spec::Serves;
use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

/// A fifth of a run goes on allocation otherwise.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "\
Usage: soak [--from SEED] [--count N] [--seconds N] [--mutants] [--devices] [--oracle]
       soak --show SEED
       soak --file PATH [--mutants] [--devices]

  --from, --count  the seeds to try (default: 1000 from 0)
  --seconds        stop early after this long
  --mutants        also damage each accepted tree, and expect the verifier to notice
  --devices        also run each accepted kernel on the targets in KERNEL_TEST_TARGETS
  --oracle         also put to isl every question that reaches the solver's integer procedure
  --show           print one seed's kernel
  --file           try the kernel in a file, and print its loop trees
";

fn print_trees(source: &str) {
    for (mut program, scripts) in sema::programs(source).unwrap_or_default() {
        if transform::settle_layouts(&mut program, &scripts).is_err() {
            continue;
        }
        let job = Job { program: &program, script: scripts.first(), serves: Serves::Gpu };
        let trees: Vec<_> = match driver::schedule(&Workers::alone(), job) {
            Ok(outcome) => outcome
                .schedules
                .into_iter()
                .map(|each| (each.script, each.verified.tree().clone()))
                .collect(),
            Err(refusals) => {
                refusals.into_iter().filter_map(|each| Some((String::new(), *each.tree?))).collect()
            }
        };
        for (script, tree) in trees {
            println!("{script}{}", report::outline(&program, &tree));
        }
    }
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut args = pico_args::Arguments::from_env();
    let depth = Depth { mutants: args.contains("--mutants"), devices: args.contains("--devices") };
    let oracle = args.contains("--oracle");
    let from: u64 = args.opt_value_from_str("--from")?.unwrap_or(0);
    let count: usize = args.opt_value_from_str("--count")?.unwrap_or(1000);
    let seconds: u64 = args.opt_value_from_str("--seconds")?.unwrap_or(u64::MAX);
    let show: Option<u64> = args.opt_value_from_str("--show")?;
    let file: Option<String> = args.opt_value_from_str("--file")?;
    if !args.finish().is_empty() {
        eprint!("{USAGE}");
        return Ok(ExitCode::from(2));
    }
    if let Some(seed) = show {
        print!("{}", draw(seed));
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(path) = file {
        let source = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        print_trees(&source);
        println!("{:?}", trial(&source, depth).map_err(|failure| failure.0)?);
        return Ok(ExitCode::SUCCESS);
    }

    // A trial reports its own panics, and shrinking repeats them many times.
    std::panic::set_hook(Box::new(|_| {}));
    if oracle {
        isl_oracle::watch();
    }
    let mut survey = Survey::default();
    let start = Instant::now();
    for seed in (from..=u64::MAX).take(count).take_while(|_| start.elapsed().as_secs() < seconds) {
        if let Some(report) = survey.add(seed, depth) {
            println!("{report}");
        }
        if survey.scripts % 1000 == 0 {
            eprintln!("{} of {count}", survey.scripts);
        }
    }
    print!("{survey}");
    let compared = isl_oracle::watched();
    if oracle {
        print!("{compared}");
    }
    let passed = survey.failures.is_empty() && compared.failures() == 0;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

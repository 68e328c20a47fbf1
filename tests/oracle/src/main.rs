//! Puts random questions to the integer procedure and to isl.

use isl_oracle::{Drawn, Tally, ask, draw};
use std::error::Error;
use std::process::ExitCode;

const USAGE: &str = "\
Usage: questions [--from SEED] [--count N]
       questions --show SEED

  --from, --count  the seeds to try (default: 1000000 from 0)
  --show           print one seed's question, and the integer procedure's answer
";

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut args = pico_args::Arguments::from_env();
    let from: u64 = args.opt_value_from_str("--from")?.unwrap_or(0);
    let count: usize = args.opt_value_from_str("--count")?.unwrap_or(1_000_000);
    let show: Option<u64> = args.opt_value_from_str("--show")?;
    if !args.finish().is_empty() {
        eprint!("{USAGE}");
        return Ok(ExitCode::from(2));
    }
    if let Some(Drawn { family, polyhedron, question }) = show.map(draw) {
        println!("{family:?}: {question:?}");
        polyhedron.rows.iter().for_each(|row| println!("{row:?}"));
        let (outcome, steps) = polyhedron.ask(question);
        println!("{outcome:?} in {steps} steps");
        return Ok(ExitCode::SUCCESS);
    }

    let (mut tally, mut total, mut costliest) = (Tally::EMPTY, 0, (0, from));
    for seed in (from..=u64::MAX).take(count) {
        let failures = tally.failures();
        let steps = ask(seed, &mut tally);
        (total, costliest) = (total + steps, costliest.max((steps, seed)));
        if tally.failures() > failures {
            println!("seed {seed} FAILED");
        }
        if tally.questions() % 100_000 == 0 {
            eprintln!("{} of {count}", tally.questions());
        }
    }
    print!("{tally}");
    let mean = total / tally.questions().max(1);
    println!("{mean} steps on average, and {} for seed {}", costliest.0, costliest.1);
    Ok(if tally.failures() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

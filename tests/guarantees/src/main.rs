//! Long runs of the property test.

use kernel_compiler::driver::{self, Job};
use kernel_compiler::limits::STACK_BYTES;
use kernel_compiler::workers::Workers;
use kernel_compiler::{report, sema, transform};
use kernel_guarantees::{
    Composed, Depth, Failure, Operator, Platform, Platforms, Survey, Verdict, draw, trial,
};
use kernel_ir::spec::Serves;
use std::collections::BTreeMap;
use std::error::Error;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// A fifth of a run goes on allocation otherwise.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "\
Usage: soak [--from SEED] [--count N] [--seconds N] [CHECKS]
       soak --file PATH [CHECKS]
       soak --show SEED
       soak --composing [--schedules] [--from SEED] [--count N] [--seconds N]
       soak --operators DIR [--from SEED] [--count N]

  --from, --count  the seeds to try (default: 1000 from 0)
  --seconds        stop early after this long
  --file           try the kernel in a file, and print its loop trees
  --show           print one seed's kernel
  --composing      test calls, fusion, batches and derivatives, and with --schedules their schedules
  --operators      write each seed's ordinary operator to a file, for `kernel-bench time`

Checks, besides the interpreter's:
  --gcc N, --clang N, --pocl N, --intel N
                   take one seed in N, and run it there if it is accepted
  --devices        run each accepted kernel on the targets in KERNEL_TEST_TARGETS
  --mutants        damage each accepted tree, and expect the verifier to notice
  --oracle         put to isl every question that reaches the solver's integer procedure
";

type Outcome = Result<ExitCode, Box<dyn Error>>;

fn print_trees(source: &str) {
    let Some((mut program, scripts)) = sema::programs(source).into_iter().flatten().next() else {
        return;
    };
    if transform::settle_layouts(&mut program, &scripts).is_err() {
        return;
    }
    let job = Job { program: &program, script: scripts.first(), serves: Serves::Gpu };
    let trees: Vec<_> = match driver::schedule(&Workers::alone(), job) {
        Ok(outcome) => {
            let schedules = outcome.schedules.into_iter();
            schedules.map(|each| (each.script, each.verified.tree().clone())).collect()
        }
        Err(refusals) => {
            refusals.into_iter().filter_map(|each| Some((String::new(), *each.tree?))).collect()
        }
    };
    for (script, tree) in trees {
        println!("{script}{}", report::outline(&program, &tree));
    }
}

fn try_file(path: &str, depth: Depth, mut platforms: Platforms) -> Outcome {
    let source = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    print_trees(&source);
    let verdict = trial(&source, depth).map_err(|failure| failure.0)?;
    println!("{verdict:?}");
    if let Verdict::Accepted(_) = verdict {
        for platform in platforms.all() {
            let ran = platforms.run(platform, &source).map_err(|failure| failure.0)?;
            println!("{}: {}", platform.name(), if ran { "right" } else { "no room" });
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn soak(
    seeds: impl Iterator<Item = u64> + Send,
    mut survey: Survey,
) -> Result<Survey, Box<dyn Error>> {
    // A trial reports its own panics, and shrinking repeats them many times.
    std::panic::set_hook(Box::new(|_| {}));
    let (sender, started) = mpsc::channel();
    let work = move || {
        for seed in seeds {
            sender.send(seed).expect("the main thread listens");
            survey.add(seed).iter().for_each(|report| println!("{report}"));
            if survey.programs.is_multiple_of(1000) {
                eprintln!("before seed {}, {}", seed + 1, survey.totals());
            }
        }
        survey
    };
    std::thread::scope(|scope| {
        let worker =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        let mut current = 0;
        loop {
            match started.recv_timeout(Duration::from_secs(60)) {
                Ok(seed) => current = seed,
                Err(RecvTimeoutError::Timeout) => eprintln!("seed {current} took another minute"),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        worker.join().map_err(|panic| -> Box<dyn Error> {
            format!("seed {current}: {}", Failure::of_panic(&*panic).0).into()
        })
    })
}

fn compose(seeds: impl Iterator<Item = u64> + Send, schedules: bool) -> Outcome {
    let outcome = Workers::start(|_| {
        let mut tally = Composed::default();
        let failures = seeds.filter_map(|seed| tally.check(seed, schedules).err());
        (failures.inspect(|failure| println!("{failure}")).count(), tally)
    });
    let (failures, Composed(counts)) = outcome?;
    println!("{failures} failures. Compared: {counts:?}");
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn main() -> Outcome {
    let mut args = pico_args::Arguments::from_env();
    if let Some(name) = args.opt_value_from_str::<_, String>("--serve")? {
        let platform = Platform::ALL.into_iter().find(|platform| platform.name() == name);
        return platform.ok_or("no such platform")?.serve().map(|()| ExitCode::SUCCESS);
    }
    let (mutants, devices) = (args.contains("--mutants"), args.contains("--devices"));
    let depth = Depth { mutants, devices, only: None };
    let (composing, schedules) = (args.contains("--composing"), args.contains("--schedules"));
    let oracle = args.contains("--oracle");
    let mut periods = BTreeMap::new();
    for (platform, option) in
        Platform::ALL.into_iter().zip(["--gcc", "--clang", "--pocl", "--intel"])
    {
        let period: Option<NonZero<u64>> = args.opt_value_from_str(option)?;
        periods.extend(period.map(|period| (platform, period.get())));
    }
    let platforms = Platforms::new(std::env::current_exe()?, periods);
    let from: u64 = args.opt_value_from_str("--from")?.unwrap_or(0);
    let count: usize = args.opt_value_from_str("--count")?.unwrap_or(1000);
    let seconds: u64 = args.opt_value_from_str("--seconds")?.unwrap_or(u64::MAX);
    let show: Option<u64> = args.opt_value_from_str("--show")?;
    let file: Option<String> = args.opt_value_from_str("--file")?;
    let operators: Option<PathBuf> = args.opt_value_from_str("--operators")?;
    if !args.finish().is_empty() {
        eprint!("{USAGE}");
        return Ok(ExitCode::from(2));
    }
    if let Some(seed) = show {
        print!("{}", draw(seed));
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(folder) = operators {
        std::fs::create_dir_all(&folder)?;
        for seed in (from..u64::MAX).take(count) {
            let Operator { family, text, .. } = Operator::draw(seed);
            std::fs::write(
                folder.join(format!("{}{seed}.kernel", family.replace(' ', "_"))),
                text,
            )?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(path) = file {
        return try_file(&path, depth, platforms);
    }
    if oracle {
        isl_oracle::watch();
    }
    let start = Instant::now();
    let seeds = (from..u64::MAX).take(count).take_while(|_| start.elapsed().as_secs() < seconds);
    if composing {
        return compose(seeds, schedules);
    }
    let (survey, compared) = (soak(seeds, Survey::new(depth, platforms))?, isl_oracle::watched());
    print!("{survey}");
    if oracle {
        print!("{compared}");
    }
    let passed = survey.failures.is_empty() && compared.failures() == 0;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

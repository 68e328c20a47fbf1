//! Each workload after tuning, beside what an untuned launch runs. They are timed again afterwards.

use super::{as_expanded, milliseconds, problem, race, select, summary};
use crate::contender::Bound;
use crate::device::{Arrays, Backend};
use crate::problem::Inputs;
use crate::table;
use anyhow::{Context, Result};
use kernel_runtime::Candidate;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

pub fn measure(
    backends: &[Backend],
    names: &[String],
    scale: Option<f64>,
    time: Duration,
    log: Option<&Path>,
) -> Result<()> {
    let create =
        |path: &Path| std::fs::File::create(path).with_context(|| path.display().to_string());
    let (mut lines, mut gains, mut log) = (Vec::new(), Vec::new(), log.map(create).transpose()?);
    for backend in backends {
        let (name, queue) = (backend.api.name(), &backend.queue.with_tuning_time(time));
        for workload in select(names, backend.is_gpu())? {
            let kernel = as_expanded(&workload)?;
            let problem = problem(&workload, &kernel, backend.is_gpu(), scale)?;
            let inputs = Inputs::new(&problem);
            let bound = Bound::new(&kernel, &mut Arrays::new(queue, &inputs))?;
            let (default, start) = (kernel.chosen(queue, &bound.args())?, Instant::now());
            let tuning = kernel.tune(queue, &bound.args())?;
            let (spent, untuned) = (start.elapsed(), queue.with_candidate(default));
            let [before, after] = race([&bound.clone().batch(&untuned), &bound.batch(queue)])?;
            gains.push(before / after);
            let line = vec![
                name.into(),
                workload.name.clone(),
                milliseconds(before),
                milliseconds(after),
                format!("{:.3}", before / after),
                if tuning.winner == default { "yes" } else { "no" }.into(),
                tuning.candidates.len().to_string(),
                format!("{:.1}", spent.as_secs_f64()),
            ];
            eprintln!("{}", line.join(" "));
            lines.push(line);
            let Some(log) = &mut log else { continue };
            for (at, Candidate { script, time, .. }) in tuning.candidates.iter().enumerate() {
                let marks = [(default, " untuned"), (tuning.winner, " winner")];
                let marks =
                    String::from_iter(marks.iter().filter(|mark| mark.0 == at).map(|mark| mark.1));
                writeln!(
                    log,
                    "// {} on {name}, candidate {at}{marks}: {time:?}\n{script}",
                    workload.name
                )?;
            }
        }
    }
    let titles = [
        "Back end",
        "Workload",
        "Untuned, ms",
        "Tuned, ms",
        "Gain",
        "Same script",
        "Schedules timed",
        "Tuning, s",
    ];
    println!("{}\n{}", table::markdown(&titles, lines), summary(&gains));
    Ok(())
}

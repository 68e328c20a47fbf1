//! Each automatic variant's estimate, what limits it, and when a launch chooses it.

use kernel_ir::Machine;
use kernel_ir::estimate::Estimate;
use kernel_ir::usage::preferred;

pub struct Choice<'a> {
    pub script: &'a str,
    pub estimate: &'a Estimate,
    /// Whether the machine has room for it.
    pub fits: bool,
}

/// `samples` are sizes, each with its text and its machine.
pub fn variants(choices: &[Choice], samples: &[(String, &[i64], Machine)]) -> Vec<String> {
    let fitting = Vec::from_iter((0..choices.len()).filter(|at| choices[*at].fits));
    let chosen = |(_, sizes, machine): &(String, &[i64], Machine)| {
        let cycles = fitting.iter().map(|at| choices[*at].estimate.time(machine, sizes).cycles);
        preferred(cycles).map(|best| fitting[best])
    };
    let chosen = Vec::from_iter(samples.iter().map(chosen));
    let mut lines = Vec::new();
    for (at, choice) in choices.iter().enumerate() {
        let show = |(text, sizes, machine): &(String, &[i64], Machine)| {
            let (time, rate) =
                (choice.estimate.time(machine, sizes), machine.cycles_per_microsecond);
            format!(
                "  {}{}{:.0} µs, {:.1} times the floor, limited by {}",
                text,
                if text.is_empty() { "" } else { ": " },
                time.cycles / rate as f64,
                time.cycles / time.floor.max(1.0),
                time.limit().text(),
            )
        };
        let own = samples.iter().zip(&chosen).filter(|(_, chosen)| **chosen == Some(at));
        let own = Vec::from_iter(own.map(|(sample, _)| show(sample)));
        lines.push(match own.is_empty() {
            true => format!("Candidate {at}, for `tune` and for devices with less room"),
            false => format!("Candidate {at}, chosen at sizes such as"),
        });
        lines.extend(if own.is_empty() {
            samples.first().map(show).into_iter().collect()
        } else {
            own
        });
        lines.extend(choice.script.lines().filter(|_| at > 0).map(|line| format!("    {line}")));
    }
    lines
}

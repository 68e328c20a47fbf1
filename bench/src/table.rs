//! Results as Markdown.

use crate::device::Api;
use crate::results::{Case, Family, Results, Row};
use crate::workloads::Suite;

/// A family on one back end, or on whichever it has.
type Column = (Family, Option<Api>);

/// For each suite, every family's share of the floor's speed, then the ratios between families.
pub fn summary(results: &Results) -> String {
    let mut parts = vec![heading(results)];
    for suite in Suite::ALL {
        let mut cases = results.cases();
        cases.retain(|case| case.suite == suite);
        if !cases.is_empty() {
            parts.push(shares(results, &cases));
            cases.retain(|case| !case.ragged);
            parts.extend(ratios(results, &cases));
        }
    }
    parts.extend(failures(results));
    parts.join("\n")
}

/// Every kernel, fastest first within its workload.
pub fn ranking(results: &Results) -> String {
    let mut lines = Vec::new();
    for case in results.cases() {
        let rows = results.rows.iter().filter(|row| row.case == *case);
        let mut timed: Vec<_> = rows.filter_map(|row| Some((row.seconds()?, row))).collect();
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        lines.extend(timed.into_iter().map(|(seconds, row)| {
            let (api, share) = (row.api.map_or("", Api::name), results.floor(case) / seconds);
            vec![case.name(), row.label.clone(), api.into(), milliseconds(seconds), percent(share)]
        }));
    }
    let table = markdown(&["Workload", "Schedule", "Back end", "ms", "Share"], lines);
    [heading(results), table].into_iter().chain(failures(results)).collect::<Vec<_>>().join("\n")
}

fn heading(results: &Results) -> String {
    let rate = results.flops_per_second.map(|rate| format!(" and {:.1} TFLOP/s", rate / 1e12));
    format!(
        "{}, scale {}. Shares are of the speed of the floor: {:.0} GB/s{}.\n",
        results.device,
        results.scale,
        results.bytes_per_second / 1e9,
        rate.unwrap_or_default()
    )
}

fn title((family, api): Column) -> String {
    api.map_or(family.name().into(), |api| format!("{}, {}", family.name(), api.name()))
}

fn shares(results: &Results, cases: &[&Case]) -> String {
    let columns = Family::all().iter().flat_map(|family| match family.is_ours() {
        true => Api::ALL.map(|api| (*family, Some(api))).to_vec(),
        false => vec![(*family, None)],
    });
    let share = |case, (family, api): Column| results.share(case, family, api);
    let columns: Vec<Column> =
        columns.filter(|column| cases.iter().any(|case| share(case, *column).is_some())).collect();
    let lines = cases.iter().map(|case| {
        let cells =
            columns.iter().map(|column| share(case, *column).map_or(String::new(), percent));
        [case.name(), milliseconds(results.floor(case))].into_iter().chain(cells).collect()
    });
    let titles = ["Workload".into(), "Floor, ms".into()].into_iter();
    markdown(&titles.chain(columns.iter().copied().map(title)).collect::<Vec<_>>(), lines.collect())
}

fn ratios(results: &Results, cases: &[&Case]) -> Option<String> {
    use Family::{Automatic, Hand, Loopy, Scheduled, Tuned};
    let families = [
        (Automatic, Scheduled),
        (Tuned, Scheduled),
        (Automatic, Loopy),
        (Scheduled, Loopy),
        (Scheduled, Hand),
    ];
    let apis =
        [Scheduled, Automatic].map(|ours| [Api::Cuda, Api::Opencl].map(|api| (ours, Some(api))));
    let pairs = families.map(|(a, b)| [(a, None), (b, None)]).into_iter().chain(apis);
    let line = |[a, b]: [Column; 2]| {
        let ratio = |case| Some(results.share(case, a.0, a.1)? / results.share(case, b.0, b.1)?);
        let ratios: Vec<_> = cases.iter().filter_map(|case| Some((ratio(case)?, case))).collect();
        let (least, case) = ratios.iter().min_by(|x, y| x.0.total_cmp(&y.0))?;
        let mean = ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / ratios.len() as f64;
        let least = format!("{least:.2} ({})", case.name());
        Some(vec![title(a), title(b), format!("{:.2}", mean.exp()), least])
    };
    let lines: Vec<_> = pairs.filter_map(line).collect();
    (!lines.is_empty()).then(|| markdown(&["Speed of", "Over", "Geometric mean", "Least"], lines))
}

fn failures(results: &Results) -> Option<String> {
    let line = |row: &Row| {
        let why = row.outcome.as_ref().err()?.lines().next().unwrap_or_default();
        let who = format!("{} {}", title((row.family, row.api)), row.label);
        Some(format!("- {}, {}: {why}\n", row.case.name(), who.trim_end()))
    };
    let lines: String = results.rows.iter().filter_map(line).collect();
    (!lines.is_empty()).then(|| format!("Not timed:\n\n{lines}"))
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.3}", 1e3 * seconds)
}

/// Padded, so that it reads in a terminal too.
pub fn markdown(titles: &[impl ToString], mut lines: Vec<Vec<String>>) -> String {
    lines.insert(0, titles.iter().map(ToString::to_string).collect());
    let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).fold(3, usize::max);
    let widths: Vec<usize> = (0..titles.len()).map(width).collect();
    lines.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let line = |cells: &Vec<String>| {
        let cells = cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"));
        format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
    };
    lines.iter().map(line).collect()
}

//! Results as Markdown.

use crate::device::Api;
use crate::results::{Case, Family, Results, Row, Side};
use crate::workloads::composed;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

/// For each suite: how we stand beside the best peer, everyone's share of the floor's speed, and
/// the mean ratios.
pub fn summary(results: &Results) -> String {
    let (mut parts, all) = (vec![heading(results)], results.cases());
    for suite in all.chunk_by(|a, b| a.suite == b.suite) {
        let whole: Vec<&Case> = suite.iter().copied().filter(|case| !case.ragged).collect();
        parts.push(format!("## {}\n", suite[0].suite.name()));
        parts.extend(standing(results, &whole));
        parts.extend(costs(results, &whole));
        parts.push(floor_shares(results, suite));
        parts.extend(means(results, &whole));
    }
    parts.extend(unchecked(results));
    parts.extend(failures(results));
    parts.join("\n")
}

/// Names the workloads whose kernels were timed with no sample to check them on.
fn unchecked(results: &Results) -> Option<String> {
    let lacks_check = |row: &&Row| {
        row.family.is_ours() && row.outcome.as_ref().is_ok_and(|own| own.error.is_none())
    };
    let names =
        BTreeSet::from_iter(results.rows.iter().filter(lacks_check).map(|row| &*row.case.workload));
    let list = Vec::from_iter(names).join(", ");
    (!list.is_empty()).then(|| format!("Not checked against a reference at small sizes: {list}.\n"))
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
            let name = if row.family.is_ours() { "" } else { row.family.name() };
            let label = format!("{name} {}", row.label).trim().into();
            let estimate =
                cell(row.outcome.as_ref().ok().and_then(|own| own.estimate), milliseconds);
            vec![case.name(), label, api.into(), milliseconds(seconds), estimate, percent(share)]
        }));
    }
    let table =
        markdown(&["Workload", "Schedule", "Back end", "ms", "Estimate", "Of the floor"], lines);
    [heading(results), table]
        .into_iter()
        .chain(unchecked(results))
        .chain(failures(results))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The speed of our default schedules in `new` over that in `old`.
pub fn change(old: &Results, new: &Results) -> Result<String> {
    old.ensure_same_device(&new.device)?;
    let ratio = |case: &Case, side| {
        let earlier = old.cases().into_iter().find(|earlier| earlier.is_like(case))?;
        Some(old.seconds(earlier, side)? / new.seconds(case, side)?)
    };
    let cases = new.cases();
    let sides = [Family::Scheduled, Family::Automatic].into_iter().flat_map(on_each_api);
    let sides = with_figures(sides, &cases, ratio);
    ensure!(!sides.is_empty(), "the two runs timed none of our kernels at the same size");
    let lines = cases.iter().map(|case| {
        let cells = sides.iter().map(|side| cell(ratio(case, *side), |x| format!("{x:.3}")));
        [case.name()].into_iter().chain(cells).collect()
    });
    let titles: Vec<_> = ["Workload".into()].into_iter().chain(sides.iter().map(title)).collect();
    let line = |side: &Side| mean(title(side), "The old run".into(), &cases, |x| ratio(x, *side));
    let means = markdown(&MEAN_TITLES, sides.iter().filter_map(line).collect());
    Ok(format!("{}\n{means}", markdown(&titles, lines.collect())))
}

fn heading(results: &Results) -> String {
    let rates = results.flops_per_second.iter();
    let rates =
        rates.map(|(ty, rate)| format!(", {} TFLOP/s in {}", digits(rate / 1e12, 3), ty.name()));
    let versions =
        results.versions.iter().map(|(family, text)| format!("{} {text}. ", family.name()));
    let heading = format!(
        "{}{}. The floor: {} GB/s{}. {}",
        results.device,
        cell(results.scale, |scale| format!(", scale {scale}")),
        digits(results.bandwidth() / 1e9, 3),
        rates.collect::<String>(),
        versions.collect::<String>()
    );
    format!("{}\n", heading.trim_end())
}

fn title(side: &Side) -> String {
    match side {
        Side::Of(family, None) => family.name().into(),
        Side::Of(family, Some(api)) => format!("{}, {}", family.name(), api.name()),
        Side::BestPeer => "Best peer".into(),
    }
}

fn on_each_api(family: Family) -> [Side; 3] {
    Api::ALL.map(|api| Side::Of(family, Some(api)))
}

fn with_figures(
    sides: impl IntoIterator<Item = Side>,
    cases: &[&Case],
    figure: impl Fn(&Case, Side) -> Option<f64>,
) -> Vec<Side> {
    sides.into_iter().filter(|side| cases.iter().any(|x| figure(x, *side).is_some())).collect()
}

/// With no schedule. A share is the best peer's time over ours.
fn standing(results: &Results, cases: &[&Case]) -> Option<String> {
    let share = |case: &Case, side| results.ratio(case, side, Side::BestPeer);
    let ours = with_figures(on_each_api(Family::Automatic), cases, share);
    let lines = cases.iter().map(|case| {
        let best = results.fastest(case, Side::BestPeer);
        let times = ours.iter().chain([&Side::BestPeer]);
        let mut line = vec![case.name()];
        line.extend(times.map(|side| cell(results.seconds(case, *side), milliseconds)));
        line.push(best.map_or("", |row| row.family.name()).into());
        line.extend(ours.iter().map(|side| cell(share(case, *side), |x| digits(x, 2))));
        line
    });
    let mut titles = vec!["Workload".into()];
    titles.extend(ours.iter().chain([&Side::BestPeer]).map(|side| format!("{}, ms", title(side))));
    titles.push("Peer".into());
    titles.extend(ours.iter().map(|side| title(side).replace(Family::Automatic.name(), "Share")));
    (!ours.is_empty()).then(|| markdown(&titles, lines.collect()))
}

/// The time of each composed kernel over that of the plain one that it is measured by.
fn costs(results: &Results, cases: &[&Case]) -> Option<String> {
    let named = |name: &str| cases.iter().find(|case| case.workload == name);
    let line = |(name, yardstick, launches): &(&str, &str, usize), side| {
        let own = results.seconds(named(name)?, side)?;
        let plain =
            *launches as f64 * results.seconds(named(&composed::plain(yardstick))?, side)?;
        let by = format!("{launches} × {yardstick}");
        Some(vec![name.to_string(), title(&side), by, milliseconds(plain), digits(own / plain, 3)])
    };
    let sides = on_each_api(Family::Automatic);
    let lines = composed::YARDSTICKS.iter().flat_map(|each| sides.map(|side| line(each, side)));
    let lines = Vec::from_iter(lines.flatten());
    (!lines.is_empty())
        .then(|| markdown(&["Workload", "Schedule", "Beside", "Its ms", "Cost"], lines))
}

fn floor_shares(results: &Results, cases: &[&Case]) -> String {
    let sides = Family::all().iter().flat_map(|family| match family.is_ours() {
        true => on_each_api(*family).to_vec(),
        false => vec![Side::Of(*family, None)],
    });
    let sides = with_figures(sides, cases, |case, side| results.share(case, side));
    let lines = cases.iter().map(|case| {
        let cells = sides.iter().map(|side| cell(results.share(case, *side), percent));
        [case.name(), milliseconds(results.floor(case))].into_iter().chain(cells).collect()
    });
    let titles = ["Workload".into(), "Floor, ms".into()].into_iter();
    markdown(&titles.chain(sides.iter().map(title)).collect::<Vec<_>>(), lines.collect())
}

const MEAN_TITLES: [&str; 7] =
    ["Speed of", "Over", "Workloads", "Geometric mean", "Worst", "Under a half", "Ahead"];

fn means(results: &Results, cases: &[&Case]) -> Option<String> {
    use Family::{Automatic, Hand, Loopy, Scheduled, Tuned};
    let shares = on_each_api(Automatic).map(|ours| [ours, Side::BestPeer]);
    let families = [
        [Tuned, Automatic],
        [Automatic, Scheduled],
        [Automatic, Loopy],
        [Scheduled, Loopy],
        [Scheduled, Hand],
    ];
    let families = families.map(|pair| pair.map(|family| Side::Of(family, None)));
    let apis =
        [Scheduled, Automatic].map(|x| [Api::Cuda, Api::Opencl].map(|api| Side::Of(x, Some(api))));
    let line = |[a, b]: [Side; 2]| mean(title(&a), title(&b), cases, |x| results.ratio(x, a, b));
    let lines: Vec<_> = shares.into_iter().chain(families).chain(apis).filter_map(line).collect();
    (!lines.is_empty()).then(|| markdown(&MEAN_TITLES, lines))
}

fn mean(
    of: String,
    over: String,
    cases: &[&Case],
    ratio: impl Fn(&Case) -> Option<f64>,
) -> Option<Vec<String>> {
    let ratios: Vec<_> = cases.iter().filter_map(|case| Some((ratio(case)?, case))).collect();
    let (least, case) = ratios.iter().min_by(|x, y| x.0.total_cmp(&y.0))?;
    let mean = ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / ratios.len() as f64;
    let count = |test: fn(f64) -> bool| ratios.iter().filter(|x| test(x.0)).count().to_string();
    Some(vec![
        of,
        over,
        format!("{} of {}", ratios.len(), cases.len()),
        digits(mean.exp(), 3),
        format!("{} ({})", digits(*least, 2), case.name()),
        count(|ratio| ratio < 0.5),
        count(|ratio| ratio > 1.0),
    ])
}

/// A contender that fails for one reason throughout takes one line.
fn failures(results: &Results) -> Option<String> {
    let mut groups: Vec<((String, &str), Vec<String>)> = Vec::new();
    for row in &results.rows {
        let Err(why) = &row.outcome else { continue };
        let who = format!("{} {}", title(&Side::Of(row.family, row.api)), row.label);
        let key = (who.trim_end().into(), why.lines().next().unwrap_or_default());
        match groups.iter_mut().find(|group| group.0 == key) {
            Some((_, cases)) => cases.push(row.case.name()),
            None => groups.push((key, vec![row.case.name()])),
        }
    }
    let lines =
        groups.iter().map(|((who, why), on)| format!("- {who} on {}: {why}\n", on.join("; ")));
    (!groups.is_empty()).then(|| format!("Not timed:\n\n{}", lines.collect::<String>()))
}

fn cell(figure: Option<f64>, show: impl Fn(f64) -> String) -> String {
    figure.map(show).unwrap_or_default()
}

/// At least this many significant digits.
fn digits(value: f64, count: i32) -> String {
    let places = (count - 1 - value.log10().floor().clamp(-9.0, 9.0) as i32).max(0);
    format!("{value:.*}", places as usize)
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn milliseconds(seconds: f64) -> String {
    digits(1e3 * seconds, 3)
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

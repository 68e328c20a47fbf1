//! The workloads that have peers, as bars.

use crate::device::Api;
use crate::results::{Case, Family, Results, Side};
use svg::node::element::{Group, Line, Rectangle, Text};
use svg::{Document, Node};

/// Ours are blue, and the rest can be told apart without red and green.
const SERIES: [(Family, &str, &str); 10] = [
    (Family::Scheduled, "kernel!, scheduled", "#08519c"),
    (Family::Automatic, "kernel!, automatic", "#56b4e9"),
    (Family::Hand, "Hand-written OpenCL", "#8c8c8c"),
    (Family::Loopy, "Loopy", "#e69f00"),
    (Family::Jax, "JAX", "#cc79a7"),
    (Family::Torch, "PyTorch", "#009e73"),
    (Family::TorchCompile, "torch.compile", "#d55e00"),
    (Family::Numpy, "NumPy", "#f0e442"),
    (Family::Halide, "Halide", "#5d3a9b"),
    (Family::Libceed, "libCEED", "#333333"),
];

const WIDTH: f64 = 980.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = WIDTH - 12.0;
const HEADING: f64 = 60.0;
const GROUPS_IN_A_ROW: usize = 9;

/// A workload, and each contender's share and colour.
type Bars<'a> = (&'a Case, Vec<(f64, &'static str)>);

pub fn draw(results: &Results) -> Document {
    let mut cases = results.cases();
    cases.retain(|case| !case.ragged);
    let has_peer = |case: &&Case| results.seconds(case, Side::BestPeer).is_some();
    if cases.iter().any(has_peer) {
        cases.retain(has_peer);
    }
    let bars = |case| -> Bars {
        let bar =
            |(family, _, colour)| Some((results.share(case, Side::Of(family, None))?, colour));
        (case, SERIES.into_iter().filter_map(bar).collect())
    };
    let groups: Vec<Bars> = cases.into_iter().map(bars).collect();
    let rows = groups.chunks(GROUPS_IN_A_ROW);
    let row_height = if rows.len() > 1 { 200.0 } else { 320.0 };
    let height = HEADING + row_height * rows.len() as f64;

    let title =
        format!("Speed on {}, as a share of the floor's (higher is better)", results.device);
    let mut chart = page(height, title);
    let mut x = LEFT;
    for (_, name, colour) in SERIES {
        if groups.iter().flat_map(|group| &group.1).any(|bar| bar.1 == colour) {
            chart.append(rectangle(x, 39.0, 12.0, 12.0, colour));
            chart.append(text(x + 17.0, 50.0, "start", name));
            x += 36.0 + 7.0 * name.len() as f64;
        }
    }
    for (position, groups) in rows.enumerate() {
        let top = HEADING + row_height * position as f64;
        chart.append(row(groups, top + 20.0, top + row_height - 32.0));
    }
    chart
}

fn row(groups: &[Bars], top: f64, bottom: f64) -> Group {
    let highest = groups.iter().flat_map(|group| &group.1).map(|bar| bar.0).fold(1.0, f64::max);
    let y = |share: f64| bottom - (bottom - top) * share / highest;
    let mut row = Group::new();
    for percent in [0, 25, 50, 75, 100] {
        add_level(&mut row, y(f64::from(percent) / 100.0), format!("{percent}%"));
    }
    let pitch = (RIGHT - LEFT) / GROUPS_IN_A_ROW as f64;
    let width = pitch / (groups.iter().map(|group| group.1.len()).fold(5, usize::max) as f64 + 0.6);
    for (position, (case, bars)) in groups.iter().enumerate() {
        let centre = LEFT + pitch * (position as f64 + 0.5);
        row.append(text(centre, bottom + 20.0, "middle", &case.workload));
        for (slot, (share, colour)) in bars.iter().enumerate() {
            let (x, top) = (centre + width * (slot as f64 - bars.len() as f64 / 2.0), y(*share));
            row.append(rectangle(x + 0.5, top, width - 1.0, bottom - top, colour));
            let label = text(x + width / 2.0, top - 3.0, "middle", format!("{:.0}", 100.0 * share));
            row.append(label.set("font-size", 9));
        }
    }
    row
}

/// Each workload with no schedule beside its best peer, from the furthest ahead, on a logarithmic scale.
pub fn standing(results: &Results) -> Option<Document> {
    let ours = Side::Of(
        Family::Automatic,
        results.rows.iter().any(|row| row.api == Some(Api::Cuda)).then_some(Api::Cuda),
    );
    let cases = results.cases().into_iter().filter(|case| !case.ragged);
    let mut shares = Vec::from_iter(
        cases.filter_map(|case| Some((results.ratio(case, ours, Side::BestPeer)?, case))),
    );
    shares.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (most, least) =
        (shares.first()?.0.log2().ceil().max(1.0), shares.last()?.0.log2().floor().min(-1.0));
    let (top, bottom, height) = (HEADING, HEADING + 170.0, HEADING + 260.0);
    let y = |share: f64| bottom - (bottom - top) * (share.log2() - least) / (most - least);
    let title = format!("Speed with no schedule on {}, over the best library's", results.device);
    let mut chart = page(height, title);
    for share in (least as i32..=most as i32).map(|power| 2f64.powi(power)) {
        add_level(&mut chart, y(share), format!("{share}×"));
    }
    let pitch = (RIGHT - LEFT) / shares.len() as f64;
    for (position, (share, case)) in shares.into_iter().enumerate() {
        let (centre, high) = (LEFT + pitch * (position as f64 + 0.5), y(share.max(1.0)));
        let colour = if share < 1.0 { "#e69f00" } else { "#08519c" };
        chart.append(rectangle(
            centre - 0.4 * pitch,
            high,
            0.8 * pitch,
            y(share.min(1.0)) - high,
            colour,
        ));
        chart.append(
            text(
                centre,
                high - 4.0,
                "middle",
                format!("{share:.*}", 2 - usize::from(share >= 1.0)),
            )
            .set("font-size", 10),
        );
        let turned = format!("rotate(-50 {} {})", rounded(centre), rounded(bottom + 12.0));
        chart.append(
            text(centre, bottom + 12.0, "end", &case.workload)
                .set("font-size", 12)
                .set("transform", turned),
        );
    }
    Some(chart)
}

fn page(height: f64, title: String) -> Document {
    Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("font-family", "sans-serif")
        .set("font-size", 13)
        .add(rectangle(0.0, 0.0, WIDTH, height, "white"))
        .add(text(LEFT, 24.0, "start", title).set("font-size", 16))
}

fn add_level(chart: &mut impl Node, y: f64, label: String) {
    let line = Line::new().set("x1", LEFT).set("x2", RIGHT).set("stroke", "#dddddd");
    chart.append(line.set("y1", rounded(y)).set("y2", rounded(y)));
    chart.append(text(LEFT - 6.0, y + 4.0, "end", label));
}

fn rounded(length: f64) -> String {
    format!("{length:.1}")
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    let placed = Rectangle::new().set("x", rounded(x)).set("y", rounded(y));
    placed.set("width", rounded(width)).set("height", rounded(height)).set("fill", colour)
}

fn text(x: f64, y: f64, anchor: &str, content: impl Into<String>) -> Text {
    Text::new(content).set("x", rounded(x)).set("y", rounded(y)).set("text-anchor", anchor)
}

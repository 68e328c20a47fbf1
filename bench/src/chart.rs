//! The main suite as grouped bars.

use crate::results::{Family, Results};
use crate::workloads::Suite;
use svg::node::element::{Line, Rectangle, Text};
use svg::{Document, Node};

/// Ours are blue, and the rest can be told apart without red and green.
const SERIES: [(Family, &str, &str); 6] = [
    (Family::Scheduled, "kernel!, scheduled", "#08519c"),
    (Family::Automatic, "kernel!, automatic", "#56b4e9"),
    (Family::Hand, "Hand-written OpenCL", "#8c8c8c"),
    (Family::Loopy, "Loopy", "#e69f00"),
    (Family::Jax, "JAX", "#cc79a7"),
    (Family::Cublas, "cuBLAS", "#009e73"),
];

const WIDTH: f64 = 980.0;
const HEIGHT: f64 = 380.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = WIDTH - 12.0;
const TOP: f64 = 80.0;
const BOTTOM: f64 = HEIGHT - 32.0;

pub fn draw(results: &Results) -> Document {
    let mut cases = results.cases();
    cases.retain(|case| case.suite == Suite::Main && !case.ragged);
    let bars = |case| -> Vec<(f64, &str)> {
        let bar = |(family, _, colour)| Some((results.share(case, family, None)?, colour));
        SERIES.into_iter().filter_map(bar).collect()
    };
    let groups: Vec<_> = cases.iter().map(|case| bars(case)).collect();
    let highest = groups.iter().flatten().map(|bar| bar.0).fold(1.0, f64::max);
    let y = |share: f64| BOTTOM - (BOTTOM - TOP) * share / highest;

    let mut chart = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, HEIGHT))
        .set("font-family", "sans-serif")
        .set("font-size", 13)
        .add(rectangle(0.0, 0.0, WIDTH, HEIGHT, "white"));
    let title =
        format!("Speed on {}, as a share of the floor's (higher is better)", results.device);
    chart.append(text(LEFT, 24.0, "start", title).set("font-size", 16));

    let mut x = LEFT;
    for (_, name, colour) in SERIES {
        if groups.iter().flatten().any(|bar| bar.1 == colour) {
            chart.append(rectangle(x, 39.0, 12.0, 12.0, colour));
            chart.append(text(x + 17.0, 50.0, "start", name));
            x += 40.0 + 7.0 * name.len() as f64;
        }
    }
    for percent in [0, 25, 50, 75, 100] {
        let level = y(f64::from(percent) / 100.0);
        let line = Line::new().set("x1", LEFT).set("x2", RIGHT).set("y1", level).set("y2", level);
        chart.append(line.set("stroke", "#dddddd"));
        chart.append(text(LEFT - 6.0, level + 4.0, "end", format!("{percent}%")));
    }

    let pitch = (RIGHT - LEFT) / cases.len() as f64;
    let width = pitch / (groups.iter().map(Vec::len).fold(5, usize::max) as f64 + 0.6);
    for (position, (case, bars)) in cases.iter().zip(&groups).enumerate() {
        let centre = LEFT + pitch * (position as f64 + 0.5);
        chart.append(text(centre, BOTTOM + 20.0, "middle", &case.workload));
        for (slot, (share, colour)) in bars.iter().enumerate() {
            let (x, top) = (centre + width * (slot as f64 - bars.len() as f64 / 2.0), y(*share));
            chart.append(rectangle(x + 0.5, top, width - 1.0, BOTTOM - top, colour));
            let label = text(x + width / 2.0, top - 3.0, "middle", format!("{:.0}", 100.0 * share));
            chart.append(label.set("font-size", 9));
        }
    }
    chart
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

//! The kinds of operator.

use super::{AxisId, Writer, index, indices};

type Family = (&'static str, fn(&mut Writer));

pub const ALL: [Family; 9] = [
    ("contraction", contraction),
    ("reduction", reduction),
    ("map", map),
    ("stencil", stencil),
    ("element operator", element_operator),
    ("contraction", contraction),
    ("all pairs", all_pairs),
    ("gather or scatter", indirect),
    ("recurrence", recurrence),
];

fn contraction(w: &mut Writer) {
    let counts =
        [w.pick(&[0, 0, 1]), w.pick(&[1, 1, 2]), w.pick(&[0, 1, 1, 2]), w.pick(&[1, 1, 2])];
    let all = w.some_axes(counts.iter().sum());
    let mut left = &w.shuffled(&all, 70)[..];
    let [batch, rows, columns, terms] =
        counts.map(|count| left.split_off(..count).unwrap().to_vec());
    let first = w.shuffled(&[&batch[..], &rows, &terms].concat(), 50);
    let second = w.shuffled(&[&batch[..], &terms, &columns].concat(), 50);
    let results = w.shuffled(&[batch, rows, columns].concat(), 25);
    let (a, b) = (w.input("a", &first), w.input("b", &second));
    w.nests.push((all, 1.0));
    w.store(&results, &format!("sum([{}], {a} * {b})", indices(&terms)));
}

fn reduction(w: &mut Writer) {
    let rank = w.rng.usize(2..=4);
    let axes = w.some_axes(rank);
    let axes = w.shuffled(&axes, 80);
    let (mut kept, a) = (axes.clone(), w.input("a", &axes));
    let count = w.rng.usize(1..rank);
    let terms = Vec::from_iter((0..count).map(|_| kept.remove(w.rng.usize(..kept.len()))));
    let term = match w.rng.u32(..3) {
        0 => format!("{a} * {a}"),
        1 => format!("{a} * {}", w.input("weight", &terms[..1])),
        _ => a,
    };
    let op = w.pick(&["sum", "sum", "reduce_max"]);
    w.nests.push((axes, 1.0));
    w.store(&kept, &format!("{op}([{}], {term})", indices(&terms)));
}

fn map(w: &mut Writer) {
    let rank = w.rng.usize(1..=4);
    let axes = w.some_axes(rank);
    let axes = w.shuffled(&axes, 80);
    let order = w.shuffled(&axes, 60);
    let mut value = w.input("a", &order);
    if w.chance(50) {
        let order = w.shuffled(&axes, 30);
        let from = w.rng.usize(..rank);
        value = format!("{value} * {}", w.input("b", &order[from..]));
    }
    w.store(&axes, &value);
}

fn stencil(w: &mut Writer) {
    let (rank, radius, edges) = (w.rng.usize(1..=3), w.pick(&[1, 1, 2, 4]), w.rng.u32(..3));
    let axes = Vec::from_iter((0..rank).map(|_| w.long()));
    let is_twice = edges == 0 && w.chance(40);
    let margin = if edges == 0 { 2 * radius * (1 + i64::from(is_twice)) } else { 0 };
    w.input_with_margin("u", &axes, margin);
    if edges == 2 {
        w.body.extend(axes.iter().map(|axis| format!("assume n{axis} >= {radius};")));
    }
    let star = |name: &str, [open, close]: [char; 2], names: &[String]| {
        let shifts = (0..rank).flat_map(|axis| (-radius..=radius).map(move |by| (axis, by)));
        let points = shifts.filter(|(axis, by)| *by != 0 || *axis == 0).map(|(along, by)| {
            let at = names.iter().enumerate().map(|(axis, i)| {
                match (if axis == along { by } else { 0 }, edges) {
                    (by, 0) => format!("{i} + {}", by + radius),
                    (0, _) => i.clone(),
                    (by, 1) => format!("clamp({i} + {by}, 0, n{axis} - 1)"),
                    (by, _) => format!("mod_floor({i} + {by}, n{axis})"),
                }
            });
            format!("{} * {name}{open}{}{close}", 2 + by.abs(), Vec::from_iter(at).join(", "))
        });
        Vec::from_iter(points).join(" + ")
    };
    let own = Vec::from_iter(axes.iter().map(|axis| index(*axis)));
    let mut value = star("u", ['[', ']'], &own);
    if is_twice {
        let params = Vec::from_iter((0..rank).map(|axis| format!("p{axis}")));
        w.body.push(format!("once({}) := {};", params.join(", "), star("u", ['[', ']'], &params)));
        value = star("once", ['(', ')'], &own);
    }
    let points = (2 * radius * rank as i64 + 1) * (1 + i64::from(is_twice));
    w.nests.push((axes.clone(), points as f64));
    w.store(&axes, &value);
}

/// One matrix along each axis of each element in turn.
fn element_operator(w: &mut Writer) {
    let (rank, nodes) = (w.rng.usize(2..=3), w.rng.i64(3..=11));
    let points = nodes + w.pick(&[0, 1, 2]);
    let element = w.long();
    let [from, to] =
        [nodes, points].map(|length| Vec::from_iter((0..rank).map(|_| w.axis(Some(length), true))));
    let with_element = |axes: &[AxisId]| [&[element], axes].concat();
    w.input("B", &[to[0], from[0]]);
    let is_gathered = w.chance(35);
    let mut value = match is_gathered {
        true => {
            let node = w.neighbours("node", &with_element(&from));
            w.input("u", &[element]);
            format!("u[{node}]")
        }
        false => w.input("u", &with_element(&from)),
    };
    let mut axes = from.clone();
    for axis in (0..rank).rev() {
        axes[axis] = to[axis];
        let (own, summed) = (index(to[axis]), index(from[axis]));
        let named = |text: String| {
            axes.iter().fold(text, |text, axis| text.replace(&index(*axis), &format!("p{axis}")))
        };
        let rule = format!(
            "along{axis}({}) := sum({summed}, B[{own}, {summed}] * {value});",
            indices(&axes)
        );
        w.body.push(named(rule));
        value = format!("along{axis}({})", indices(&axes));
        w.nests.push((with_element(&axes), nodes as f64));
    }
    let results = with_element(&to);
    if w.chance(50) {
        value = format!("{} * {value}", w.input("weight", &results));
    }
    w.store(&results, &value);
}

fn all_pairs(w: &mut Writer) {
    let (targets, sources) = (w.long(), if w.chance(25) { w.short() } else { w.long() });
    let dimensions = w.rng.i64(2..=4);
    let coordinate = w.axis(Some(dimensions), true);
    let is_planar = w.chance(50);
    let order = |point| if is_planar { [coordinate, point] } else { [point, coordinate] };
    let (x, y) = (w.input("x", &order(targets)), w.input("y", &order(sources)));
    let distance = format!("sum({}, ({x} - {y}) * ({x} - {y}))", index(coordinate));
    w.nests.push((vec![targets, sources, coordinate], 2.0));
    let (over, charge) = (index(sources), w.input("charge", &[sources]));
    match w.rng.u32(..3) {
        0 => w.store(&[targets], &format!("reduce_min({over}, {distance} - {charge})")),
        1 => w.store(&[targets], &format!("sum({over}, {charge} * max(9 - {distance}, 0))")),
        _ => w.store(&[targets, sources], &format!("{charge} * {distance}")),
    }
}

fn indirect(w: &mut Writer) {
    let (row, entry, component) = (w.long(), w.short(), w.short());
    let fields = &[component][..w.rng.usize(..2)];
    let which = w.neighbours("which", &[row, entry]);
    let (all, results) = ([&[row, entry], fields].concat(), [&[row], fields].concat());
    let chosen = [which].into_iter().chain(fields.iter().map(|axis| index(*axis)));
    let chosen = Vec::from_iter(chosen).join(", ");
    w.input("scale", &[component]);
    w.nests.push((all.clone(), 1.0));
    match w.rng.u32(..3) {
        0 => {
            let value = w.input("a", &all);
            w.output("out", &results);
            w.body.push(format!("atomic out[{chosen}] += {value};"));
        }
        1 => {
            w.input("a", &results);
            w.store(&all, &format!("a[{chosen}]"));
        }
        _ => {
            w.input("a", &results);
            let weight = w.input("weight", &[row, entry]);
            w.store(&results, &format!("sum({}, {weight} * a[{chosen}])", index(entry)));
        }
    }
}

fn recurrence(w: &mut Writer) {
    let (problem, step) = (w.long(), w.short());
    let axes = w.shuffled(&[problem, step], 100);
    let (a, b, out) = (w.input("a", &axes), w.input("b", &axes), w.output("out", &axes));
    let k = index(step);
    let before = out.replace(&k, &format!("{k} - 1"));
    w.nests.push((axes, 1.0));
    w.body
        .push(format!("for {k} {{ {out} = {b} + if {k} > 0 {{ {a} * {before} }} else {{ 0 }}; }}"));
}

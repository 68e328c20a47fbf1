//! How the C function picks a variant: by the estimates at its sizes and threads, as a launch does.
//!
//! `estimate.c` and this are `Estimate::time` for a CPU, and a test holds them equal to it.

use super::arithmetic::{aff, bound, var};
use kernel_ir::estimate::{Estimate, Kind, Launch, LoopId, Spread, Step, Traffic};
use kernel_ir::spec::Spec;
use kernel_ir::{Machine, usage};
use std::collections::BTreeMap;

/// A variant, and the preprocessor's condition under which a CPU has the registers for it.
pub struct Offer {
    pub variant: usize,
    pub condition: &'static str,
}

/// In the order of preference. There are several only if each has an estimate, or serves other CPUs.
pub fn offers(spec: &Spec) -> Vec<Offer> {
    let is_extra = |at: usize| spec.tuned.iter().any(|tuned| tuned.is_extra && tuned.variant == at);
    let all =
        (0..spec.variants.len()).filter(|at| spec.variants[*at].is_for(false) && !is_extra(*at));
    let all = Vec::from_iter(all);
    // The user's own device code can stand in the file only once.
    let is_alone = !spec.program.preambles.is_empty();
    let on = |machine: Machine| {
        let fits = |at: &usize| spec.variants[*at].register_bytes <= machine.register_bytes;
        let roomy = Vec::from_iter(all.iter().copied().filter(fits));
        let is_ranked = !is_alone && all.iter().all(|at| spec.variants[*at].estimate.is_some());
        if is_ranked && roomy.len() > 1 { roomy } else { vec![*roomy.first().unwrap_or(&all[0])] }
    };
    let (wide, narrow) =
        (on(if is_alone { Machine::AVX2 } else { Machine::AVX512 }), on(Machine::AVX2));
    let offer = |&variant: &usize| {
        let condition = match (wide.contains(&variant), narrow.contains(&variant)) {
            (true, true) => "1",
            (true, false) => "defined(__AVX512F__)",
            (false, true) => "!defined(__AVX512F__)",
            (false, false) => return None,
        };
        Some(Offer { variant, condition })
    };
    all.iter().filter_map(offer).collect()
}

/// Defines `krl_choose(sizes)`, which gives a variant.
pub fn chooser(spec: &Spec, offers: &[Offer]) -> Vec<String> {
    let (machine, count) = (Machine::AVX512, spec.program.vars.count().max(1));
    let numbers = [
        ("LINE", machine.cache_line_bytes),
        ("NEAREST_CACHE", machine.nearest_cache_bytes),
        ("ATOMIC_CYCLES", machine.atomic_cycles),
        ("GROUP_CYCLES", machine.group_cycles),
        ("LAUNCH_CYCLES", machine.launch_cycles),
        ("MEMORY_RATE", machine.memory_bytes_per_cycle),
        ("CACHE_RATE", machine.cache_bytes_per_cycle),
        ("TURN_RATE", machine.turns_per_cycle),
        ("INSTRUCTION_RATE", machine.instructions_per_cycle),
    ];
    let mut lines =
        Vec::from_iter(numbers.map(|(name, value)| format!("#define KRL_{name} {value}.")));
    lines.push(include_str!("estimate.c").to_owned());
    let mut comparisons = Vec::new();
    for Offer { variant, condition } in offers {
        let cycles = spec.variants[*variant].estimate.as_ref().map_or("0".to_owned(), |estimate| {
            lines.push(format!(
                "static double krl_estimate{variant}(const int64_t *sizes, double cores) {{"
            ));
            lines.extend(evaluation(estimate, count));
            format!("krl_estimate{variant}(sizes, cores)")
        });
        comparisons.push(format!(
            "#if {condition}\ncycles = {cycles};\n\
             if (chosen < 0 || cycles * {:?} < least) least = cycles, chosen = {variant};\n#endif",
            usage::MARGIN
        ));
    }
    lines.push(format!(
        "\nstatic int krl_choose(const int64_t *sizes) {{
static __thread int64_t last_sizes[{count}], last_cores;
static __thread int chosen;
const int64_t cores = krl_threads();
if (cores == last_cores && memcmp(sizes, last_sizes, sizeof last_sizes) == 0) return chosen;
memcpy(last_sizes, sizes, sizeof last_sizes);
last_cores = cores, chosen = -1;
double cycles, least = 0;
{}
return chosen;
}}\n",
        comparisons.join("\n")
    ));
    lines
}

fn product<'a>(loops: impl IntoIterator<Item = &'a LoopId>) -> String {
    let lengths = Vec::from_iter(loops.into_iter().map(|id| format!("l{id}")));
    if lengths.is_empty() { "1".to_owned() } else { lengths.join(" * ") }
}

fn evaluation(estimate: &Estimate, sizes: u32) -> Vec<String> {
    let own = |step: &Step| match step {
        Step::Loop { var, .. } | Step::Read { var, .. } => *var,
    };
    let count = estimate.steps.iter().map(|step| own(step).0 + 1).fold(sizes, u32::max);
    let mut lines =
        vec![format!("int64_t v[{count}] = {{0}};\nmemcpy(v, sizes, {sizes} * sizeof *v);")];
    lines.push("bool lost = false;\ndouble cycles = 0, start;".to_owned());
    for (id, step) in estimate.steps.iter().enumerate() {
        let value = match step {
            Step::Loop { start, end, spread, .. } => {
                let (start, end) = (bound(start), bound(end));
                lines.push(format!(
                    "start = {start};\nconst double l{id} = fmax({end} - start, 0);"
                ));
                match spread {
                    Spread::Items(_) => "start".to_owned(),
                    _ => format!("start + floor(fmax((l{id} - 1) / 2, 0))"),
                }
            }
            Step::Read { position, rows, entries, .. } => {
                lines.push(format!("const double l{id} = 1;"));
                format!("round({} / fmax({}, 1) * {})", aff(position), bound(rows), bound(entries))
            }
        };
        lines.push(format!("{} = (int64_t)fmin(fmax({value}, -9e18), 9e18);", var(own(step))));
    }
    estimate.launches.iter().for_each(|each| launch(estimate, each, &mut lines));
    lines.push("(void)start;\nreturn cycles;\n}".to_owned());
    lines
}

fn launch(estimate: &Estimate, launch: &Launch, lines: &mut Vec<String>) {
    let (groups, items) = (product(&launch.groups), bound(&launch.items));
    lines.push(format!("{{\nkrl_usage u = {{.groups = {groups}, .items = {items}}};"));
    for charge in &launch.charges {
        let fields = [
            ("instructions", charge.instructions),
            ("turns", charge.turns),
            ("waits", charge.waits),
        ];
        let fields = fields.into_iter().filter(|field| field.1 != 0.0);
        lines.extend(
            fields
                .map(|(name, each)| format!("u.{name} += {} * {each:?};", product(&charge.loops))),
        );
    }
    let mut moved = BTreeMap::<_, Vec<String>>::new();
    for (at, each) in launch.traffic.iter().enumerate() {
        lines.push(format!("const double t{at} = {};", traffic(estimate, each)));
        moved.entry((each.array, each.kind as u8)).or_default().push(format!("t{at}"));
    }
    let most = |all: Vec<String>| all.into_iter().reduce(|a, b| format!("fmax({a}, {b})"));
    lines.extend(
        moved.into_values().filter_map(most).map(|most| format!("u.memory_bytes += {most};")),
    );
    lines.push(format!("cycles += {} * krl_cycles(&u, cores);\n}}", product(&launch.repeats)));
}

fn traffic(estimate: &Estimate, traffic: &Traffic) -> String {
    let mut table = String::new();
    for axis in traffic.axes.iter().rev() {
        let shifts = axis.shifts[1] as f64 - axis.shifts[0] as f64;
        table += &format!("{}, {shifts:?}, {}, ", bound(&axis.extent), axis.steps.len());
        for (id, step) in &axis.steps {
            let step = step.map_or("NAN".to_owned(), |step| format!("{step}."));
            table += &match estimate.steps[*id] {
                Step::Read { .. } | Step::Loop { spread: Spread::Host, .. } => {
                    format!("{step}, 1, 1, 1, ")
                }
                Step::Loop { spread: Spread::Groups, .. } => format!("{step}, 1, 1, l{id}, "),
                Step::Loop { spread: Spread::InTurn, .. } => format!("{step}, 1, l{id}, l{id}, "),
                Step::Loop { spread: Spread::Items(lanes) | Spread::Lanes(lanes), .. } => {
                    format!("{step}, fmin(l{id}, {lanes}), l{id}, l{id}, ")
                }
            };
        }
    }
    let steps = || traffic.axes.iter().flat_map(|axis| &axis.steps);
    let again = product(traffic.loops.iter().filter(|id| steps().all(|step| step.0 != **id)));
    let kind = match traffic.kind {
        Kind::Load => "LOAD",
        Kind::Store => "STORE",
        Kind::Atomic => "ATOMIC",
    };
    let (is_scattered, rank) = (steps().any(|step| step.1.is_none()), traffic.axes.len());
    let (count, element) =
        (format!("{:?} * {}", traffic.count, product(&traffic.loops)), traffic.element_bytes);
    format!(
        "krl_traffic(&u, KRL_{kind}, {is_scattered}, {count}, {again}, {element}, {rank}, (const double[]){{{table}0}})"
    )
}

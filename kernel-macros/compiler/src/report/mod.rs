//! What a schedule does, for people: its loops, memory, operation counts and access strides.

mod counts;
mod outline;
mod polynomial;
mod strides;
mod symbols;
mod variants;

pub use outline::outline;
pub use strides::uncoalesced;
pub use variants::{Choice, variants};

use crate::tree::{Space, Tree};
use counts::Tally;
use kernel_ir::spec::{Launches, Serves};
use kernel_ir::{ArrayId, Program, ReduceOp};
use std::collections::BTreeSet;

pub fn report(
    program: &Program,
    tree: &Tree,
    launches: &Launches,
    script: &str,
    serves: Serves,
    [variants, refused]: [Vec<String>; 2],
) -> String {
    let sections = [
        ("Script", script.lines().map(str::to_owned).collect()),
        ("Loops", outline(program, tree).lines().map(str::to_owned).collect()),
        ("Memory", memory(tree, launches)),
        ("Counts (at most)", work(program, tree)),
        ("Strides in device memory, in elements", access_strides(program, tree)),
        ("Variants and their estimates", variants),
        ("Automatic schedules that were refused", refused),
    ];
    let devices = match serves {
        Serves::Gpu => "GPUs",
        Serves::Cpu => "CPUs",
        Serves::Both => "every device",
    };
    let mut text = format!("== {} on {devices} ==\n", program.name);
    for (title, lines) in sections.iter().filter(|section| !section.1.is_empty()) {
        text += &format!("\n{title}\n");
        text.extend(lines.iter().map(|line| format!("  {line}\n")));
    }
    text + "\n"
}

/// How terms are combined into an array, if it is a buffer that holds a reduction.
fn reduction_of(tree: &Tree, id: ArrayId) -> Option<ReduceOp> {
    Some(tree.buffers.get(&id)?.holds.reduction()?.op)
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Private => "private",
        Space::Local => "local",
        Space::Global => "scratch",
    }
}

fn memory(tree: &Tree, launches: &Launches) -> Vec<String> {
    let totals = launches.entries.iter().map(|entry| {
        format!("{}: {} bytes of local memory for each group", entry.name, entry.local_bytes)
    });
    let stored =
        tree.storage.iter().filter(|(_, s)| !s.shape.is_empty() || s.space != Space::Private);
    let stored = stored.map(|(id, storage)| {
        let array = &tree.arrays[id.0];
        let shape: Vec<String> = storage.shape.iter().map(|e| e.show(&tree.vars)).collect();
        let mut earlier = tree.storage.range(..id).filter(|_| storage.space != Space::Private);
        let sharer = earlier.find(|(_, s)| (s.space, s.slot) == (storage.space, storage.slot));
        let sharing = sharer.map(|(other, _)| &tree.arrays[other.0].name);
        let sharing = sharing.map_or(String::new(), |name| format!(", in the storage of {name}"));
        let space =
            if storage.exchange.is_some() { "in subgroups" } else { space_name(storage.space) };
        let ring =
            if storage.ring > 1 { format!(", {} at once", storage.ring) } else { String::new() };
        let swizzled = if storage.swizzle > 0 { ", swizzled" } else { "" };
        format!(
            "{}: [{}; {}], {space}{swizzled}{ring}{sharing}",
            array.name,
            array.ty,
            shape.join(", ")
        )
    });
    let by_value = tree.by_value.iter().map(|id| format!("{}: by value", tree.arrays[id.0].name));
    let zeroed =
        launches.zeroed.iter().map(|id| format!("{}: zeroed first", tree.arrays[id.0].name));
    totals.chain(stored).chain(by_value).chain(zeroed).collect()
}

fn work(program: &Program, tree: &Tree) -> Vec<String> {
    let place = |id: ArrayId| match tree.storage.get(&id) {
        Some(storage) => format!("{} ({})", tree.arrays[id.0].name, space_name(storage.space)),
        None => tree.arrays[id.0].name.clone(),
    };
    let (counts, vars) = counts::counts(program, tree);
    let lines = counts.into_iter().map(|(tally, count)| {
        let what = match tally {
            Tally::Operations => "floating-point operations".into(),
            Tally::BytesLoaded(id) => format!("bytes loaded from {}", place(id)),
            Tally::BytesStored(id) => format!("bytes stored to {}", place(id)),
        };
        format!("{what}: {}", count.show(&vars))
    });
    lines.collect()
}

fn access_strides(program: &Program, tree: &Tree) -> Vec<String> {
    let lines = strides::strides(tree).into_iter().filter(|site| !site.strides.is_empty());
    let lines = lines.map(|site| {
        let each = site.strides.iter().map(|(var, stride)| {
            let stride = stride.as_ref().map_or("unknown".into(), |s| s.show(&tree.vars));
            format!("{stride} along {}", tree.vars.name(*var))
        });
        let verb = if site.writes { "store" } else { "load" };
        let access = outline::show_access(program, tree, site.access);
        format!("{verb} {access}: {}", each.collect::<Vec<_>>().join(", "))
    });
    let mut seen = BTreeSet::new();
    lines.filter(|line| seen.insert(line.clone())).collect()
}

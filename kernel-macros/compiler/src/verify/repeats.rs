//! Spares the comparison of every pair of accesses, where a long kernel repeats a few.

use super::dependences::Use;
use super::places::{Level, Place};
use kernel_ir::{Loop, Program};
use std::collections::BTreeMap;

/// Lists such that two of the uses are out of order only if two in one list are.
pub fn representatives<'u, 'a>(program: &Program, uses: &'u [Use<'a>]) -> Vec<Vec<&'u Use<'a>>> {
    let rank = uses.first().map_or(0, |first| first.touch.element.len());
    let is_constant =
        |axis: &usize| uses.iter().all(|each| each.touch.element[*axis].terms().is_empty());
    let constant: Vec<usize> = (0..rank).filter(is_constant).collect();
    let mut lists: BTreeMap<Vec<i64>, Vec<&Use>> = BTreeMap::new();
    for each in uses {
        let key = constant.iter().map(|axis| each.touch.element[*axis].constant).collect();
        lists.entry(key).or_default().push(each);
    }
    lists.into_values().map(|list| without_repeats(program, list)).collect()
}

/// Of neighbouring statements that make the same accesses, the first and the last will do: whatever
/// comes before one of them comes before the last, and whatever follows one follows the first.
fn without_repeats<'u, 'a>(program: &Program, uses: Vec<&'u Use<'a>>) -> Vec<&'u Use<'a>> {
    let leaves: Vec<&[&Use]> = uses.chunk_by(|a, b| a.touch.place.id == b.touch.place.id).collect();
    let position = |leaf: &[&Use]| {
        let place = leaf[0].touch.place;
        (place.id, place.statement().map(|(id, _)| id))
    };
    let in_one_order = leaves.windows(2).all(|pair| {
        let (a, b) = (position(pair[0]), position(pair[1]));
        a.0 < b.0 && a.1 < b.1
    });
    if !in_one_order || uses.iter().any(|each| !each.hops.is_empty() || each.transfer.is_some()) {
        return uses;
    }
    let mut kept = Vec::new();
    for run in leaves.chunk_by(|a, b| are_neighbours(program, a[0].touch.place, b[0].touch.place)) {
        for (at, leaf) in run.iter().enumerate() {
            let same = |other: &&[&Use]| {
                leaf.len() == other.len()
                    && leaf.iter().zip(*other).all(|(a, b)| a.touch.repeats(b.touch))
            };
            if !(run[..at].iter().rev().any(same) && run[at + 1..].iter().any(same)) {
                kept.extend_from_slice(leaf);
            }
        }
    }
    kept
}

/// Whether two statements have one nest in the program, and one body with no barrier between them
/// in the tree.
fn are_neighbours(program: &Program, a: &Place, b: &Place) -> bool {
    let (Some((first, left)), Some((second, right))) = (a.statement(), b.statement()) else {
        return false;
    };
    let (first, second) = (&program.statements[first], &program.statements[second]);
    let (own, other) = (first.domain.loops.iter(), second.domain.loops.iter());
    let descending = |each: &Loop| each.descending;
    let level = |level: &Level| (level.body, level.before, level.through);
    left == right
        && first.blocks == second.blocks
        && own.map(descending).eq(other.map(descending))
        && a.path.levels.iter().map(level).eq(b.path.levels.iter().map(level))
}

//! Spares the comparison of every pair of accesses, where a long kernel repeats a few.

use super::dependences::Use;
use super::nests::{LeafNest, Level};
use kernel_ir::{Loop, Program};
use std::collections::BTreeMap;

/// Lists such that two of the uses are out of order only if two in one list are.
pub fn representatives<'u, 'a>(program: &Program, uses: &'u [Use<'a>]) -> Vec<Vec<&'u Use<'a>>> {
    let rank = uses.first().map_or(0, |first| first.access.element.len());
    let is_constant =
        |axis: &usize| uses.iter().all(|each| each.access.element[*axis].terms().is_empty());
    let constant: Vec<usize> = (0..rank).filter(is_constant).collect();
    let mut lists: BTreeMap<Vec<i64>, Vec<&Use>> = BTreeMap::new();
    for each in uses {
        let key = constant.iter().map(|axis| each.access.element[*axis].constant).collect();
        lists.entry(key).or_default().push(each);
    }
    lists.into_values().map(|list| without_repeats(program, list)).collect()
}

/// Of neighbouring statements that make the same accesses, the first and the last will do: whatever
/// comes before one of them comes before the last, and whatever follows one follows the first.
fn without_repeats<'u, 'a>(program: &Program, uses: Vec<&'u Use<'a>>) -> Vec<&'u Use<'a>> {
    let leaves: Vec<&[&Use]> = uses.chunk_by(|a, b| a.access.nest.id == b.access.nest.id).collect();
    let position = |leaf: &[&Use]| {
        let nest = leaf[0].access.nest;
        (nest.id, nest.statement().map(|(id, _)| id))
    };
    let in_one_order = leaves.windows(2).all(|pair| {
        let (a, b) = (position(pair[0]), position(pair[1]));
        a.0 < b.0 && a.1 < b.1
    });
    if !in_one_order || uses.iter().any(|each| !each.hops.is_empty() || each.transfer.is_some()) {
        return uses;
    }
    let gap = |pair: &[&[&Use]]| {
        let (a, b) = (pair[0][0].access.nest, pair[1][0].access.nest);
        are_alike(program, a, b).then(|| a.shared_level(b))
    };
    let gaps: Vec<Option<usize>> = leaves.windows(2).map(gap).collect();
    // Such a statement parts from both its neighbours in one body, and so from every other.
    let is_inside =
        |at: usize| at > 0 && gaps[at - 1].is_some() && gaps.get(at) == gaps.get(at - 1);
    let repeats = |at: usize, others: &mut dyn Iterator<Item = usize>| {
        others.take_while(|other| is_inside(*other)).any(|other| {
            leaves[at].len() == leaves[other].len()
                && leaves[at].iter().zip(leaves[other]).all(|(a, b)| a.access.repeats(b.access))
        })
    };
    let is_spare = |at: usize| {
        is_inside(at) && repeats(at, &mut (0..at).rev()) && repeats(at, &mut (at + 1..leaves.len()))
    };
    (0..leaves.len()).filter(|at| !is_spare(*at)).flat_map(|at| leaves[at]).copied().collect()
}

/// Whether two statements have one place in the program, and the same instances, loops and barriers
/// in the tree.
fn are_alike(program: &Program, a: &LeafNest, b: &LeafNest) -> bool {
    let (Some((first, left)), Some((second, right))) = (a.statement(), b.statement()) else {
        return false;
    };
    let (first, second) = (&program.statements[first], &program.statements[second]);
    let (own, other) = (first.domain.loops.iter(), second.domain.loops.iter());
    let descending = |each: &Loop| each.descending;
    let manner = |each: &&Loop| (each.var, each.tag, each.descending);
    let level = |level: &Level| (level.loops, level.before, level.through, level.total);
    left == right
        && first.blocks == second.blocks
        && own.map(descending).eq(other.map(descending))
        && a.shares_launch(b)
        && (&a.set, &a.item) == (&b.set, &b.item)
        && a.reads().eq(b.reads())
        && a.path.loops.iter().map(manner).eq(b.path.loops.iter().map(manner))
        && a.path.levels.iter().map(level).eq(b.path.levels.iter().map(level))
}

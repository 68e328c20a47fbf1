//! The cheapest order in which to sum out the loops of a product.

use std::collections::BTreeMap;

/// A set of indices, by their positions in a list of lengths.
pub type Indices = u64;

pub fn members(set: Indices) -> impl Iterator<Item = usize> {
    (0..Indices::BITS as usize).filter(move |at| set >> at & 1 == 1)
}

#[derive(Clone, Default)]
pub struct Order {
    /// The loops of each sum, innermost first.
    pub steps: Vec<Indices>,
    /// The terms of all the sums, if each distinct value is made once.
    pub terms: f64,
    pub operations: f64,
}

pub struct Search<'a> {
    pub lengths: &'a [f64],
    /// For each loop, the indices that its limits depend on.
    pub limits: &'a [Indices],
    /// The loops that can only be summed last, together.
    pub last: Indices,
    /// By the loops that are left, which settle the factors whatever the order was.
    pub known: BTreeMap<Indices, Order>,
}

impl Search<'_> {
    pub fn points(&self, indices: Indices) -> f64 {
        members(indices).map(|at| self.lengths[at]).product()
    }

    /// Each factor is given by the indices that it depends on.
    pub fn best(&mut self, factors: &[Indices], loops: Indices) -> Order {
        if let Some(known) = self.known.get(&loops) {
            return known.clone();
        }
        let mut firsts = Vec::from_iter(members(loops & !self.last).map(|at| 1 << at));
        firsts.extend((firsts.is_empty() && loops != 0).then_some(loops));
        let orders = firsts.into_iter().map(|first| self.starting_with(first, factors, loops));
        // Of equals, the loop that was written last goes innermost.
        let best = orders.reduce(|a, b| if b.operations <= a.operations { b } else { a });
        self.known.entry(loops).or_insert(best.unwrap_or_default()).clone()
    }

    fn starting_with(&mut self, first: Indices, factors: &[Indices], loops: Indices) -> Order {
        let (inside, mut outside): (Vec<Indices>, Vec<Indices>) =
            factors.iter().partition(|factor| *factor & first != 0);
        let union = |sets: &[Indices]| sets.iter().fold(0, |all, set| all | set);
        // A loop that no other factor depends on joins this sum.
        let summed = first | union(&inside) & loops & !self.last & !union(&outside);
        let indices =
            members(summed).fold(union(&inside) | summed, |all, at| all | self.limits[at]);
        outside.push(indices & !summed);
        let (rest, terms) = (self.best(&outside, loops & !summed), self.points(indices));
        Order {
            steps: [summed].into_iter().chain(rest.steps).collect(),
            terms: terms + rest.terms,
            operations: terms * inside.len().max(1) as f64 + rest.operations,
        }
    }
}

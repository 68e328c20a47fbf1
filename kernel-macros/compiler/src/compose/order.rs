//! Which instances of statements access one element, and in what order.

use super::editor::{Editor, targets};
use crate::analysis::{opened, sites, work_sites};
use kernel_ir::{Aff, ArrayId, Cond, Op, Statement, Var};
use std::collections::BTreeSet;

/// The elements that one access of a statement may reach.
#[derive(Clone, PartialEq)]
pub struct Reach {
    pub array: ArrayId,
    pub writes: bool,
    pub atomic: Option<Op>,
    pub cond: Cond,
    /// `None` where data decides.
    pub element: Vec<Option<Aff>>,
}

/// An access, with its statement and that one's place in the text.
pub type Placed<'a> = (&'a Reach, &'a Statement, usize);

pub fn reaches(statement: &Statement, wanted: &dyn Fn(ArrayId) -> bool) -> Vec<Reach> {
    let (work, mut bounds) = (opened(&statement.work, wanted), statement.domain.reads.clone());
    bounds.iter_mut().for_each(|read| read.value.inline_rules());
    let of_bounds = bounds.iter().flat_map(|read| sites(&read.value));
    let mut found = Vec::new();
    for site in of_bounds.chain(work_sites(&work)).filter(|site| wanted(site.access.array)) {
        let reach = Reach {
            array: site.access.array,
            writes: site.writes,
            atomic: site.atomic,
            cond: statement.domain.cond.clone() & site.cond,
            element: site.access.subscripts.iter().map(|each| each.known().cloned()).collect(),
        };
        found.extend((!found.contains(&reach)).then_some(reach));
    }
    found
}

impl Editor<'_> {
    /// Whether two accesses may reach one element in the same iteration of the first `depth` loops of
    /// `nest`. With `then`, the next loop's variable for the first and for the second also meet that.
    pub fn may_meet(
        &self,
        [a, b]: [&Reach; 2],
        nest: &Statement,
        depth: usize,
        then: Option<fn(Aff, Aff) -> Cond>,
    ) -> bool {
        if a.array != b.array {
            return false;
        }
        let mut shared = nest.domain.vars()[..depth].to_vec();
        for read in nest.domain.reads.iter().filter(|read| !read.value.loads()) {
            if self.free_vars(&read.value).iter().all(|var| shared.contains(var)) {
                shared.push(read.var);
            }
        }
        let offset = self.program.vars.count();
        let prime = |var: Var| {
            (!self.is_size(var) && !shared.contains(&var)).then(|| Var(var.0 + offset).into())
        };
        let known =
            a.element.iter().zip(&b.element).filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
        let mut all = Vec::from_iter(known.map(|(a, b)| Cond::equal(a, b.substitute(&prime))));
        all.extend(then.map(|relation| {
            let var = Aff::from(nest.domain.loops[depth].var);
            relation(var.clone(), var.substitute(&prime))
        }));
        all.extend([a.cond.clone(), b.cond.substitute(&prime)]);
        !self.solver.is_empty(&Cond::all(all))
    }

    /// Whether the order of the iterations of the loop at `depth`, which the statements share, matters.
    pub fn carries(&self, statements: &[Statement], depth: usize) -> bool {
        let written = BTreeSet::from_iter(statements.iter().flat_map(targets));
        written.into_iter().any(|array| self.carries_through(array, statements, depth))
    }

    pub fn carries_through(&self, array: ArrayId, statements: &[Statement], depth: usize) -> bool {
        let all = statements.iter().flat_map(|each| reaches(each, &|other| other == array));
        let all = Vec::from_iter(all);
        let differ: fn(Aff, Aff) -> Cond = |a, b| !Cond::equal(a, b);
        all.iter().filter(|a| a.writes).any(|a| {
            let mut others = all.iter().filter(|b| a.atomic.is_none() || a.atomic != b.atomic);
            others.any(|b| self.may_meet([a, b], &statements[0], depth, Some(differ)))
        })
    }

    /// How many of a statement's outermost loops must run in order for the rest to run in any.
    pub fn ordered_depth(&self, statement: &Statement) -> usize {
        let mut own = statement.blocks.len()..statement.domain.loops.len();
        let last = own.rfind(|depth| self.carries(std::slice::from_ref(statement), *depth));
        last.map_or(statement.blocks.len(), |depth| depth + 1)
    }

    /// Whether `second` may reach an element after `first` has. An instance reads before it writes.
    pub fn may_follow(&self, first: Placed, second: Placed) -> bool {
        let ((a, nest, here), (b, other, there)) = (first, second);
        let shared = if here == there { nest.domain.loops.len() } else { nest.shared_depth(other) };
        let later = |depth: usize| -> fn(Aff, Aff) -> Cond {
            match nest.domain.loops[depth].descending {
                true => |a, b| Cond::less(b, a),
                false => |a, b| Cond::less(a, b),
            }
        };
        (here < there || here == there && !a.writes) && self.may_meet([a, b], nest, shared, None)
            || (0..shared).any(|depth| self.may_meet([a, b], nest, depth, Some(later(depth))))
    }

    /// Whether any of the `writers` may change what a statement has read, in one iteration of its blocks.
    pub fn may_change(&self, reader: &Statement, writers: &[Statement]) -> bool {
        self.may_change_within(reader.blocks.len(), reader, writers)
    }

    /// The same, in one iteration of the first `depth` of them.
    pub fn may_change_within(
        &self,
        depth: usize,
        reader: &Statement,
        writers: &[Statement],
    ) -> bool {
        writers.iter().any(|writer| {
            let wanted = |array| targets(writer).any(|target| target == array);
            let reads = Vec::from_iter(reaches(reader, &wanted).into_iter().filter(|r| !r.writes));
            let depth = depth.min(reader.shared_depth(writer));
            let meets =
                |b: &Reach| reads.iter().any(|a| self.may_meet([a, b], reader, depth, None));
            !reads.is_empty() && reaches(writer, &wanted).iter().filter(|b| b.writes).any(meets)
        })
    }
}

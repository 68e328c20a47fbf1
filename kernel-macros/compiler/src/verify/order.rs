//! Happens-before, as the list of ways in which two instances can fail to have it.

use super::Checker;
use super::accesses::At;
use super::nests::{LeafNest, Level};
use crate::solver::{Point, clash};
use crate::tree::Space;
use kernel_ir::{Aff, Cond, Loop, Tag};

/// Why one access does not happen before another.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    Groups(&'a Loop),
    Lanes(&'a Loop),
    /// Different work items with no barrier between them.
    Items,
    /// The other comes first: in an earlier iteration of this loop, or else earlier in the text.
    Reversed(Option<&'a Loop>),
}

pub struct Case<'a> {
    pub cond: Cond,
    pub cause: Cause<'a>,
    /// How many of the outermost loops have the same value in both.
    pub agreed: usize,
}

/// The two ways in which values differ.
fn apart(left: &Aff, right: &Aff) -> [Cond; 2] {
    [Cond::less(left, right), Cond::less(right, left)]
}

/// The ways in which two lists differ.
pub fn differences(left: &[Aff], right: &[Aff]) -> Vec<Cond> {
    left.iter().zip(right).flat_map(|(left, right)| apart(left, right)).collect()
}

pub fn earlier(each: &Loop, first: Aff, second: Aff) -> Cond {
    if each.descending { Cond::less(second, first) } else { Cond::less(first, second) }
}

/// One way for `a` to come before `b` in the order that a single group runs in.
struct Sequence<'a> {
    cond: Cond,
    agreed: usize,
    /// The loop whose iterations differ, if any does.
    carrier: Option<&'a Loop>,
    /// Whether both are in one run of one launch.
    together: bool,
}

fn sequences<'a>(a: At<'a>, b: At<'a>) -> Vec<Sequence<'a>> {
    let (first, second) = (a.access.nest, b.access.nest);
    let shared = first.shared_loops(second);
    let host = if first.shares_launch(second) { first.path.repeats } else { usize::MAX };
    let mut found = Vec::new();
    let mut same = Cond::TRUE;
    for agreed in 0..=shared {
        if agreed == host {
            let groups = first.launch.groups.iter();
            same =
                same & Cond::all(groups.map(|axis| Cond::equal(a.var(axis.var), b.var(axis.var))));
        }
        let together = agreed >= host;
        if agreed < shared {
            let each = first.path.loops[agreed];
            let (left, right) = (a.var(each.var), b.var(each.var));
            let cond = same.clone() & earlier(each, left.clone(), right.clone());
            found.push(Sequence { cond, agreed, carrier: Some(each), together });
            same = same & Cond::equal(left, right);
        } else if (first.id, a.access.turn) < (second.id, b.access.turn) {
            found.push(Sequence { cond: same.clone(), agreed, carrier: None, together });
        }
    }
    found
}

/// Whether a barrier that orders `space` certainly runs between two instances in a sequence.
fn barrier_between(first: &LeafNest, second: &LeafNest, sequence: &Sequence, space: Space) -> bool {
    let kind = usize::from(space == Space::Global);
    let follows = |level: &Level| level.total[kind] > level.through[kind];
    let precedes = |level: &Level| level.before[kind] > 0;
    let (left, right) = (&first.path.levels, &second.path.levels);
    if sequence.carrier.is_some() {
        let inside = |level: &&Level| level.loops > sequence.agreed;
        return left.iter().filter(inside).any(follows)
            || right.iter().filter(inside).any(precedes);
    }
    let shared = first.shared_level(second);
    right[shared].before[kind] > left[shared].through[kind]
        || left[shared + 1..].iter().any(follows)
        || right[shared + 1..].iter().any(precedes)
}

/// Whether a sequence holds between different work items. A buffer in subgroups is handed round once
/// the `Items` that fills it ends, and a later fill changes nothing that has been read.
fn is_ordered(a: At, b: At, sequence: &Sequence, space: Space) -> bool {
    let (first, second) = (a.access.nest, b.access.nest);
    match a.access.storage.and_then(|storage| storage.exchange) {
        Some(_) => !std::ptr::eq(first.map, second.map) || sequence.agreed < first.items.loops,
        None => barrier_between(first, second, sequence, space),
    }
}

fn on_other_items<'a>(a: At<'a>, b: At<'a>, cond: &Cond, agreed: usize) -> [Case<'a>; 2] {
    apart(&a.item(), &b.item()).map(|differ| Case {
        cond: cond.clone() & differ,
        cause: Cause::Items,
        agreed,
    })
}

/// `a` is ahead of `b` in their group, and nothing makes `b` wait for it.
fn unsynchronised<'a>(a: At<'a>, b: At<'a>, space: Space) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    for sequence in sequences(a, b).into_iter().filter(|sequence| sequence.together) {
        let agreed = sequence.agreed;
        if let Some(each) = sequence.carrier.filter(|each| each.tag == Tag::Vector) {
            cases.push(Case { cond: sequence.cond, cause: Cause::Lanes(each), agreed });
        } else if space != Space::Private && !is_ordered(a, b, &sequence, space) {
            cases.extend(on_other_items(a, b, &sequence.cond, agreed));
        }
    }
    cases
}

/// The two are in different groups, or are one step of one leaf on different work items.
fn simultaneous<'a>(a: At<'a>, b: At<'a>, space: Space) -> Vec<Case<'a>> {
    let (first, second) = (a.access.nest, b.access.nest);
    let mut cases = Vec::new();
    if !first.shares_launch(second) || space == Space::Private {
        return cases;
    }
    let same = |each: &Loop| Cond::equal(a.var(each.var), b.var(each.var));
    let (repeats, inner) = first.path.loops.split_at(first.path.repeats);
    let mut agree = Cond::all(repeats.iter().copied().map(same));
    for axis in &first.launch.groups {
        if space == Space::Global {
            for differ in apart(&a.var(axis.var), &b.var(axis.var)) {
                let cond = agree.clone() & differ;
                cases.push(Case { cond, cause: Cause::Groups(axis), agreed: repeats.len() });
            }
        }
        agree = agree & same(axis);
    }
    if (first.id, a.access.turn) == (second.id, b.access.turn) {
        agree = agree & Cond::all(inner.iter().copied().map(same));
        cases.extend(on_other_items(a, b, &agree, first.path.loops.len()));
    }
    cases
}

/// The ways in which neither happens before the other. For local or private memory, both are
/// taken to have the same owner.
pub fn races<'a>(a: At<'a>, b: At<'a>, space: Space) -> Vec<Case<'a>> {
    let mut cases = simultaneous(a, b, space);
    cases.extend(unsynchronised(a, b, space));
    cases.extend(unsynchronised(b, a, space));
    cases
}

/// The ways in which `a` does not happen before `b`, with owners as for [`races`].
pub fn not_before<'a>(a: At<'a>, b: At<'a>, space: Space) -> Vec<Case<'a>> {
    let mut cases = simultaneous(a, b, space);
    cases.extend(unsynchronised(a, b, space));
    for Sequence { cond, agreed, carrier, .. } in sequences(b, a) {
        if carrier.is_none() && std::ptr::eq(a.access.nest.map, b.access.nest.map) {
            // Where the work items differ too, that is the better explanation.
            cases.extend(on_other_items(a, b, &cond, agreed));
        }
        let cause = match carrier {
            Some(each) if each.tag == Tag::Vector => Cause::Lanes(each),
            _ => Cause::Reversed(carrier),
        };
        cases.push(Case { cond, cause, agreed });
    }
    cases
}

/// Where `a` happens before `b`, if the two do not race.
pub fn ahead(a: At, b: At) -> Cond {
    Cond::any(sequences(a, b).into_iter().map(|sequence| sequence.cond))
}

/// Whether a barrier could have ordered the two, so that no directive is to blame.
pub fn lacks_barrier(a: At, b: At, cause: Cause) -> bool {
    matches!(cause, Cause::Items) && !std::ptr::eq(a.access.nest.map, b.access.nest.map)
}

/// A pair of instances that should not exist.
pub struct Found<'a> {
    pub point: Point,
    pub cause: Cause<'a>,
}

impl<'a> Checker<'a> {
    /// Instances of `a` and `b` that meet `given` and one of the `ways`.
    pub(super) fn pair(&self, a: At, b: At, given: Cond, mut ways: Vec<Cond>) -> Option<Point> {
        ways.retain(|way| !clash(way, &given));
        if ways.is_empty() {
            return None;
        }
        let set = Cond::all([given, a.set(), b.set(), self.reads_agree(a, b), Cond::any(ways)]);
        if self.solver.is_empty(&set) {
            None
        } else {
            self.solver.sample(&set).or(Some(Point::new()))
        }
    }

    /// Instances of `a` and `b` that meet `given` and one of the `cases`.
    pub(super) fn hazard(
        &self,
        a: At,
        b: At,
        given: Cond,
        cases: Vec<Case<'a>>,
    ) -> Option<Found<'a>> {
        self.hazard_among(a, b, given, cases, &[Cond::TRUE], &|| Cond::TRUE)
    }

    /// As [`Self::hazard`], where one of `ways` also holds, and so does the costly `rest`.
    pub(super) fn hazard_among(
        &self,
        a: At,
        b: At,
        given: Cond,
        mut cases: Vec<Case<'a>>,
        ways: &[Cond],
        rest: &dyn Fn() -> Cond,
    ) -> Option<Found<'a>> {
        let ways: Vec<&Cond> = ways.iter().filter(|way| !clash(way, &given)).collect();
        cases.retain_mut(|case| {
            if clash(&case.cond, &given) {
                return false;
            }
            let open = Cond::any(ways.iter().copied().filter(|w| !clash(w, &case.cond)).cloned());
            case.cond = std::mem::replace(&mut case.cond, Cond::TRUE) & open;
            !case.cond.is_false()
        });
        if cases.is_empty() {
            return None;
        }
        let both = Cond::all([given, a.set(), b.set(), self.reads_agree(a, b), rest()]);
        if self.solver.is_empty(&(both.clone() & Cond::any(cases.iter().map(|c| c.cond.clone())))) {
            return None;
        }
        cases.sort_by_key(|case| lacks_barrier(a, b, case.cause));
        let witness = cases.iter().find_map(|case| {
            let point = self.solver.sample(&(both.clone() & case.cond.clone()))?;
            Some(Found { point, cause: case.cause })
        });
        witness.or(Some(Found { point: Point::new(), cause: cases[0].cause }))
    }
}

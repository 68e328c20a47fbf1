//! Finds the directive at fault for a failed check.

use super::Checker;
use super::accesses::{At, LeafAccess};
use super::nests::LeafNest;
use super::order::{Cause, Found};
use super::values::stored;
use super::variables::value_at;
use crate::solver::Point;
use kernel_ir::{ExprKind, Span};

impl Checker<'_> {
    /// The directive that added a leaf, or that made the buffer which an access reaches.
    pub(super) fn maker(&self, access: &LeafAccess) -> Option<Span> {
        let targets = access.nest.leaf.work.assignments.iter().map(|each| each.target.array);
        let mut arrays = [access.array()].into_iter().chain(targets);
        let copied = || match &stored(access).kind {
            ExprKind::Load(source) => self.tree.buffers.get(&source.array),
            _ => None,
        };
        let buffer = arrays.find_map(|array| self.tree.buffers.get(&array));
        buffer.or_else(|| access.is_transfer().then(copied)?).map(|buffer| buffer.blame)
    }

    /// The directive that put two instances on different groups or work items.
    pub(super) fn spreader(&self, a: At, b: At, point: &Point) -> Option<Span> {
        let differs = |var| value_at(point, &a.var(var)) != value_at(point, &b.var(var));
        let (first, second) = (a.access.nest, b.access.nest);
        let groups = first.launch.groups.iter().filter(|axis| differs(axis.var));
        let fields = || first.map.fields.iter().chain(&second.map.fields);
        let moved = fields().filter(|field| field.digits.iter().any(|(var, _)| differs(*var)));
        let blames = groups.map(|axis| axis.blame).chain(moved.map(|field| field.blame));
        blames.chain(fields().map(|field| field.blame)).flatten().next()
    }

    /// Any directive that shaped a leaf's loops, from `depth` inwards first.
    pub(super) fn shaper(nest: &LeafNest, depth: usize) -> Option<Span> {
        let (outer, inner) = nest.path.loops.split_at(depth.min(nest.path.loops.len()));
        let loops = inner.iter().chain(outer).copied().chain(&nest.launch.groups);
        loops.map(|each| each.blame).chain(nest.map.fields.iter().map(|f| f.blame)).flatten().next()
    }

    pub(super) fn culprit(&self, a: At, b: At, found: &Found, staged: Option<Span>) -> Span {
        let (first, second) = (a.access.nest, b.access.nest);
        let direct = match found.cause {
            Cause::Groups(each) | Cause::Lanes(each) => each.blame,
            Cause::Items => self.spreader(a, b, &found.point),
            Cause::Reversed(each) => staged.or(each.and_then(|each| each.blame)),
        };
        let depth = match found.cause {
            Cause::Reversed(Some(each)) => first.path.loops.iter().position(|l| l.var == each.var),
            _ => None,
        };
        let depth = depth.unwrap_or(first.shared_loops(second));
        let shaped = || Self::shaper(first, depth).or(Self::shaper(second, depth));
        direct.or(staged).or_else(shaped).unwrap_or(second.leaf.span)
    }
}

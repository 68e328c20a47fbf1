//! A buffer in subgroups is written by the work item that holds each cell, and read as its
//! [`Exchange`] says. All else is checked as for local memory.

use super::accesses::LeafAccess;
use super::explain::refuse;
use super::form::require;
use super::{Checker, Outcome};
use crate::diagnostics::Diagnostic;
use crate::tree::{Exchange, ItemMap, Node, Role, Rows, SUBGROUP_ITEMS, Space, Storage};
use kernel_ir::{Aff, ArrayId, Cond, ExprKind, ReduceOp, Tag, Var};

/// The digit that runs through each `lanes` neighbouring work items, if they all take part or none do.
fn fastest_digit(map: &ItemMap, lanes: i64) -> Option<Var> {
    let (first, rest) = map.fields.split_first()?;
    let (size, &(digit, radix)) = (first.size.as_constant()?, first.digits.last()?);
    let is_whole = (first.stride, &first.offset) == (1, &Aff::ZERO)
        && lanes == if first.digits.len() == 1 { size } else { radix }
        && size % lanes == 0;
    (is_whole && rest.iter().all(|field| field.stride % lanes == 0)).then_some(digit)
}

impl<'a> Checker<'a> {
    pub(super) fn subgroups(&self, array: ArrayId) -> Outcome {
        let Some(storage @ Storage { exchange: Some(exchange), .. }) =
            self.tree.storage.get(&array)
        else {
            return Ok(());
        };
        let blame = storage.blame.unwrap_or(self.program.span);
        let needs = |holds: bool, why: &str, help: &str| match holds {
            true => Ok(()),
            false => {
                let message = format!("`{}` cannot stay in subgroups: {why}", self.name(array));
                Err(refuse(Diagnostic::error(blame, message).help(help)))
            }
        };
        let (writes, reads): (Vec<_>, Vec<_>) =
            self.accesses(array).iter().partition(|access| access.site.writes);
        let [fill] = writes[..] else {
            return require(self.accesses(array).is_empty(), blame, "an exchange needs one fill");
        };
        let Exchange { lanes, stride, .. } = *exchange;
        let (nest, items) = (fill.nest, fill.nest.launch.items.as_constant());
        let is_own = |node: &Node| matches!(node, Node::Exchange(id) if *id == array);
        let mut slots = self.tree.storage.values().filter(|other| other.space == Space::Local);
        let is_formed = matches!(fill.role(), Role::Fill)
            && nest.items.exchanges.iter().any(is_own)
            && storage.space == Space::Local
            && storage.padding.is_empty()
            && !storage.shape.is_empty()
            && storage.depth.max(nest.path.repeats) == nest.items.loops
            && slots.all(|other| other.slot != storage.slot || std::ptr::eq(other, storage))
            && reads.iter().all(|read| !std::ptr::eq(read.nest.map, nest.map));
        needs(
            is_formed,
            "the group does not fill it in one step and read it in another",
            "stage it over its `l` loop alone, and stage nothing from it",
        )?;
        let span = lanes.checked_mul(stride).filter(|_| lanes > 1 && stride > 0);
        needs(
            span.is_some_and(|span| {
                SUBGROUP_ITEMS % span == 0 && items.is_some_and(|items| items % span == 0)
            }),
            "the work items that share it do not divide a subgroup and the group",
            "share it among 2, 4, 8, 16 or 32 work items, on the fastest `l` axes",
        )?;
        needs(
            self.is_held_by(fill, nest.item.clone()),
            "a work item would not keep the elements that it computes",
            "give each axis of the buffer wholly to work items, or wholly to each of them",
        )?;
        let in_vector = |read: &LeafAccess| {
            let mut loops = read.nest.path.loops.iter().chain(&read.site.loops);
            loops.any(|each| each.tag == Tag::Vector)
        };
        for read in reads {
            needs(!in_vector(read), "a `vec` loop reads it", "tag that loop `ilp`")?;
            match exchange.combines {
                Some(op) => needs(
                    self.is_combined(read, exchange, op),
                    "its result is not wanted by one of the work items that make it",
                    "tag the statement's other loops `l.1` or higher, not `l.auto`",
                )?,
                None => needs(
                    stride == 1 && self.is_shuffled(read, lanes),
                    "it is not read by all the work items that hold it, together",
                    "read it at unconditional subscripts, with its fastest `l` loop's own length",
                )?,
            }
        }
        let is_shared = exchange.shares_after.is_none_or(|rounds| {
            rounds >= 0
                && stride == 1
                && storage.shape[..storage.shape.len() - 1].iter().all(|n| *n == 1.into())
                && items.is_some_and(|items| items % SUBGROUP_ITEMS == 0)
                && Rows::of(nest.items.body).is_some_and(|rows| self.can_share(&rows, exchange))
        });
        needs(
            is_shared,
            "other work items could not take over its long rows",
            "`share_after` needs one reduction of inputs with one loop left, on `l.0`, in whole subgroups",
        )
    }

    fn is_held_by(&self, access: &'a LeafAccess<'a>, item: Aff) -> bool {
        let is_holder =
            |holder: &Aff| self.solver.implies(&access.at(0).set(), &Cond::equal(holder, item));
        access.cell.last().is_some_and(is_holder)
    }

    /// The load is the whole term of a reduction by `op` over the reader's peers.
    fn is_combined(&self, read: &'a LeafAccess<'a>, exchange: &Exchange, op: ReduceOp) -> bool {
        let (Exchange { lanes, stride, .. }, item) = (*exchange, &read.nest.item);
        let (mut loads, mut terms) = (0, 0);
        for expr in read.nest.leaf.work.exprs() {
            expr.walk(&mut |expr| match &expr.kind {
                ExprKind::Load(access) => loads += usize::from(access.array == read.array()),
                ExprKind::Reduce(sum) => {
                    let is_whole = matches!(&sum.domain.loops[..], [each]
                        if (&each.start, &each.end) == (&0.into(), &lanes.into()));
                    let is_term = matches!(&sum.body.kind, ExprKind::Load(access) if access.array == read.array());
                    let is_plain = sum.domain.cond.is_true() && sum.domain.reads.is_empty();
                    terms += usize::from(is_term && is_whole && is_plain && (sum.op, sum.body.ty) == (op, expr.ty));
                }
                _ => {}
            });
        }
        let Some(peer) = read.site.loops.last().filter(|_| loads == terms) else { return false };
        let own = item.div_floor(stride).mod_floor(lanes);
        !read.cell[..read.cell.len() - 1].iter().any(|index| index.mentions(peer.var))
            && self.is_held_by(read, item.clone() + (Aff::from(peer.var) - own) * stride)
    }

    /// All the reader's peers make the load with it, each of the same register of one of them.
    fn is_shuffled(&self, read: &'a LeafAccess<'a>, lanes: i64) -> bool {
        let (Some(digit), Some((holder, register))) =
            (fastest_digit(read.nest.map, lanes), read.cell.split_last())
        else {
            return false;
        };
        let first = read.nest.item.clone() - digit;
        read.nest.is_in_step_along(digit)
            && !read.site.conditional
            && read.site.reads.is_empty()
            && !read.cond.any_var(|var| var == digit)
            && !register.iter().any(|index| index.mentions(digit))
            && self.solver.implies(&read.at(0).set(), &Cond::within(holder.clone() - first, lanes))
    }

    /// Any work item can compute any of the terms.
    fn can_share(&self, rows: &Rows, exchange: &Exchange) -> bool {
        let mut is_anywhere = true;
        rows.leaf.work.assignments[0].value.walk(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind {
                is_anywhere &= self.tree.arrays[access.array.0].is_read_only();
            }
        });
        is_anywhere && exchange.combines == Some(rows.reduction.op)
    }
}

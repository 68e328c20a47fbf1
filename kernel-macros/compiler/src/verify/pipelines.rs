//! A pipeline's fetches can start early: nothing changes what they read, each has memory of its own
//! until it has been used, and it is waited for.

use super::explain::refuse;
use super::form::require;
use super::nests::LeafNest;
use super::{Checker, Outcome};
use crate::diagnostics::Diagnostic;
use crate::tree::{Leaf, Node, Pipeline, Role, Rounds, Space};
use kernel_ir::{ArrayId, ExprKind, Op};

const HELP: &str =
    "pipeline a loop that starts by staging inputs in local memory, and stages nothing else there";

impl<'a> Checker<'a> {
    pub(super) fn pipelines(&self, nest: &LeafNest<'a>) -> Outcome {
        nest.path
            .pipelines
            .iter()
            .try_for_each(|(pipeline, body, outside)| self.pipeline(nest, pipeline, body, *outside))
    }

    /// Whether it is an input, or scratch memory that only other launches write.
    fn is_fixed_in(&self, nest: &LeafNest, array: ArrayId) -> bool {
        let mut writers = self.accesses(array).iter().filter(|access| access.site.writes);
        self.tree.arrays[array.0].is_read_only()
            || self.tree.storage.get(&array).is_some_and(|own| own.space == Space::Global)
                && writers.all(|writer| !writer.nest.shares_launch(nest))
    }

    fn pipeline(
        &self,
        nest: &LeafNest,
        pipeline: &Pipeline,
        body: &[Node],
        outside: usize,
    ) -> Outcome {
        let Pipeline { ahead, pending, lags, blame } = *pipeline;
        let error = |why: &str| {
            refuse(
                Diagnostic::error(blame, format!("this loop cannot be pipelined: {why}"))
                    .help(HELP),
            )
        };
        let rounds =
            Rounds::of(body).ok_or_else(|| error("its work items stage nothing for each other"))?;
        if rounds.each.descending
            || rounds.each.start.as_aff().is_none()
            || !nest.path.reads.is_empty()
        {
            return Err(error("it runs downward, has several starts, or has bounds from data"));
        }
        require((0..ahead).contains(&pending), blame, "a fetch is not waited for")?;
        require(!lags || rounds.is_one_team_tile(), blame, "what lags is no team's tile")?;
        let is_own = |leaf: &Leaf| std::ptr::eq(leaf, nest.leaf);
        if !rounds.fetches.iter().any(|node| node.any_leaf(&is_own)) {
            return Ok(());
        }
        let mut is_fixed = matches!(nest.leaf.role, Role::Fill);
        for expr in nest.leaf.work.exprs() {
            is_fixed &= !expr.may_fault();
            expr.walk(&mut |expr| match &expr.kind {
                ExprKind::Load(access) => is_fixed &= self.is_fixed_in(nest, access.array),
                ExprKind::Op(Op::Foreign(_), _) => is_fixed = false,
                _ => {}
            });
        }
        if !is_fixed {
            return Err(error("what it does first is not just to stage inputs"));
        }
        for target in nest.leaf.work.assignments.iter().map(|each| each.target.array) {
            let storage = &self.tree.storage[&target];
            if (storage.space, storage.depth, storage.exchange) != (Space::Local, outside + 1, None)
            {
                return Err(error(
                    "it starts by staging what is not local memory of one iteration",
                ));
            }
            let mut slots = self.tree.storage.values().filter(|other| other.space == Space::Local);
            let is_alone =
                slots.all(|other| other.slot != storage.slot || std::ptr::eq(other, storage));
            let is_own_or_later = self.accesses(target).iter().all(|access| {
                let is_leaf = |leaf: &Leaf| std::ptr::eq(leaf, access.nest.leaf);
                access.site.writes == rounds.fetches.iter().any(|node| node.any_leaf(&is_leaf))
            });
            let fits = storage.ring > ahead + i64::from(lags) && is_alone && is_own_or_later;
            require(fits, blame, "an early fetch has no memory of its own")?;
        }
        Ok(())
    }
}

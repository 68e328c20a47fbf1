//! Matrix instructions compute what the loops that they stand for do.

use super::explain::refuse;
use super::form::require;
use super::nests::LeafNest;
use super::{Checker, Outcome};
use crate::diagnostics::Diagnostic;
use crate::tree::{Field, Holds, Matrix, Node, SUBGROUP_ITEMS, Space, Team, Tile};
use kernel_ir::{Aff, Expr, ExprKind, MatrixInstruction, Op, ReduceOp, Var};

const HELP: &str = "they take a sum of a row's factor times a column's, in `f64`, `c64`, `f16` or `bf16`, or \
                    under `#[tf32]`; stage both factors with `pad = true`";

impl<'a> Checker<'a> {
    pub(super) fn matrix(&self, nest: &LeafNest<'a>) -> Outcome {
        let Some((matrix, body)) = nest.matrix else { return Ok(()) };
        let is_allowed = self.program.allows_tf32 || !matrix.allows_tf32;
        require(is_allowed, matrix.blame, "TF32 was not asked for")?;
        self.obstacle(nest, matrix, body).map_err(|why| {
            let message = format!("matrix instructions cannot run this: {why}");
            refuse(Diagnostic::error(matrix.blame, message).help(HELP))
        })
    }

    fn obstacle(
        &self,
        nest: &LeafNest,
        matrix: &Matrix,
        body: &[Node],
    ) -> Result<(), &'static str> {
        let tile = Tile::of(matrix, body)?;
        let [across, down] = MatrixInstruction::LANES;
        let is = |field: &Field, var: Var, stride: i64, size: i64| {
            (field.stride, &field.size, &field.offset) == (stride, &size.into(), &Aff::ZERO)
                && matches!(field.digits[..], [(digit, _)] if digit == var)
        };
        let has_lanes = matches!(&nest.map.fields[..], [first, second, rest @ ..]
            if is(first, matrix.lanes[0], 1, across)
                && is(second, matrix.lanes[1], across, down)
                && rest.iter().all(|field| field.stride % SUBGROUP_ITEMS == 0));
        if !has_lanes || nest.launch.items.as_constant().is_none_or(|n| n % SUBGROUP_ITEMS != 0) {
            return Err("`l.0` and `l.1` do not have the 4 and 8 work items of whole subgroups");
        }
        if let Some(Team { member, .. }) = Team::of(matrix, &tile, &self.tree.storage)? {
            let items = MatrixInstruction::TEAM * SUBGROUP_ITEMS;
            let has_teams = matches!(&nest.map.fields[2..], [third, rest @ ..]
                if is(third, member, SUBGROUP_ITEMS, MatrixInstruction::TEAM)
                    && rest.iter().all(|field| field.stride % items == 0));
            if !has_teams || nest.launch.items.as_constant().is_none_or(|n| n % items != 0) {
                return Err("`l.2` does not have the 4 subgroups of whole teams");
            }
        }
        if !matrix.lanes.iter().chain(&matrix.member).all(|digit| nest.is_in_step_along(*digit)) {
            return Err("some of its rows or columns are left out");
        }
        for ((target, factors), each) in tile.products.iter().zip(&nest.leaf.work.assignments) {
            let is_sum = matches!(self.holds(target.array), Some(Holds::Value { value, .. })
                if matches!(&value.kind, ExprKind::Reduce(sum) if sum.op == ReduceOp::Sum)
                    && value.ty == each.value.ty);
            if !is_sum || self.space(target.array) != Space::Private {
                return Err("it is no sum in registers");
            }
            if !factors.iter().all(|factor| self.is_the_same_anywhere(factor)) {
                return Err("a factor is a work item's own, or can fault");
            }
        }
        Ok(())
    }

    /// Whether another work item of the group can compute it. Four or more already load each element,
    /// so a barrier parts them all from any store of it.
    fn is_the_same_anywhere(&self, factor: &Expr) -> bool {
        let mut is_shared = !factor.may_fault();
        factor.walk(&mut |expr| match &expr.kind {
            ExprKind::Load(access) => {
                is_shared &= !self.tree.storage.get(&access.array).is_some_and(|s| s.is_in_items());
            }
            ExprKind::Op(Op::Foreign(_), _) => is_shared = false,
            _ => {}
        });
        is_shared
    }
}

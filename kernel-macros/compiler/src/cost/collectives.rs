//! What shuffles and matrix instructions cost.

use super::nest::{Kind, Meter};
use crate::tree::{Matrix, SUBGROUP_ITEMS, Team, Tile};
use kernel_ir::estimate::Kind as Direction;
use kernel_ir::{ArrayId, MatrixInstruction};

impl Meter<'_> {
    pub fn exchange(&mut self, array: ArrayId) {
        self.finish_waiting();
        let storage = &self.tree.storage[&array];
        let Some(exchange) = storage.exchange.filter(|each| each.combines.is_some()) else {
            return;
        };
        let cells = storage.constant_strides().map_or(0, |(_, cells)| cells) as f64;
        let (steps, bytes) =
            (f64::from(exchange.lanes.max(1).ilog2()), self.tree.arrays[array.0].ty.bytes());
        let shuffles = cells / SUBGROUP_ITEMS as f64 * steps * (bytes as f64 / 4.0).max(1.0);
        self.charge(self.everything(), |charge, count| {
            charge.instructions += count * 2.0 * shuffles;
            charge.turns += count * shuffles;
            charge.waits += count * steps * self.machine.hit_cycles as f64 / 2.0;
        });
    }

    pub fn matrix(&mut self, matrix: &Matrix, tile: &Tile) {
        let team = Team::of(matrix, tile, &self.tree.storage).ok().flatten();
        let instruction = team.as_ref().map_or(tile.instruction, |team| team.instruction);
        self.has_teams |= team.is_some();
        // A team reads a column's factor once for all its subgroups.
        let members = [1, if team.is_some() { MatrixInstruction::TEAM } else { 1 }];
        self.leaves += 1;
        self.computed.clear();
        let loops = [tile.terms].into_iter().chain(tile.rows.iter().chain(&tile.columns).copied());
        loops.for_each(|each| self.enter(each, Kind::Unrolled));
        for (target, factors) in &tile.products {
            // One work item loads each operand, for all that lie along the other side.
            for (side, factor) in factors.iter().enumerate() {
                self.sharers = MatrixInstruction::LANES[side] * members[side] * instruction.pack();
                self.value(factor, false);
            }
            self.sharers = 1;
            self.access(target, Direction::Store);
            let parts = if factors[0].ty.scalar().is_complex() { 4.0 } else { 1.0 };
            self.charge(self.everything(), |charge, count| {
                let cycles = count * parts * 2.0 / instruction.half_speeds as f64;
                charge.instructions += cycles;
                charge.arithmetic += cycles;
            });
        }
    }
}

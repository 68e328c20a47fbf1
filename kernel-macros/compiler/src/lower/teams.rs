//! A tile of sums as the instructions of a team of subgroups.

use super::state::Lowering;
use super::swizzles::panel_stride;
use crate::code::{Generation, Id, Panels, Stmt, TeamProduct, TeamStep};
use crate::tree::{Matrix, SWIZZLE_ROWS, Team, Tile};
use kernel_ir::{Aff, Cond};

pub fn in_teams(step: TeamStep) -> Stmt {
    let native = vec![Stmt::Team(step)];
    Stmt::Native { generation: Generation::Teams, native, portable: Vec::new() }
}

impl Lowering<'_> {
    /// A barrier, after which teams too see what came before it.
    pub(super) fn barrier(&mut self, global: bool) {
        self.out.extend(self.frame.has_teams.then(|| in_teams(TeamStep::Publish)));
        self.out.push(Stmt::Barrier { global });
    }

    /// `by_subgroups` does the same. It also makes a tile that lacks some of its terms.
    pub(super) fn team(
        &mut self,
        matrix: &Matrix,
        tile: &Tile,
        team: &Team,
        by_subgroups: Vec<Stmt>,
    ) {
        let sums = self.array(team.sum.array);
        if let Some(lagging) = &mut self.frame.lagging {
            *lagging = Some(sums);
        }
        let lags = self.frame.lagging.is_some();
        self.context.push(Cond::within(tile.terms.var, Tile::count(&[tile.terms])));
        self.indices.bind_parameter(tile.terms.var, &tile.terms.start, &tile.terms.end);
        let is_whole = self.remaining(&tile.cond).is_true();
        self.context.pop();
        if !is_whole {
            let wait = TeamStep::Wait { sums, pending: 0 };
            self.out.extend(lags.then(|| in_teams(wait)).into_iter().chain(by_subgroups));
            return;
        }
        let digits = [matrix.lanes[0], matrix.lanes[1], team.member];
        let own = digits.map(|digit| self.indices.resolve(&digit.into()));
        digits.iter().for_each(|digit| self.indices.alias(*digit, Aff::ZERO));
        let (native, ()) = self.scope(|this| {
            let products = this.team_products(tile, team);
            this.out.push(Stmt::Team(TeamStep::Start {
                instruction: team.instruction,
                sums,
                products,
            }));
            this.out.push(Stmt::Team(TeamStep::Wait { sums, pending: lags.into() }));
        });
        digits.into_iter().zip(own).for_each(|(digit, own)| self.indices.alias(digit, own));
        self.out.push(Stmt::Native {
            generation: Generation::Teams,
            native,
            portable: by_subgroups,
        });
    }

    fn team_products(&mut self, tile: &Tile, team: &Team) -> Vec<TeamProduct> {
        let (mut starts, mut products) = (Vec::<(Aff, Id)>::new(), Vec::new());
        let own = [team.column_tiles, team.halves, team.pair];
        for first in (0..Tile::count(&[tile.terms])).step_by(team.instruction.terms as usize) {
            self.indices.alias(tile.terms.var, first.into());
            for repeat in 0..Tile::count(&team.repeats) {
                self.alias_loops(&team.repeats, repeat.into());
                let cells = Vec::from_iter((0..Tile::count(&own)).map(|at| {
                    self.alias_loops(&own, at.into());
                    self.address(team.sum, &[]).affine.as_constant().expect("it was verified")
                }));
                self.alias_loops(&own, Aff::ZERO);
                let factors = team.factors.each_ref().map(|factor| {
                    let storage = &self.tree.storage[&factor.access.array];
                    let address = self.address(factor.access, &[]);
                    let (array, width, shift) =
                        (address.array, storage.swizzle, address.affine.constant);
                    let bytes =
                        (SWIZZLE_ROWS * width) as usize * self.module.element(array).bytes();
                    self.module.alignments.insert(array, bytes);
                    let moving = address.affine - shift;
                    let known = starts.iter().find(|known| known.0 == moving).map(|known| known.1);
                    let start = known.unwrap_or_else(|| {
                        let value = self.index(&moving);
                        starts.push((moving, self.emit_let("corner", value)));
                        starts[starts.len() - 1].1
                    });
                    let (stride, is_transposed) = (panel_stride(storage), factor.is_transposed);
                    Panels { array, start, shift, width, stride, is_transposed }
                });
                products.push(TeamProduct { cells, factors });
            }
        }
        products
    }
}

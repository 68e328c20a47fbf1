//! The tiles that a team of subgroups can multiply straight from local memory.

use super::{Matrix, Storage, Tile};
use kernel_ir::{Access, Aff, ArrayId, ExprKind, Loop, MatrixInstruction, Var};
use std::collections::BTreeMap;

/// A [`Tile`] whose innermost loops of rows and columns are those of one instruction.
pub struct Team<'t> {
    pub instruction: &'static MatrixInstruction,
    /// The digit of the work item's number that runs over the team's subgroups.
    pub member: Var,
    pub halves: &'t Loop,
    pub column_tiles: &'t Loop,
    pub pair: &'t Loop,
    /// The other loops of rows and columns, whose every iteration has instructions of its own.
    pub repeats: Vec<&'t Loop>,
    pub sum: &'t Access,
    /// The row's factor, then the column's.
    pub factors: [TeamFactor<'t>; 2],
}

pub struct TeamFactor<'t> {
    pub access: &'t Access,
    /// Whether its terms go from row to row of its storage, and not along one.
    pub is_transposed: bool,
}

/// The rows after which a swizzle starts again.
pub const SWIZZLE_ROWS: i64 = 8;

impl<'t> Team<'t> {
    /// `None` if the tile is not for teams. An error completes "matrix instructions cannot run this:".
    pub fn of(
        matrix: &Matrix,
        tile: &Tile<'t>,
        storage: &BTreeMap<ArrayId, Storage>,
    ) -> Result<Option<Team<'t>>, &'static str> {
        let Some(member) = matrix.member else { return Ok(None) };
        let mut all = MatrixInstruction::ALL.iter();
        let instruction = all
            .find(|each| each.is_for_teams && each.operand == tile.instruction.operand)
            .ok_or("a team takes only `f16` and `bf16`")?;
        let ([(sum, [left, right])], [rows @ .., halves], [columns @ .., column_tiles, pair]) =
            (&tile.products[..], &tile.rows[..], &tile.columns[..])
        else {
            return Err("a team makes one sum, of at least 16 columns");
        };
        let count = |each: &Loop| Tile::count(&[each]);
        let width = 8 * count(column_tiles);
        if (count(halves), count(pair)) != (2, 2)
            || width > MatrixInstruction::TEAM_COLUMNS
            || count(tile.terms) % instruction.terms != 0
        {
            return Err("a team takes at most 256 columns, and a multiple of 16 terms");
        }
        let [across, down] = matrix.lanes;
        let row = Aff::from(member) * 16 + Aff::from(halves.var) * 8 + down;
        let column = Aff::from(column_tiles.var) * 8 + Aff::from(across) * 2 + pair.var;
        let own = [member, halves.var, down, column_tiles.var, across, pair.var, tile.terms.var];
        let factor = |factor: &'t kernel_ir::Expr, line: Aff| {
            let ExprKind::Load(access) = &factor.kind else { return None };
            let stored = storage.get(&access.array).filter(|each| each.swizzle > 0)?;
            let (last, outer) = access.cell.split_last()?;
            let (mut row, mut rows) = (Aff::ZERO, 1i64);
            for (place, extent) in outer.iter().zip(&stored.shape) {
                let extent = extent.as_constant()?;
                (row, rows) = (row * extent + place.known()?, rows.checked_mul(extent)?);
            }
            let starts_at = |place: &Aff, along: &Aff, multiple: i64| {
                let start = place.clone() - along;
                !start.any_var(|var| own.contains(&var))
                    && start.content() % multiple == 0
                    && start.constant % multiple == 0
            };
            let (place, term) = (last.known()?, Aff::from(tile.terms.var));
            let ways = [(&line, &term, instruction.terms), (&term, &line, stored.swizzle)];
            let way = ways.into_iter().position(|(down, along, multiple)| {
                starts_at(&row, down, SWIZZLE_ROWS) && starts_at(place, along, multiple)
            })?;
            (rows % SWIZZLE_ROWS == 0).then_some(TeamFactor { access, is_transposed: way == 1 })
        };
        let (Some(left), Some(right)) = (factor(left, row), factor(right, column)) else {
            return Err("a team's factors are not plain tiles that `swizzle` has laid out");
        };
        let repeats = [rows, columns].concat();
        let is_loop =
            |var| [*halves, column_tiles, pair].iter().chain(&repeats).any(|l| l.var == var);
        let mut cell = sum.cell.iter().map(|place| place.known());
        if cell.any(|place| place.is_none_or(|place| place.any_var(|var| !is_loop(var)))) {
            return Err("a team's sums are not in registers that the tile's own loops pick");
        }
        let factors = [left, right];
        Ok(Some(Team { instruction, member, halves, column_tiles, pair, repeats, sum, factors }))
    }
}

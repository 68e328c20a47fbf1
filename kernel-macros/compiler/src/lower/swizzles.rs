//! Where the elements of swizzled storage are.

use super::indices::{Piece, pieces};
use super::state::Lowering;
use crate::code::{Expr, Id};
use crate::tree::{SWIZZLE_ROWS, Storage};
use kernel_ir::{Aff, Literal, Op, Scalar};

/// The bytes that stay together, and those of all the banks.
pub const PIECE_BYTES: i64 = 16;
const LINE_BYTES: i64 = 128;

/// The elements from one panel to the next.
pub fn panel_stride(storage: &Storage) -> i64 {
    let outer = storage.shape.iter().rev().skip(1).filter_map(|extent| extent.as_constant());
    outer.fold(storage.swizzle, i64::saturating_mul)
}

impl Lowering<'_> {
    /// The offset of a cell before its piece is moved.
    pub(super) fn in_panels(&self, storage: &Storage, cell: &[Aff]) -> Aff {
        let ((place, outer), width) = (cell.split_last().expect("it has rows"), storage.swizzle);
        let extents = storage.shape.iter().filter_map(|extent| extent.as_constant());
        let row = outer.iter().zip(extents).fold(Aff::ZERO, |row, (at, extent)| row * extent + at);
        // What cannot carry into the next panel is left out, so that runs stay runs.
        let coarse = |step: i64| {
            let fine =
                place.filter(|atom| place.terms().iter().any(|t| t.0 == *atom && t.1 % step != 0));
            let fine = fine + place.constant.rem_euclid(step);
            let fits =
                matches!(self.indices.interval(&fine), (Some(0..), Some(most)) if most < step);
            fits.then(|| place.clone() - &fine)
        };
        let coarse = (0..width.ilog2()).find_map(|halvings| coarse(width >> halvings));
        let panel = self.indices.quotient(coarse.as_ref().unwrap_or(place), width);
        (row * width + place).add_scaled(&panel, panel_stride(storage) - width)
    }

    /// Exclusive-ors the number of an offset's piece with that of its line, as far as a row has pieces.
    pub(super) fn swizzled(&mut self, array: Id, width: i64, offset: &Aff) -> Expr {
        let bytes = self.module.element(array).bytes() as i64;
        let period = width * SWIZZLE_ROWS;
        // Whole periods stay outside, where the device's compiler sees them as a load's own constant.
        let (terms, constant) = pieces(offset);
        let whole = terms.into_iter().filter(|(_, by)| by % period == 0);
        let whole =
            whole.fold(Aff::from(constant.div_euclid(period) * period), |sum, (piece, by)| {
                sum.add_scaled(
                    &match piece {
                        Piece::Atom(atom) => Aff::term(atom.clone(), 1),
                        Piece::Remainder(of, divisor) => {
                            of.add_scaled(&of.div_floor(divisor), -divisor)
                        }
                    },
                    by,
                )
            });
        let (whole, len) = match self.indices.interval(&(offset.clone() - &whole)) {
            (Some(least), Some(most)) if most.saturating_sub(least) < 1 << 24 => {
                let below = least.div_euclid(period) * period;
                (whole + below, most - below + width)
            }
            _ => (Aff::ZERO, self.module.symbol(array).kind.elements() as i64),
        };
        let rest = self.index(&(offset.clone() - &whole)).cast(Scalar::U32);
        let word = |value: i64| Expr::literal(Literal::Int(value.into()), Scalar::U32);
        let line = rest.clone().binary(Op::Shr, word((LINE_BYTES / PIECE_BYTES).ilog2().into()));
        let pieces = line.binary(Op::And, word(width - PIECE_BYTES / bytes));
        let moved = rest.binary(Op::Xor, pieces).into_index().in_bounds(Some(Expr::index(len)));
        if whole == Aff::ZERO { moved } else { self.index(&whole).binary(Op::Add, moved) }
    }
}

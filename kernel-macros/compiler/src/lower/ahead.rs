//! On a CPU, a loop that works on one block of an array after another asks the cache for a later
//! block as it goes.
//!
//! The hardware fetches only just ahead of the loads, so memory would idle while a block is worked
//! on. The hints are spread over the whole body, as a burst of them stalls like a burst of loads.

use super::Lowering;
use super::address::Address;
use crate::code::{Expr, Place, Stmt, SymbolKind, Ty};
use kernel_ir::{Aff, Atom, Op, Scalar, Var};
use std::ops::RangeInclusive;

const LINE_BYTES: i64 = 64;
/// The hardware follows smaller blocks by itself, and larger ones would crowd the cache.
const BLOCK_BYTES: RangeInclusive<i64> = 128..=16 * 1024;
/// How far the hints are ahead of the loads, in all arrays together and in each: enough
/// to cover memory's latency, and little enough for the nearest cache.
const AHEAD_BYTES: i64 = 16 * 1024;
const EACH_AHEAD_BYTES: RangeInclusive<i64> = 1024..=4096;
/// More than this at once would stall, so it is left to the hardware.
const BURST_BYTES: i64 = 2048;
/// Keeps the constant part of a distance within an index.
const FARTHEST: i64 = 1 << 30;
/// More streams than this exceed what a core can have in flight.
const MOST_BLOCKS: usize = 32;

/// A loop round the code being written.
pub struct Open {
    pub var: Var,
    /// Those that move with it, if its length depends on the sizes.
    blocks: Option<Vec<Block>>,
}

/// The elements from `corner + least` up to `corner + end`, which one iteration touches.
pub struct Block {
    pub corner: Address,
    pub least: i64,
    pub end: i64,
}

impl Block {
    /// Lengthens the block that it meets, if there is one.
    pub fn join(self, blocks: &mut Vec<Block>) {
        let meets = |other: &&mut Block| {
            other.corner.distance(&self.corner) == Some(0)
                && other.least <= self.end
                && self.least <= other.end
        };
        match blocks.iter_mut().find(meets) {
            Some(other) => {
                other.least = other.least.min(self.least);
                other.end = other.end.max(self.end);
            }
            None => blocks.push(self),
        }
    }
}

/// The `bytes` that start some way after `place`.
#[derive(Clone)]
struct Hint {
    place: Place,
    /// The distance is the sum of these. They are a constant, indices and `i64`s.
    skipped: i64,
    near: Vec<Expr>,
    far: Vec<Expr>,
    bytes: i64,
}

impl Lowering<'_> {
    /// The body that `write` emits for a loop, with hints if the loop `streams`.
    pub(super) fn reading_ahead(
        &mut self,
        var: Var,
        streams: bool,
        write: impl FnOnce(&mut Self),
    ) -> Vec<Stmt> {
        if !self.frame.is_one_thread {
            return self.scope(write).0;
        }
        self.frame.open.push(Open { var, blocks: streams.then(Vec::new) });
        let (mut body, ()) = self.scope(write);
        let blocks = self.frame.open.pop().and_then(|open| open.blocks).unwrap_or_default();
        if (1..=MOST_BLOCKS).contains(&blocks.len()) {
            let (least, most) = EACH_AHEAD_BYTES.into_inner();
            let ahead = (AHEAD_BYTES / blocks.len() as i64).clamp(least, most);
            let hints = blocks.iter().map(|block| self.hint(var, block, ahead)).collect();
            self.spread(&mut body, hints);
        }
        body
    }

    /// Gives an access to the innermost loop for which it is part of a block.
    pub(super) fn note_access(&mut self, address: &Address, lanes: u8) {
        let kind = self.module.symbol(address.array).kind;
        if self.frame.open.is_empty()
            || !matches!(kind, SymbolKind::Global { .. } | SymbolKind::Scratch)
            || self.tree.streamed.iter().any(|id| self.frame.arrays.get(id) == Some(&address.array))
        {
            return;
        }
        for depth in (0..self.frame.open.len()).rev() {
            if self.frame.open[depth].blocks.is_some()
                && let Some(block) = self.block(address, lanes, depth)
                && let Some(blocks) = &mut self.frame.open[depth].blocks
            {
                return block.join(blocks);
            }
        }
    }

    fn block(&self, address: &Address, lanes: u8, depth: usize) -> Option<Block> {
        let (outside, inside) = self.frame.open.split_at(depth + 1);
        let among = |loops: &[Open], var: Var| loops.iter().any(|open| open.var.0 == var.0);
        let is_inner = |atom: &Atom| !atom.any_var(|var| !among(inside, var));
        let (corner, within) = address.split(is_inner);
        let is_known = |var| among(outside, var) || self.indices.is_size(var, self.program);
        if corner.any_var(|var| !is_known(var)) || !corner.steps_with(outside[depth].var) {
            return None;
        }
        let block = self.block_at(corner, &within, lanes)?;
        let bytes = self.bytes_of(&block)?;
        let size = self.module.element(address.array).bytes() as i64;
        let mut reach = LINE_BYTES.max(size * i64::from(lanes));
        for open in inside.iter().filter(|open| within.mentions(open.var)) {
            let (first, last) = self.indices.interval(&open.var.into());
            reach = reach.saturating_mul(last?.saturating_sub(first?).saturating_add(1));
        }
        (BLOCK_BYTES.contains(&bytes) && reach >= bytes).then_some(block)
    }

    /// What vectors of `lanes` cover as `within` takes all its values.
    pub(super) fn block_at(&self, corner: Address, within: &Aff, lanes: u8) -> Option<Block> {
        let (least, greatest) = self.indices.interval(within);
        Some(Block { corner, least: least?, end: greatest?.checked_add(lanes.into())? })
    }

    pub(super) fn bytes_of(&self, Block { corner, least, end }: &Block) -> Option<i64> {
        end.checked_sub(*least)?.checked_mul(self.module.element(corner.array).bytes() as i64)
    }

    fn hint(&mut self, var: Var, Block { corner, least, end }: &Block, ahead: i64) -> Hint {
        let size = self.module.element(corner.array).bytes() as i64;
        let bytes = (end - least) * size;
        let iterations = (ahead / bytes).max(1);
        let (skipped, far) = self.later(corner, var, iterations);
        let skipped =
            skipped.saturating_add(*least).saturating_mul(size).clamp(-FARTHEST, FARTHEST);
        Hint {
            place: Place::new(corner.array, self.index(&corner.affine)),
            skipped,
            near: Vec::new(),
            far: far.into_iter().map(|elements| elements.binary(Op::Mul, wide(size))).collect(),
            bytes,
        }
    }

    /// Shares the hints among the loops of a body by their work, and then among their iterations.
    fn spread(&mut self, body: &mut Vec<Stmt>, mut hints: Vec<Hint>) {
        let works: Vec<i64> = body.iter().map(work_in_loops).collect();
        let mut work_left = works.iter().fold(0, |sum: i64, work| sum.saturating_add(*work));
        hints.reverse();
        for (mut stmt, work) in std::mem::take(body).into_iter().zip(works) {
            let bytes_left: i64 = hints.iter().map(|hint| hint.bytes).sum();
            let share = match work_left - work {
                ..=0 => bytes_left,
                _ => (bytes_left as f64 * work as f64 / work_left as f64) as i64,
            };
            work_left -= work;
            let mut own = take(&mut hints, share);
            match &mut stmt {
                _ if own.is_empty() || work == 0 => {}
                Stmt::For(each) => {
                    let (start, end) = (each.start.as_integer(), each.end.as_integer());
                    let count =
                        end.zip(start).map_or(1, |(end, start)| (end - start).max(1) as i64);
                    let fits = |hint: &mut Hint| hint.bytes / count >= LINE_BYTES * 3 / 4;
                    let iteration = match (self.module.read(each.var), start) {
                        (var, Some(0) | None) => var,
                        (var, _) => var.binary(Op::Sub, each.start.clone()),
                    };
                    let part = |mut hint: Hint| {
                        hint.bytes = (hint.bytes + count - 1) / count;
                        hint.near.push(Expr::index(hint.bytes).binary(Op::Mul, iteration.clone()));
                        hint
                    };
                    let parts = own.extract_if(.., fits).map(part).collect();
                    self.spread(&mut each.body, parts);
                }
                Stmt::Block(inner) | Stmt::If(_, inner, _) => {
                    self.spread(inner, std::mem::take(&mut own));
                }
                _ => {}
            }
            own.retain(|hint| hint.bytes <= BURST_BYTES);
            body.extend(own.into_iter().map(Hint::statement));
            body.push(stmt);
        }
    }
}

impl Hint {
    fn statement(self) -> Stmt {
        let add = |sum: Expr, term| sum.binary(Op::Add, term);
        let near = self.near.into_iter().fold(Expr::index(self.skipped), add);
        let distance = self.far.into_iter().fold(near.cast(Scalar::I64), add);
        Stmt::Prefetch { place: self.place, distance, bytes: self.bytes as usize }
    }
}

pub fn wide(value: i64) -> Expr {
    Expr { ty: Ty::from(Scalar::I64), ..Expr::index(value) }
}

/// Takes about this many bytes off the end of the list. A hint is cut only into large parts.
fn take(hints: &mut Vec<Hint>, mut bytes: i64) -> Vec<Hint> {
    const PART_BYTES: i64 = 4096;
    let mut taken = Vec::new();
    while let Some(hint) = hints.last_mut() {
        if bytes >= PART_BYTES && hint.bytes - bytes >= PART_BYTES {
            taken.push(Hint { bytes, ..hint.clone() });
            (hint.skipped, hint.bytes) = (hint.skipped + bytes, hint.bytes - bytes);
            break;
        }
        if 2 * bytes < hint.bytes {
            break;
        }
        bytes -= hint.bytes;
        taken.extend(hints.pop());
    }
    taken
}

/// How many statements run inside the loops of constant length here.
fn work_in_loops(stmt: &Stmt) -> i64 {
    let sum = |body: &[Stmt]| body.iter().map(work_in_loops).fold(0, i64::saturating_add);
    match stmt {
        Stmt::For(each) => match (each.start.as_integer(), each.end.as_integer()) {
            (Some(start), Some(end)) => {
                let inside = sum(&each.body).saturating_add(each.body.len() as i64);
                inside.saturating_mul(i64::try_from(end - start).unwrap_or(i64::MAX).max(0))
            }
            _ => 0,
        },
        Stmt::Block(body) | Stmt::If(_, body, _) => sum(body),
        _ => 0,
    }
}

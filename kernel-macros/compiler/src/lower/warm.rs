//! On a GPU, a group starts by asking the cache for its part of the arrays under `warm_cache`.
//!
//! The loads are then under way during the stages before their use, and take no registers.

use super::Lowering;
use super::address::Address;
use super::ahead::{Block, wide};
use crate::code::{Expr, For, Place, Stmt, SymbolKind, Ty, Unroll};
use crate::diagnostics::Diagnostic;
use kernel_ir::{ArrayId, Atom, Bound, Loop, Op, Scalar, Var};

const LINE_BYTES: i64 = 128;
/// Beyond these, the groups in flight would push each other's lines out before their use.
const BLOCK_BYTES: i64 = 128 * 1024;
const MOST_BLOCKS: usize = 32;

/// What one launch reads of those arrays.
#[derive(Default)]
pub struct Warming {
    groups: Vec<Var>,
    blocks: Vec<(ArrayId, Vec<Block>)>,
}

impl Lowering<'_> {
    pub(super) fn warming(&self, groups: &[Loop]) -> Warming {
        let arrays = self.tree.warmed.iter().filter(|_| !self.module.for_cpu);
        let blocks = arrays.map(|(id, _)| (*id, Vec::new())).collect();
        Warming { groups: groups.iter().map(|axis| axis.var).collect(), blocks }
    }

    pub(super) fn note_for_warming(&mut self, address: &Address, lanes: u8) {
        let is_reached = |id| self.frame.arrays.get(id) == Some(&address.array);
        if let Some(at) = self.frame.warming.blocks.iter().position(|(id, _)| is_reached(id))
            && let Some(block) = self.block_of_group(address, lanes)
        {
            block.join(&mut self.frame.warming.blocks[at].1);
        }
    }

    fn block_of_group(&self, address: &Address, lanes: u8) -> Option<Block> {
        let is_group = |var: Var| self.frame.warming.groups.iter().any(|own| own.0 == var.0);
        let is_known = |var| is_group(var) || self.indices.is_size(var, self.program);
        let (corner, within) = address.split(|atom: &Atom| !atom.any_var(is_known));
        let is_global = matches!(self.module.symbol(address.array).kind, SymbolKind::Global { .. });
        if !is_global || !corner.is_affine() || corner.any_var(|var| !is_known(var)) {
            return None;
        }
        let block = self.block_at(corner, &within, lanes)?;
        i32::try_from(block.least).is_ok().then_some(block)
    }

    /// Shares the lines of each block among the work items.
    pub(super) fn warm_cache(&mut self, items: &Bound) {
        let Some(items @ 1..) = items.as_constant() else { return };
        for (array, blocks) in std::mem::take(&mut self.frame.warming.blocks) {
            let is_short = |block| self.bytes_of(block).is_some_and(|bytes| bytes <= BLOCK_BYTES);
            if (1..=MOST_BLOCKS).contains(&blocks.len()) && blocks.iter().all(is_short) {
                self.warmed.push(array);
                blocks.iter().for_each(|block| self.warm_block(array, block, items));
            }
        }
    }

    fn warm_block(&mut self, array: ArrayId, Block { corner, least, end }: &Block, items: i64) {
        let size = self.module.element(corner.array).bytes() as i64;
        let lines = ((end - least) * size + LINE_BYTES - 1) / LINE_BYTES;
        let round = self.module.add("round", Ty::Index, SymbolKind::Value);
        let (body, ()) = self.scope(|this| {
            let item = this.index(&this.indices.item().into());
            let line = this.module.read(round).binary(Op::Mul, Expr::index(items));
            let line = this.named("line", line.binary(Op::Add, item));
            let in_bytes = |elements: Expr| elements.cast(Scalar::I64).binary(Op::Mul, wide(size));
            let start = in_bytes(this.index(&corner.affine)).binary(Op::Add, wide(least * size));
            let along = line.clone().cast(Scalar::I64).binary(Op::Mul, wide(LINE_BYTES));
            let distance = this.named("byte", start.binary(Op::Add, along));
            // The block of a ragged tile ends past the array.
            let len = this.layout(array).len.clone();
            let len = in_bytes(this.count(&len)).cast(Scalar::U64);
            let exists = distance.clone().cast(Scalar::U64).compare(Op::Lt, len);
            let place = Place::new(corner.array, Expr::index(0));
            let hint = Stmt::Prefetch { place, distance, bytes: LINE_BYTES as usize };
            let wanted = line.compare(Op::Lt, Expr::index(lines)).and(exists);
            this.out.push(Stmt::If(wanted, vec![hint], Vec::new()));
        });
        let rounds = Expr::index((lines + items - 1) / items);
        let each = For::new(round, Expr::index(0), rounds, body);
        self.out.push(Stmt::For(For { unroll: Unroll::Never, ..each }));
    }

    pub(super) fn left_cold(&self) -> Vec<Diagnostic> {
        let cold = self.tree.warmed.iter().filter(|(id, _)| !self.warmed.contains(id));
        let warning = |(id, span): &(ArrayId, _)| {
            let why = match self.module.for_cpu {
                true => "a CPU's schedule gets such hints unasked".to_owned(),
                false => format!(
                    "what a group reads of `{}` is not a few short runs at known places",
                    self.tree.arrays[id.0].name
                ),
            };
            Diagnostic::warning(*span, format!("this `warm_cache` has no effect: {why}"))
        };
        cold.map(warning).collect()
    }
}

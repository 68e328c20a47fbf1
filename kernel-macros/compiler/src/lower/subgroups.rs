//! Buffers that lie in subgroups: shuffles where the device has them, and local memory elsewhere.

use super::address::Address;
use super::state::Lowering;
use super::terms::Term;
use super::values::zero;
use crate::code::{Collective, Expr, Generation, Stmt, SymbolKind};
use crate::tree::Exchange;
use kernel_ir::{Access, Aff, ArrayId, ExprKind, Op, Scalar, Type};

/// The first generation of NVIDIA's whose work items can shuffle in part of a subgroup.
pub const SHUFFLES: Generation = Generation::From(7);

/// Whether it is one or two registers.
pub fn can_shuffle(ty: Type) -> bool {
    use Scalar::*;
    matches!(ty, Type::Scalar(I32 | U32 | F32 | I64 | U64 | F64))
}

impl Lowering<'_> {
    /// Of the buffer that a term loads.
    pub(super) fn exchange_of(&self, term: &Term) -> Option<Exchange> {
        let ExprKind::Load(access) = &term.expr.kind else { return None };
        self.tree.storage.get(&access.array)?.exchange
    }

    pub(super) fn group_items(&self) -> i64 {
        self.frame.items.expect("a launch with an exchange has a constant group size")
    }

    /// Every work item goes through its registers of the buffer.
    fn each_register(
        &mut self,
        array: ArrayId,
        write: &mut dyn FnMut(&mut Self, Address, Address),
    ) {
        let (own, count) = (self.array(array), self.constant_len(array) as i64);
        let (relay, items) = (self.frame.relays[&array], self.group_items());
        let (body, ()) = self.scope(|this| {
            this.counted("register", count, true, &mut |this, at| {
                let relayed = at.clone() * items + this.indices.item();
                write(this, Address::at(own, at), Address::at(relay, relayed));
            });
        });
        self.emit_items(None, body);
    }

    pub(super) fn set(&mut self, address: &Address, value: Expr) {
        let store = self.store(address, value, None, false);
        self.out.push(store);
    }

    /// Work items that fill nothing still hand something round.
    pub(super) fn prepare_exchange(&mut self, array: ArrayId) {
        let declared = &self.tree.arrays[array.0];
        let len = self.constant_len(array).saturating_mul(self.group_items() as usize);
        let name = format!("{}_relay", declared.name);
        let relay = self.module.add(name, declared.ty, SymbolKind::Local(len));
        self.frame.locals.push((self.tree.storage[&array].slot, relay));
        self.frame.relays.insert(array, relay);
        self.each_register(array, &mut |this, own, _| this.set(&own, zero(declared.ty)));
    }

    fn either_way(&mut self, ty: Type, native: Vec<Stmt>, mut portable: Vec<Stmt>) {
        match can_shuffle(ty) {
            true => self.out.push(Stmt::Native { generation: SHUFFLES, native, portable }),
            false => self.out.append(&mut portable),
        }
    }

    pub(super) fn exchange(&mut self, array: ArrayId) {
        let (ty, storage) = (self.tree.arrays[array.0].ty, &self.tree.storage[&array]);
        let Exchange { lanes, stride, combines, .. } = storage.exchange.expect("it was verified");
        let (portable, ()) = self.scope(|this| {
            // Others may still be reading what the last iteration left.
            this.out
                .extend((!this.frame.loops.is_empty()).then_some(Stmt::Barrier { global: false }));
            this.each_register(array, &mut |this, own, relayed| {
                let value = this.load(&own, ty);
                this.set(&relayed, value);
            });
            this.out.push(Stmt::Barrier { global: false });
            let Some(op) = combines else { return };
            this.each_register(array, &mut |this, own, mut first| {
                let mut slower = this.indices.quotient(&this.indices.item().into(), stride);
                first.affine =
                    first.affine.add_scaled(&this.take_digit(&mut slower, lanes), -stride);
                let start = this.load(&first, ty);
                let total = this.emit_variable("total", ty.into(), Some(start));
                // ISPC takes minutes over a long chain of maxima that is written out.
                this.counted("peer", lanes - 1, false, &mut |this, peer| {
                    let affine = first.affine.add_scaled(&(peer + 1), stride);
                    let next = this.load(&Address { affine, ..first.clone() }, ty);
                    this.out.push(Stmt::Assign(
                        total,
                        this.module.read(total).binary(op.combiner(), next),
                    ));
                });
                this.set(&own, this.module.read(total));
            });
        });
        let (native, ()) = self.scope(|this| {
            let Some(op) = combines.filter(|_| can_shuffle(ty)) else { return };
            this.each_register(array, &mut |this, own, _| {
                let value = this.load(&own, ty);
                let total = this.combined(value, op.combiner(), lanes, stride);
                this.set(&own, total);
            });
        });
        self.either_way(ty, native, portable);
    }

    /// The value combined with those of the work item's peers.
    pub(super) fn combined(&mut self, mut value: Expr, op: Op, lanes: i64, stride: i64) -> Expr {
        for step in (0..lanes.ilog2()).rev() {
            let (ty, from) = (value.ty, self.emit_let("own", value));
            let to = self.emit_variable("other", ty, None);
            self.out.push(Stmt::Collective(Collective::Swap {
                to,
                from,
                distance: stride << step,
            }));
            value = self.module.read(from).binary(op, self.module.read(to));
        }
        value
    }

    pub(super) fn load_from_peer(&mut self, access: &Access, ty: Type) -> Expr {
        let storage = &self.tree.storage[&access.array];
        let lanes = storage.exchange.expect("it lies in subgroups").lanes;
        let own = self.address(access, &[]);
        let holder = access.cell.last().and_then(|holder| holder.known());
        let holder: Aff = self.indices.resolve(holder.expect("it was verified"));
        let relayed = own.affine.clone() * self.group_items() + &holder;
        let to = self.emit_variable("shuffled", ty.into(), None);
        let (portable, ()) = self.scope(|this| {
            let value = this.load(&Address::at(this.frame.relays[&access.array], relayed), ty);
            this.out.push(Stmt::Assign(to, value));
        });
        let (native, ()) = self.scope(|this| {
            let (value, holder) = (this.load(&own, ty), this.index(&holder));
            let (from, holder) = (this.emit_let("own", value), this.emit_let("holder", holder));
            this.out.push(Stmt::Collective(Collective::Shuffle { to, from, holder, lanes }));
        });
        self.either_way(ty, native, portable);
        self.module.read(to)
    }
}

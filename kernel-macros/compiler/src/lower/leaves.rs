//! One instance of a statement: its guards, its values and its stores.

use super::address::Address;
use super::instance::Instance;
use super::reductions::identity;
use super::state::Lowering;
use super::terms::{Mode, Term};
use super::values::zero;
use crate::code::{self, Expr, MemoryLocation, Module, Stmt, SymbolKind};
use crate::tree::{Leaf, Role};
use kernel_ir::{ArrayId, Manner, Op, ReduceOp, Type};

/// Moves what `stream_if_large` made to the end of a body, as far as the arrays' other uses allow.
/// A device's compiler shares little between the statements on either side of one.
pub fn stream_last(module: &Module, body: &mut [Stmt]) {
    let is_settled = |root: &Expr| {
        let mut settled = true;
        root.walk(&mut |expr| match expr.kind {
            code::ExprKind::Read(id) => settled &= module.symbol(id).kind == SymbolKind::Value,
            code::ExprKind::Load(_) => settled = false,
            _ => {}
        });
        settled
    };
    let mut end = body.len();
    for at in (0..body.len()).rev().filter(|_| module.for_cpu) {
        let Stmt::If(test, then, otherwise) = &body[at] else { continue };
        let [Stmt::Store { place, value, streaming: true }] = &then[..] else { continue };
        if !matches!(otherwise[..], [Stmt::Store { streaming: false, .. }]) {
            continue;
        }
        let mut movable = [test, &place.offset, value].into_iter().all(is_settled);
        for later in &body[at + 1..end] {
            later.walk(&mut |stmt| match stmt {
                Stmt::Store { place: other, .. } | Stmt::Atomic { place: other, .. } => {
                    movable &= other.array != place.array;
                }
                _ => movable &= !matches!(stmt, Stmt::Barrier { .. }),
            });
            later.walk_exprs(&mut |expr| {
                movable &= !matches!(&expr.kind, code::ExprKind::Load(other) if other.array == place.array);
            });
        }
        if movable {
            body[at..end].rotate_left(1);
            end -= 1;
        } else {
            end = at;
        }
    }
}

impl Lowering<'_> {
    pub(super) fn leaf(&mut self, leaf: &Leaf) {
        self.instance(&Instance::new(leaf));
    }

    pub(super) fn instance(&mut self, instance: &Instance) {
        let (mut statements, ()) = self.scope(|this| {
            this.data_guarded(&instance.guards, &mut |this| match instance.leaf.work.manner {
                Manner::Exit => this.exit(instance),
                Manner::Fetch { .. } => this.fetch(instance),
                Manner::Plain | Manner::Unique { .. } => this.assign(instance),
            });
        });
        self.out.append(&mut statements);
    }

    fn data_guarded(&mut self, guards: &[Term], write: &mut dyn FnMut(&mut Self)) {
        let Some((first, rest)) = guards.split_first() else { return write(self) };
        let test = self.value(first);
        self.emit_if(test, |this| this.data_guarded(rest, write));
    }

    /// Computes every value and subscript, then stores.
    fn assign(&mut self, instance: &Instance) {
        self.count_copies(instance.leaf.span);
        let mut stores = Vec::new();
        for store in &instance.stores {
            let target = &store.assignment.target;
            let array = &self.tree.arrays[target.array.0];
            let ty = match self.mode {
                Mode::Vector { lanes, .. } => Type::Vector(array.ty.scalar(), lanes),
                _ => array.ty,
            };
            self.need(ty);
            let mut value = match instance.leaf.role {
                Role::Start => identity(self.reduction_of(target.array), ty),
                _ if store.assignment.atomic.is_some() => {
                    self.value(&store.value).cast(store.assignment.value.ty)
                }
                _ => self.value(&store.value).cast(ty),
            };
            let addresses = self.addresses(target, &store.subscripts);
            if let Role::Accumulate { .. } = instance.leaf.role {
                let so_far = self.gather(&addresses, ty);
                value = so_far.binary(self.reduction_of(target.array).combiner(), value);
            }
            if instance.stores.len() > 1 || addresses.len() > 1 {
                value = self.named(&format!("{}_next", array.name), value);
            }
            let streaming = self.tree.streamed.contains(&target.array);
            match (&addresses[..], self.mode.clone()) {
                ([address], Mode::Vector { lanes, .. }) => {
                    let place = self.place(address, lanes);
                    stores.push(match streaming && self.module.for_cpu {
                        true => self.stream_if_large(target.array, place, value),
                        false => Stmt::Store { place, value, streaming },
                    });
                }
                ([address], _) => {
                    stores.push(self.store(address, value, store.assignment.atomic, streaming));
                }
                _ => stores.extend((0..).zip(&addresses).map(|(lane, address)| {
                    let lane = Expr::op(Op::Lane(lane), [value.clone()], array.ty);
                    self.store(address, lane, None, streaming)
                })),
            }
        }
        self.out.append(&mut stores);
    }

    /// An atomic update, then a store of what it replaced. One that is out of bounds gives zero.
    fn fetch(&mut self, instance: &Instance) {
        self.count_copies(instance.leaf.span);
        let [update, receiver] = &instance.stores[..] else { unreachable!("it has two targets") };
        let [ty, kept] =
            [update, receiver].map(|each| self.tree.arrays[each.assignment.target.array.0].ty);
        [ty, kept].into_iter().for_each(|ty| self.need(ty));
        let value = self.value(&update.value).cast(update.assignment.value.ty);
        let [place, home] = [update, receiver]
            .map(|each| self.addresses(&each.assignment.target, &each.subscripts).remove(0));
        let old = self.emit_variable("old", ty.into(), Some(zero(ty)));
        let mut body = vec![self.store(
            &Address { valid: None, ..place.clone() },
            value,
            update.assignment.atomic,
            false,
        )];
        match &mut body[0] {
            Stmt::Atomic { old: taker, .. } => *taker = Some(old),
            _ => body.insert(0, Stmt::Assign(old, self.load(&place, ty))),
        }
        match place.valid {
            Some(valid) => self.out.push(Stmt::If(valid, body, Vec::new())),
            None => self.out.append(&mut body),
        }
        self.set(&home, self.module.read(old).cast(kept));
    }

    /// An array that a CPU's cache can hold is better left there for the next kernel.
    fn stream_if_large(&mut self, array: ArrayId, place: MemoryLocation, value: Expr) -> Stmt {
        let declared = &self.tree.arrays[array.0];
        let value = self.named(&format!("{}_next", declared.name), value);
        let store =
            |streaming| Stmt::Store { place: place.clone(), value: value.clone(), streaming };
        let most = self.module.machine().last_cache_bytes / declared.ty.bytes() as i64;
        let layout = self.layout(array);
        let is_large = self.index(&most.into()).compare(Op::Lt, self.count(&layout.len));
        Stmt::If(is_large, vec![store(true)], vec![store(false)])
    }

    pub(super) fn store(
        &mut self,
        address: &Address,
        value: Expr,
        atomic: Option<Op>,
        streaming: bool,
    ) -> Stmt {
        let ty = self.module.symbol(address.array).ty.value();
        let kind = self.module.symbol(address.array).kind;
        let is_own =
            self.frame.is_alone || matches!(kind, SymbolKind::Variable | SymbolKind::Private(_));
        let (atomic, value) = match atomic {
            Some(op) if is_own => {
                (None, self.load(address, ty).cast(value.ty).binary(op, value).cast(ty))
            }
            _ => (atomic, value),
        };
        let store = match (atomic, kind) {
            (_, SymbolKind::Variable) => Stmt::Assign(address.array, value),
            (None, _) => Stmt::Store { place: self.place(address, 1), value, streaming },
            (Some(op), _) => {
                self.launches.needs.atomics64 |= ty.bytes() == 8;
                Stmt::Atomic { place: self.place(address, 1), op, value, old: None }
            }
        };
        match &address.valid {
            Some(valid) => Stmt::If(valid.clone(), vec![store], Vec::new()),
            None => store,
        }
    }

    fn reduction_of(&self, buffer: ArrayId) -> ReduceOp {
        let reduction = self.tree.buffers[&buffer].holds.reduction();
        reduction.expect("only a buffer that names a reduction is accumulated").op
    }
}

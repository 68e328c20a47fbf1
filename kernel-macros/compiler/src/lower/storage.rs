//! The symbols of an entry point's parameters and of the memory that its arrays are in.

use super::state::Lowering;
use crate::code::{Copies, Id, Stmt, SymbolKind, Ty};
use crate::tree::{Node, Space};
use kernel_ir::spec::{Param, Scratch};
use kernel_ir::{Argument, Array, ArrayId, ArrayKind, Count, Scalar, Type};

impl Lowering<'_> {
    /// Parameters follow the signature as far as they can.
    pub(super) fn rank(&self, param: Param) -> (u8, usize, usize) {
        let (argument, otherwise) = match param {
            Param::Array(id) | Param::ByValue(id) => (Argument::Array(id), (1, id.0, 0)),
            Param::Scalar(at) => (Argument::Scalar(at), (1, at, 0)),
            Param::Size(var) => (Argument::Size(var), (2, var.0 as usize, 0)),
            Param::Stride(id, axis) => return (3, id.0, axis),
            Param::Scratch(at) => return (4, at, 0),
            Param::Faults => return (5, 0, 0),
            Param::FaultBase => return (6, 0, 0),
        };
        let position = self.program.arguments.iter().position(|other| *other == argument);
        position.map_or(otherwise, |at| (0, at, 0))
    }

    /// The symbol of a parameter, which the entry takes from now on.
    pub(super) fn param(&mut self, param: Param) -> Id {
        if let Some((_, id)) = self.frame.params.iter().find(|(other, _)| *other == param) {
            return *id;
        }
        let (name, ty, kind): (String, Ty, _) = match param {
            Param::Array(id) | Param::ByValue(id) => {
                let array = &self.tree.arrays[id.0];
                let kind = match (param, array.kind) {
                    (Param::ByValue(_), _) => SymbolKind::ByValue(self.constant_len(id)),
                    (_, ArrayKind::Constant) => SymbolKind::Constant,
                    _ => SymbolKind::Global { written: !array.is_read_only() },
                };
                (array.name.clone(), array.ty.into(), kind)
            }
            Param::Scratch(at) => {
                let scratch = &self.launches.scratch[at];
                (scratch.name.clone(), scratch.ty.into(), SymbolKind::Scratch)
            }
            Param::Scalar(at) => {
                let scalar = &self.program.scalars[at];
                (scalar.name.clone(), scalar.ty.into(), SymbolKind::Value)
            }
            Param::Size(var) => (self.tree.vars.name(var).into(), Ty::Index, SymbolKind::Value),
            Param::Stride(id, axis) => {
                let name = format!("{}_stride_{axis}", self.tree.arrays[id.0].name);
                (name, Ty::Index, SymbolKind::Value)
            }
            Param::Faults => ("faults".into(), Scalar::U32.into(), SymbolKind::Faults),
            Param::FaultBase => ("fault_base".into(), Scalar::U32.into(), SymbolKind::FaultBase),
        };
        self.need(ty.value());
        let id = self.module.add(name, ty, kind);
        self.frame.params.push((param, id));
        id
    }

    pub(super) fn need(&mut self, ty: Type) {
        self.launches.needs.f64 |= matches!(ty.scalar(), Scalar::F64 | Scalar::C64);
    }

    /// The symbol that an array is stored in.
    pub(super) fn array(&mut self, array: ArrayId) -> Id {
        if let Some(id) = self.frame.arrays.get(&array) {
            return *id;
        }
        let id = match self.tree.storage.get(&array) {
            None if self.tree.arrays[array.0].kind == ArrayKind::Table => self.table(array),
            None if self.tree.by_value.contains(&array) => self.param(Param::ByValue(array)),
            None => self.param(Param::Array(array)),
            Some(storage) => match storage.space {
                Space::Global => self.scratch(array, storage.slot),
                Space::Local => self.local(array, storage.slot),
                Space::Private => unreachable!("private storage is declared before it is used"),
            },
        };
        self.frame.arrays.insert(array, id);
        id
    }

    fn table(&mut self, array: ArrayId) -> Id {
        let table @ Array { name, ty, .. } = self.program.array(array);
        let values = table.entries();
        let mut known = self.module.tables.iter();
        if let Some((id, _)) =
            known.find(|(id, own)| self.module.element(**id) == *ty && **own == values)
        {
            return *id;
        }
        self.need(*ty);
        let id = self.module.add(name, *ty, SymbolKind::Table);
        self.module.tables.insert(id, values);
        id
    }

    fn local(&mut self, array: ArrayId, slot: usize) -> Id {
        let (declared, ring) =
            (&self.tree.arrays[array.0], self.tree.storage[&array].ring as usize);
        let earlier = self.ring_stride(array).saturating_mul(ring - 1);
        let len = self.constant_len(array).saturating_add(earlier);
        let Some(&(_, id)) = self.frame.locals.iter().find(|(other, _)| *other == slot) else {
            let id = self.module.add(&declared.name, declared.ty, SymbolKind::Local(len));
            self.frame.locals.push((slot, id));
            let width = self.tree.storage[&array].swizzle;
            self.frame.swizzles.extend((width > 0).then_some((id, width)));
            return id;
        };
        let symbol = &mut self.module.symbols[id.0];
        if let SymbolKind::Local(longest) = &mut symbol.kind {
            *longest = len.max(*longest);
        }
        // A shared array named after its first user would mislead at the others.
        symbol.name = "reused".into();
        id
    }

    fn scratch(&mut self, array: ArrayId, slot: usize) -> Id {
        if let Some(at) = self.scratch_slots.iter().position(|other| *other == slot) {
            return self.param(Param::Scratch(at));
        }
        let sharing = self.tree.storage.iter();
        let sharing =
            sharing.filter(|(_, other)| other.space == Space::Global && other.slot == slot);
        let (mut names, mut lens) = (Vec::new(), Vec::new());
        for (id, _) in sharing {
            names.push(self.tree.arrays[id.0].name.as_str());
            lens.push(self.layout(*id).len.clone());
        }
        let ty = self.tree.arrays[array.0].ty;
        self.launches.scratch.push(Scratch { name: names.join(", "), ty, len: Count::Max(lens) });
        self.scratch_slots.push(slot);
        self.param(Param::Scratch(self.scratch_slots.len() - 1))
    }

    pub(super) fn declare_privates(&mut self, before: &Node) {
        for array in self.frame.privates.before(before) {
            let (declared, len) = (&self.tree.arrays[array.0], self.constant_len(array));
            let kind = if len == 1 { SymbolKind::Variable } else { SymbolKind::Private(len) };
            let id = self.module.add(&declared.name, declared.ty, kind);
            self.out.push(Stmt::Declare(id, None));
            if !self.frame.in_items && self.frame.items != Some(1) {
                self.frame.per_item.insert(id, Copies::Interleaved);
            }
            self.frame.arrays.insert(array, id);
            // Each declaration counts, since a compiler need not let them share memory.
            let bytes = len.saturating_mul(declared.ty.bytes());
            self.frame.private_bytes = self.frame.private_bytes.saturating_add(bytes);
            if self.tree.storage[&array].exchange.is_some() {
                self.prepare_exchange(array);
            }
        }
    }
}

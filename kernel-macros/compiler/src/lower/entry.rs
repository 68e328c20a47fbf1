//! One launch as an entry point: its parameters, its memory and its record of faults.

use super::Lowering;
use super::address::Layout;
use super::ahead::Open;
use super::gather::Table;
use super::privates::Privates;
use super::warm::Warming;
use crate::code::{self, ALIGNMENT, Expr, Id, Stmt, SymbolKind, Ty};
use crate::diagnostics::Diagnostic;
use crate::tree::{Launch, Space};
use kernel_ir::spec::{self, Param, Scratch};
use kernel_ir::{Argument, ArrayId, ArrayKind, Cond, Count, Loop, Op, Scalar, Span, Type};
use std::collections::BTreeMap;
use std::rc::Rc;

/// The most copies of statements and reduction terms that unrolling may make in one launch.
const UNROLL_LIMIT: i64 = 100_000;

/// What is gathered while one entry point is written.
#[derive(Default)]
pub struct Frame {
    params: Vec<(Param, Id)>,
    /// Each slot's symbol.
    locals: Vec<(usize, Id)>,
    /// The symbol of each array in scope.
    pub arrays: BTreeMap<ArrayId, Id>,
    pub layouts: BTreeMap<ArrayId, Rc<Layout>>,
    pub privates: Privates,
    pub private_bytes: usize,
    /// Inside `Items`, each fault has a flag, so that a check costs no branch.
    pub flags: Option<Vec<(u32, Id)>>,
    /// The flags that end the loops round this point when a subscript overruns its array.
    pub overran: Vec<Id>,
    /// The product of the lengths of the unrolled loops round this point, and the innermost's
    /// directive.
    pub unrolled: Option<(i64, Option<Span>)>,
    copies: i64,
    /// Whether a group is one thread of a CPU, and if so the loops round this point.
    pub is_one_thread: bool,
    pub open: Vec<Open>,
    /// How many of those are over groups.
    pub group_axes: usize,
    pub tables: Vec<Table>,
    pub warming: Warming,
}

impl<'a> Lowering<'a> {
    /// Gives the entry's position.
    pub(super) fn entry(&mut self, launch: &'a Launch, repeats: &[&Loop]) -> usize {
        let privates = Privates::place(self.tree, launch, repeats.len());
        let is_one_thread = self.module.for_cpu && launch.items.as_constant() == Some(1);
        let (group_axes, warming) = (launch.groups.len(), self.warming(&launch.groups));
        self.frame = Frame { privates, is_one_thread, group_axes, warming, ..Frame::default() };
        let groups = launch.groups.iter().map(|axis| self.bound(&axis.end)).collect();
        let items = self.bound(&launch.items);
        let (body, ()) = self.scope(|this| {
            this.context.extend(repeats.iter().map(|each| each.set()));
            for (axis, each) in (0..).zip(&launch.groups) {
                let id = this.emit_let(this.tree.vars.name(each.var), Expr::group(axis));
                this.indices.bind_loop(each.var, id, &each.start, &each.end);
                this.context.push(each.set());
            }
            let item = this.indices.bind_item(&launch.items);
            this.context.push(Cond::at_most(0, item) & launch.items.above(&item.into()));
            let (mut work, ()) = this.scope(|this| this.groups(&launch.groups, launch));
            this.warm_cache(&launch.items);
            this.out.append(&mut work);
        });

        let Frame { mut params, locals, private_bytes, tables, .. } =
            std::mem::take(&mut self.frame);
        let body = tables.into_iter().flat_map(|table| table.filling).chain(body).collect();
        params.sort_by_cached_key(|(param, _)| self.rank(*param));
        let (params, symbols) = params.into_iter().unzip();
        let locals: Vec<Id> = locals.into_iter().map(|(_, id)| id).collect();
        let bytes = |id: &Id| match self.module.symbol(*id).kind {
            SymbolKind::Local(len) => len.saturating_mul(self.module.element(*id).bytes()),
            _ => unreachable!("only local arrays are listed"),
        };
        let rounded = |id| bytes(id).checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        let local_bytes = locals.iter().map(rounded).fold(0, usize::saturating_add);
        let entry =
            code::Entry { name: String::new(), params: symbols, locals, groups, items, body };
        self.launches.entries.push(spec::Entry {
            name: String::new(),
            params,
            groups: launch.groups.iter().map(|axis| axis.end.clone()).collect(),
            items: launch.items.clone(),
            local_bytes,
            private_bytes,
            movable_bytes: code::Movable::of(&self.module, &entry).bytes,
        });
        self.module.entries.push(entry);
        self.module.entries.len() - 1
    }

    /// On a CPU these are loops too: a thread takes a run of groups along the first axis.
    fn groups(&mut self, axes: &[Loop], launch: &'a Launch) {
        let Some((slowest, rest)) = axes.split_last() else {
            return self.nodes(&launch.body, &launch.items);
        };
        let mut body = self.reading_ahead(slowest.var, rest.is_empty(), |t| t.groups(rest, launch));
        self.out.append(&mut body);
    }

    /// Parameters follow the signature as far as they can.
    fn rank(&self, param: Param) -> (u8, usize, usize) {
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

    fn local(&mut self, array: ArrayId, slot: usize) -> Id {
        let (len, declared) = (self.constant_len(array), &self.tree.arrays[array.0]);
        let Some(&(_, id)) = self.frame.locals.iter().find(|(other, _)| *other == slot) else {
            let id = self.module.add(&declared.name, declared.ty, SymbolKind::Local(len));
            self.frame.locals.push((slot, id));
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

    /// What records a fault with this clause.
    pub(super) fn fault(&mut self, clause: String) -> Stmt {
        let faults = &mut self.launches.faults;
        let number = faults.iter().position(|other| *other == clause).unwrap_or_else(|| {
            faults.push(clause);
            faults.len() - 1
        }) as u32;
        self.param(Param::Faults);
        self.param(Param::FaultBase);
        let Some(flags) = &mut self.frame.flags else { return Stmt::Fault(number) };
        let flag = flags.iter().find(|flag| flag.0 == number).map(|flag| flag.1);
        let flag = flag.unwrap_or_else(|| {
            let flag = self.module.add("faulted", Ty::BOOL, SymbolKind::Variable);
            flags.push((number, flag));
            flag
        });
        Stmt::Assign(flag, Expr::bool(true))
    }

    pub(super) fn fault_unless(&mut self, passed: Expr, clause: String) {
        let failed = Expr::op(Op::Not, [passed], Ty::BOOL);
        let record = match self.fault(clause) {
            Stmt::Assign(flag, _) => {
                Stmt::Assign(flag, self.module.read(flag).binary(Op::Or, failed))
            }
            fault => Stmt::If(failed, vec![fault], Vec::new()),
        };
        self.out.push(record);
    }

    /// Counts a statement or a reduction's term against the limit on unrolling.
    pub(super) fn count_copies(&mut self, span: Span) {
        let Some((copies, blame)) = self.frame.unrolled else { return };
        self.frame.copies = self.frame.copies.saturating_add(copies);
        if self.frame.copies > UNROLL_LIMIT && self.error.is_none() {
            let message = format!(
                "unrolling makes more than the limit of {UNROLL_LIMIT} copies of statements and \
                 terms in one launch"
            );
            let help = "split the loop and unroll only its inner part";
            self.error = Some(Diagnostic::error(blame.unwrap_or(span), message).help(help));
        }
    }
}

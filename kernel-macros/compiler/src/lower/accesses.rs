//! From subscripts to flat offsets, with the checks of those that are not proved.

use super::address::{Address, Axis, Checked, Layout, Stride};
use super::state::Lowering;
use super::terms::{KnownValue, Term};
use crate::code::{ALIGNMENT, Copies, Expr, Id, MemoryLocation, SymbolKind, Ty};
use kernel_ir::spec::Param;
use kernel_ir::{
    Access, Aff, ArrayId, Bound, Cond, Count, ExprKind, LayoutStep, Limit, Op, Placement, Quantity,
    Scalar, SplitPart, Subscript,
};
use std::rc::Rc;

/// Whether a count is a multiple of `factor` for all sizes.
fn is_multiple(count: &Count, factor: i64) -> bool {
    match count {
        Count::Product(pair) => pair.iter().any(|part| is_multiple(part, factor)),
        Count::Bound(Bound::Max(parts)) => {
            parts.iter().all(|part| is_multiple(&Count::Bound(part.clone()), factor))
        }
        _ => count
            .as_aff()
            .is_some_and(|aff| aff.content() % factor == 0 && aff.constant % factor == 0),
    }
}

impl Lowering<'_> {
    pub(super) fn layout(&mut self, id: ArrayId) -> Rc<Layout> {
        if let Some(layout) = self.frame.layouts.get(&id) {
            return layout.clone();
        }
        let (array, storage) = (&self.tree.arrays[id.0], self.tree.storage.get(&id));
        let (shape, steps) = storage.map_or((&array.shape, &array.layout[..]), |s| (&s.shape, &[]));
        // A work item has only its own part of what lies in subgroups.
        let is_whole = storage.is_none_or(|storage| storage.exchange.is_none());
        let shape = &shape[..shape.len() - usize::from(!is_whole)];
        let shape: Vec<Count> = shape.iter().cloned().map(Count::Bound).collect();
        let placement = Placement::new(&shape, array.ty.bytes(), steps);
        let Placement { axes, mut len } = placement.expect("a verified layout names real axes");
        let padded = storage.filter(|_| is_whole).and_then(|storage| storage.constant_strides());
        let axes = axes.into_iter().map(|axis| {
            let stride = match (steps, &padded) {
                (_, Some((strides, _))) => Stride::Count(strides[axis.logical].into()),
                ([LayoutStep::Strides(strides)], _) => {
                    Stride::Count((&strides[axis.logical]).into())
                }
                ([LayoutStep::AnyStrides], _) => Stride::Param(Param::Stride(id, axis.logical)),
                _ => Stride::Count(axis.stride),
            };
            Axis { logical: axis.logical, split_parts: axis.split_parts, stride }
        });
        let axes = axes.collect();
        if let Some((_, size)) = padded {
            len = size.into();
        } else if let [LayoutStep::Strides(strides)] = steps {
            let reach = |(extent, stride): (&Bound, &Aff)| {
                Count::Bound(extent.map(&|extent| extent.clone() - 1)).times(&stride.into())
            };
            let reaches: Vec<Count> = array.shape.iter().zip(strides).map(reach).collect();
            let last = reaches.iter().try_fold(Aff::ZERO, |sum, part| Some(sum + part.as_aff()?));
            len = last.map_or(len, |last| (last + 1).into());
        }
        self.frame.layouts.entry(id).or_insert(Rc::new(Layout { axes, len })).clone()
    }

    /// The elements to declare for storage of constant shape: at least one, as C requires.
    pub(super) fn constant_len(&mut self, id: ArrayId) -> usize {
        match self.layout(id).len.eval(&|_| 0) {
            Some(len) => len.max(1) as usize,
            None => Limit::exceeded(format!(
                "the size of `{}` does not fit in 64 bits",
                self.tree.arrays[id.0].name
            )),
        }
    }

    /// Emits the checks of an access. `terms` are its checked subscripts, then its cell's.
    pub(super) fn address(&mut self, access: &Access, terms: &[Term]) -> Address {
        let address = self.tentative_address(access, terms);
        if let Some(valid) = &address.valid {
            self.fault_unless(valid.clone(), self.out_of_bounds(access.array));
        }
        address
    }

    /// As [`address`](Self::address), but the caller sees to it that a failed check is a fault.
    pub(super) fn tentative_address(&mut self, access: &Access, terms: &[Term]) -> Address {
        let array = &self.tree.arrays[access.array.0];
        let storage = self.tree.storage.get(&access.array);
        let (mut terms, mut checks) = (terms.iter(), Vec::<(usize, Checked)>::new());
        let mut next = || terms.next().expect("each checked subscript has a term");
        let mut indices = Vec::new();
        for (subscript, extent) in access.subscripts.iter().zip(&array.shape) {
            match subscript {
                Subscript::Proved(_) if storage.is_some() => {}
                Subscript::Proved(aff) => indices.push(self.indices.resolve(aff)),
                Subscript::Checked(_) => {
                    let term = next();
                    let checked = self.check(term, extent, array.is_temporary());
                    indices.push(checked.position.clone());
                    checks.push((term.class, checked));
                }
            }
        }
        if storage.is_some() {
            let position = |subscript: &Subscript| match subscript {
                Subscript::Proved(aff) => self.indices.resolve(aff),
                Subscript::Checked(_) => {
                    let class = next().class;
                    let repeated = checks.iter().find(|check| check.0 == class);
                    repeated.expect("a cell repeats a checked subscript").1.position.clone()
                }
            };
            indices = access.cell.iter().map(position).collect();
        }
        let valid = checks.into_iter().filter_map(|check| check.1.valid);
        let valid = valid.reduce(|all, one| all.binary(Op::And, one));

        let mut affine = self.frame.rings.get(&access.array).cloned().unwrap_or(Aff::ZERO);
        let mut scaled = Vec::new();
        if let Some(storage) = storage.filter(|storage| storage.swizzle > 0) {
            let affine = affine + self.in_panels(storage, &indices);
            return Address { array: self.array(access.array), affine, scaled, valid };
        }
        for axis in &self.layout(access.array).axes {
            let part = |index: Aff, part: &SplitPart| match *part {
                SplitPart::Quotient(count) => self.indices.quotient(&index, count),
                SplitPart::Remainder(count) => {
                    index.add_scaled(&self.indices.quotient(&index, count), -count)
                }
            };
            let position = axis.split_parts.iter().fold(indices[axis.logical].clone(), part);
            let stride = match &axis.stride {
                Stride::Count(count) => count.as_aff(),
                Stride::Param(_) => None,
            };
            match (stride, stride.and_then(Aff::as_constant), position.as_constant()) {
                (_, _, Some(0)) => {}
                (_, Some(stride), _) => affine = affine.add_scaled(&position, stride),
                (Some(stride), _, Some(position)) => affine = affine.add_scaled(stride, position),
                _ => scaled.push((position, axis.stride.clone())),
            }
        }
        Address { array: self.array(access.array), affine, scaled, valid }
    }

    /// The clause for a failed check.
    pub(super) fn out_of_bounds(&self, array: ArrayId) -> String {
        let named = self.tree.buffers.get(&array).and_then(|buffer| buffer.holds.argument());
        let name = &self.tree.arrays[named.unwrap_or(array).0].name;
        format!("a subscript of `{name}` was out of bounds")
    }

    fn check(&mut self, term: &Term, extent: &Bound, may_be_negative: bool) -> Checked {
        let known = self.recall(term).find_map(|known| match known {
            KnownValue::Subscript(other, checked) if other == extent => Some(checked.clone()),
            _ => None,
        });
        if let Some(checked) = known {
            return checked;
        }
        let (position, valid) = if let ExprKind::Index(aff) = &term.expr.kind {
            let within = self.remaining(&(Cond::at_most(0, aff) & extent.above(aff)));
            (self.indices.resolve(aff), (!within.is_true()).then(|| self.test(&within)))
        } else {
            let value = self.value(term);
            let value = self.named("subscript", value);
            let mut end = self.bound(extent);
            if may_be_negative && extent.as_constant().is_none_or(|extent| extent < 0) {
                end = end.binary(Op::Max, Expr::index(0));
            }
            let at = value.clone().into_index().in_bounds(Some(end.clone()));
            let (var, id) = (self.indices.fresh(), self.emit_let("at", at));
            self.indices.bind_loop(var, id, &0.into(), extent);
            (var.into(), Some(value.cast(Scalar::U64).compare(Op::Lt, end.cast(Scalar::U64))))
        };
        let checked =
            Checked { position, valid: valid.map(|valid| self.named("in_bounds", valid)) };
        checked.valid.iter().for_each(|valid| self.note_overrun(term, valid, extent));
        self.remember(term, KnownValue::Subscript(extent.clone(), checked.clone()));
        checked
    }

    /// Whether the storage is one variable rather than an array.
    pub(super) fn is_variable(&self, address: &Address) -> bool {
        self.module.symbol(address.array).kind == SymbolKind::Variable
    }

    fn stride(&mut self, stride: &Stride) -> Expr {
        match stride {
            Stride::Count(count) => self.count(count),
            Stride::Param(param) => {
                let id = self.param(*param);
                self.module.read(id)
            }
        }
    }

    /// Where an access of this many elements starts.
    pub(super) fn place(&mut self, address: &Address, lanes: u8) -> MemoryLocation {
        if let Some(copies) = self.frame.per_item.get_mut(&address.array).filter(|_| lanes > 1) {
            *copies = Copies::InTurn;
        }
        let mut parts = Vec::new();
        for (position, stride) in &address.scaled {
            let stride = self.stride(stride);
            parts.push(match position.as_constant() {
                Some(1) => stride,
                _ => stride.binary(Op::Mul, self.index(position)).in_bounds(None),
            });
        }
        if let Some(&width) = self.frame.swizzles.get(&address.array) {
            parts.push(self.swizzled(address.array, width, &address.affine));
        } else if parts.is_empty() || address.affine != Aff::ZERO {
            parts.push(self.index(&address.affine));
        }
        // Each part is what some of the axes add to the offset, so none is negative.
        let offset = match parts.len() {
            1 => parts.remove(0),
            _ => Expr::op(Op::Add, parts, Ty::Index).in_bounds(None),
        };
        MemoryLocation {
            array: address.array,
            offset,
            aligned: lanes > 1 && self.align(address, lanes),
        }
    }

    /// Whether the offset is a multiple of `lanes`, leaving to the launch what only it can check.
    fn align(&mut self, address: &Address, lanes: u8) -> bool {
        let factor = i64::from(lanes);
        let global = match self.module.symbol(address.array).kind {
            SymbolKind::Local(_) | SymbolKind::Private(_) => false,
            SymbolKind::Global { .. } | SymbolKind::Scratch | SymbolKind::Constant => true,
            _ => return false,
        };
        // A field starts anywhere in its struct.
        let is_field = |(array, id): (&ArrayId, &Id)| {
            *id == address.array && self.tree.arrays[array.0].is_interleaved()
        };
        if self.frame.arrays.iter().any(is_field) {
            return false;
        }
        let (mut needed, mut of_sizes) = (Vec::new(), Aff::ZERO);
        for (atom, coefficient) in address.affine.terms().iter().filter(|t| t.1 % factor != 0) {
            if !global || atom.any_var(|var| !self.indices.is_size(var, self.program)) {
                return false;
            }
            of_sizes = of_sizes + Aff::term(atom.clone(), *coefficient);
        }
        if !lanes.is_power_of_two() || address.affine.constant % factor != 0 {
            return false;
        }
        needed.push(of_sizes.into());
        for (position, stride) in &address.scaled {
            match stride {
                _ if is_multiple(&position.into(), factor) => {}
                Stride::Count(count) => needed.push(count.clone()),
                Stride::Param(_) => return false,
            }
        }
        for count in needed.into_iter().filter(|count| !is_multiple(count, factor)) {
            if !self.launches.multiples.contains(&(count.clone(), factor)) {
                self.launches.multiples.push((count, factor));
            }
        }
        if global {
            self.launches.alignment = ALIGNMENT;
        }
        true
    }
}

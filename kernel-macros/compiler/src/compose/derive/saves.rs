//! Copies of what a statement reads, where it is overwritten before the reverse sweep needs it.

use crate::compose::editor::{Editor, sources, targets};
use crate::compose::order::{Reach, reaches};
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::{Access, Aff, ArrayId, Cond, Statement, Subscript, Var};
use std::collections::BTreeSet;

/// The elements of an array that share a copy, in one iteration of the blocks.
#[derive(Clone, PartialEq)]
pub struct Window {
    pub array: ArrayId,
    /// For each axis, the part of the subscript that the blocks fix, and whether there is more to it.
    axes: Vec<(Aff, bool)>,
}

/// A statement that reads copies, and the statements that make them.
pub struct Saved {
    pub statement: Statement,
    pub saves: Vec<Statement>,
    pub copies: Vec<(ArrayId, Window)>,
}

impl Window {
    /// The element that a copy's subscripts stand for.
    pub fn original(&self, copy: &Access) -> Access {
        let count = self.axes.iter().filter(|axis| axis.1).count();
        let mut own = copy.subscripts[copy.subscripts.len() - count..].iter();
        let each = |(offset, moves): &(Aff, bool)| match moves.then(|| own.next()).flatten() {
            None => Subscript::Proved(offset.clone()),
            Some(Subscript::Proved(at)) => Subscript::Proved(offset.clone() + at),
            Some(checked) => checked.clone(),
        };
        Access {
            array: self.array,
            subscripts: self.axes.iter().map(each).collect(),
            ..copy.clone()
        }
    }

    fn redirect(&self, access: &mut Access, copy: ArrayId, blocks: &[Var]) {
        let own = std::mem::take(&mut access.subscripts).into_iter().zip(&self.axes);
        let own = own.filter(|(_, axis)| axis.1).map(|(subscript, (offset, _))| match subscript {
            Subscript::Proved(at) => Subscript::Proved(at - offset),
            checked => checked,
        });
        let outer = blocks.iter().map(|var| Subscript::Proved((*var).into()));
        (access.subscripts, access.array) = (outer.chain(own).collect(), copy);
    }

    fn element(&self, in_copy: &[Option<Aff>]) -> Vec<Option<Aff>> {
        let mut own = in_copy.iter();
        let each = |(offset, moves): &(Aff, bool)| match moves {
            true => Some(own.next()?.clone()? + offset),
            false => Some(offset.clone()),
        };
        self.axes.iter().map(each).collect()
    }
}

impl Editor<'_> {
    /// Whether an element that the statement at this place reads may be written afterwards.
    pub(super) fn is_overwritten_after(&self, read: &Reach, at: usize, all: &[Statement]) -> bool {
        let mut writers =
            all.iter().enumerate().filter(|(_, each)| targets(each).any(|id| id == read.array));
        writers.any(|(there, writer)| {
            let stores = reaches(writer, &|id| id == read.array);
            let mut stores = stores.iter().filter(|store| store.writes);
            stores.any(|store| self.may_follow((read, &all[at], at), (store, writer, there)))
        })
    }

    /// `statement` is the one at this place, or a part of it.
    pub(super) fn saved(
        &mut self,
        statement: Statement,
        at: usize,
        all: &[Statement],
    ) -> Result<Saved> {
        let [mut nest, _] = self.divide(&statement, statement.blocks.len());
        let blocks = nest.domain.vars();
        let outer =
            Vec::from_iter(blocks.iter().copied().chain(nest.domain.reads.iter().map(|r| r.var)));
        let sizes = self.program.sizes.clone();
        let is_own = |var: Var| !outer.contains(&var) && !sizes.contains(&var);
        let written = BTreeSet::from_iter(all.iter().flat_map(targets));
        let mutable = &written & &sources(&statement);
        let window = |access: &Access| {
            let axis = |subscript: &Subscript| match subscript {
                Subscript::Proved(at) if !at.any_var(is_own) => (at.clone(), false),
                Subscript::Proved(at) => (
                    at.filter(|atom| !atom.any_var(is_own) && atom.any_var(|v| outer.contains(&v))),
                    true,
                ),
                Subscript::Checked(_) => (Aff::ZERO, true),
            };
            Window { array: access.array, axes: access.subscripts.iter().map(axis).collect() }
        };
        let redirected =
            |editor: &mut Editor, copy_for: &mut dyn FnMut(&Window) -> Option<ArrayId>| {
                let mut copy = [statement.clone()];
                editor.edit_accesses(&mut copy, &outer, &mut |access| {
                    let window = window(access);
                    if let Some(id) =
                        mutable.contains(&access.array).then(|| copy_for(&window)).flatten()
                    {
                        window.redirect(access, id, &blocks);
                    }
                });
                let [copy] = copy;
                copy
            };

        // A trial gives every window a number, so that its accesses can be listed.
        let (mut windows, first) = (Vec::new(), usize::MAX / 2);
        let trial = redirected(self, &mut |window| {
            let known = windows.iter().position(|other| other == window);
            windows.extend(known.is_none().then(|| window.clone()));
            Some(ArrayId(first + known.unwrap_or(windows.len() - 1)))
        });
        let (mut saves, mut copies) = (Vec::new(), Vec::new());
        nest.guards.clear();
        for (number, window) in windows.into_iter().enumerate() {
            let mut reads = reaches(&trial, &|id| id.0 == first + number);
            reads.retain(|reach| !reach.writes);
            reads.iter_mut().for_each(|read| _ = read.element.drain(..blocks.len()));
            let original = |read: &Reach| Reach {
                array: window.array,
                element: window.element(&read.element),
                ..read.clone()
            };
            if !reads.iter().any(|read| self.is_overwritten_after(&original(read), at, all)) {
                continue;
            }
            let mut axes = blocks.clone();
            for (axis, subscript) in reads[0].element.iter().enumerate() {
                let mut like = None;
                subscript.iter().for_each(|at| at.each_var(&mut |var| _ = like.get_or_insert(var)));
                let name = like.map_or(format!("axis_{axis}"), |var| self.name_of(var));
                axes.push(self.index(&name, &axes));
            }
            let (axes, array) =
                (axes.split_off(blocks.len()), self.program.array(window.array).clone());
            let point = Vec::from_iter(axes.iter().map(|var| Aff::from(*var)));
            let source = window.original(&Access::new(window.array, point.clone(), self.span));
            let images =
                reads.iter().map(|read| self.image(&read.cond, &read.element, &point, &is_own));
            let valid = self.has_element(window.array, &source.point().unwrap_or_default(), all);
            let cond = self.hull(&Vec::from_iter(images), valid, &axes, &nest.domain.cond);
            let Some(loops) = self.loops(&axes, &(nest.domain.cond.clone() & cond.clone())) else {
                let message = format!(
                    "`{}` cannot be differentiated: it is overwritten, and data decides how long it is",
                    array.name
                );
                return Err(Diagnostic::error(self.span, message)
                    .help("give each new value a `let` of its own"));
            };
            let own = nest.with(loops, Cond::all([cond]));
            let copy = self.value_over(&format!("{}_saved", array.name), array.ty, &own.domain);
            // A checked subscript must fail in the copy just where it fails in the array.
            let whole = window.axes.iter().zip(array.shape).filter(|(axis, _)| axis.1);
            let shape = &mut self.program.arrays[copy.array.0].shape[blocks.len()..];
            for (axis, (extent, (_, original))) in shape.iter_mut().zip(whole).enumerate() {
                if window
                    .axes
                    .iter()
                    .filter(|axis| axis.1)
                    .nth(axis)
                    .is_some_and(|a| a.0 == Aff::ZERO)
                {
                    *extent = original;
                }
            }
            copies.push((copy.array, window));
            saves.push(own.assign(copy, self.load(source)));
        }
        let mut reading = redirected(self, &mut |window| {
            copies.iter().find(|copy| copy.1 == *window).map(|copy| copy.0)
        });
        for store in &mut reading.work.assignments {
            if let Some((_, window)) = copies.iter().find(|copy| copy.0 == store.target.array) {
                store.target = window.original(&store.target);
            }
        }
        Ok(Saved { statement: reading, saves, copies })
    }
}

//! Elements of arrays and temporaries.

use super::{Array, Generator, Index, Kind, TIME, Temporary};
use crate::kernels::typed::{INTEGERS, Typed};
use crate::kernels::{one_of, shifted};
use crate::text::{Text, text};
use kernel_ir::Type;

impl Generator<'_> {
    pub(super) fn declare(&mut self, kind: Kind, axes: Vec<usize>, halo: usize) -> Array {
        let stem = match kind {
            Kind::Small => "a",
            Kind::Wide => "w",
            Kind::Indices => "ix",
            Kind::InPlace => "x",
            Kind::Output => "y",
            Kind::Tally => "h",
        };
        let ty = match kind {
            Kind::Indices => Type::Scalar(one_of(self.rng, &INTEGERS)),
            _ => self.some_type(),
        };
        let array = Array { name: self.name(stem), kind, ty, axes, halo };
        self.arrays.push(array.clone());
        array
    }

    /// An array with one axis for each of some of the indices, or for all of them.
    pub(super) fn array(
        &mut self,
        kinds: &[Kind],
        scope: &[Index],
        all: bool,
        reuse: u32,
    ) -> Array {
        let axes: Vec<usize> = scope.iter().map(|index| index.1).collect();
        let fits = |array: &&Array| {
            kinds.contains(&array.kind)
                && array.axes.iter().all(|axis| axes.contains(axis))
                && (!all || axes.iter().all(|axis| array.axes.contains(axis)))
        };
        let known: Vec<Array> = self.arrays.iter().filter(fits).cloned().collect();
        if let Some(array) = self.pick(&known).filter(|_| self.chance(reuse)) {
            return array;
        }
        let mut axes: Vec<usize> = axes.into_iter().filter(|_| all || self.chance(70)).collect();
        if self.chance(25) {
            self.rng.shuffle(&mut axes);
        }
        axes.truncate(if all { 4 } else { 3 });
        let halo = if axes.is_empty() || self.chance(45) { 2 } else { 0 };
        if axes.is_empty() {
            axes.push(self.pick(scope).map_or(2, |index| index.1));
        }
        let kind = one_of(self.rng, kinds);
        self.declare(kind, axes, halo)
    }

    pub(super) fn along(
        &mut self,
        axis: usize,
        scope: &[Index],
        unused: &mut Vec<Index>,
    ) -> Option<Index> {
        let at = unused.iter().rposition(|index| index.1 == axis);
        let any: Vec<Index> = scope.iter().filter(|index| index.1 == axis).cloned().collect();
        match at.filter(|_| self.chance(85)) {
            Some(at) => Some(unused.remove(at)),
            None => self.pick(&any),
        }
    }

    pub(super) fn access(&mut self, array: &Array, scope: &[Index]) -> Typed {
        let mut unused = scope.to_vec();
        let mut parts = vec![text![array.name.clone(), "["]];
        for (number, axis) in array.axes.iter().enumerate() {
            let is_input = matches!(array.kind, Kind::Small | Kind::Wide);
            let free = if is_input { self.chance(30) } else { self.wild() };
            let at = self.along(*axis, scope, &mut unused).map(|index| self.position(&index));
            let step = if self.has_far { self.multiple_of_far() } else { "1" };
            let last = format!("{} - 1", self.extents[*axis]);
            let subscript = match (at, self.rng.u32(..if free { 14 } else { 1 })) {
                (None, _) if array.halo > 0 => text![self.rng.usize(..array.halo).to_string()],
                (None, _) => text!["alpha & 1"],
                (Some(at), 1..=7) if array.halo > 0 => {
                    text![at, text![format!(" + {}", self.rng.usize(1..=array.halo))].optional()]
                }
                (Some(at), 7 | 8) => text![format!("{last} - {at}")],
                (Some(at), 9) => text![format!("{at} / {}", self.rng.u8(2..=3))],
                (Some(_), 10 | 11) if array.kind != Kind::Indices => {
                    let indices = self.array(&[Kind::Indices], scope, false, 60);
                    self.access(&indices, scope).text
                }
                (Some(at), 12) => text![format!("min({at} + {step}, {last})")].or(at),
                (Some(at), 13) => text![format!("max({at} - {step}, 0)")].or(at),
                (Some(at), _) => text![at],
            };
            parts.push(text![if number == 0 { "" } else { ", " }, subscript]);
        }
        let text = text![Text::Joined(parts), "]"];
        if array.kind == Kind::Small {
            Typed::small(text, array.ty)
        } else {
            Typed::new(text, array.ty)
        }
    }

    pub(super) fn load(&mut self, scope: &[Index]) -> Typed {
        let written = [Kind::InPlace, Kind::Output];
        let array = match self.chance(30) && self.arrays.iter().any(|a| written.contains(&a.kind)) {
            true => {
                let all = !self.wild() && self.chance(70);
                self.array(&written, scope, all, 95)
            }
            false => self.array(&[Kind::Small, Kind::Wide], scope, false, 55),
        };
        self.access(&array, scope)
    }

    pub(super) fn target(&mut self, scope: &[Index]) -> (Array, Typed) {
        let mut own = scope.to_vec();
        own.retain(|index| index.1 != TIME || self.chance(25));
        let all = !self.wild();
        let array = self.array(&[Kind::InPlace, Kind::Output], &own, all, 50);
        let access = self.access(&array, scope);
        (array, access)
    }

    /// The scope with one index moved by the size `far`, and the test that it is still in range.
    pub(super) fn far_away(&mut self, scope: &[Index]) -> Option<(Vec<Index>, Text)> {
        let at = self.rng.choice(0..scope.len()).filter(|_| self.has_far)?;
        let (mut moved, upward) = (scope.to_vec(), self.chance(70));
        let sign = if upward { '+' } else { '-' };
        moved[at].0 = format!("({} {sign} {})", scope[at].0, self.multiple_of_far());
        let position = self.position(&moved[at]);
        let test = match upward {
            true => format!("{position} < {}", self.extents[scope[at].1]),
            false => format!("{position} >= 0"),
        };
        Some((moved, text![test]))
    }

    pub(super) fn temporary(&mut self, scope: &[Index]) -> Option<Typed> {
        let visible = |each: &&Temporary| {
            let reachable = |index: &Index| match each.subscripts.contains(index) {
                true => scope.iter().any(|other| other.1 == index.1),
                false => scope.contains(index),
            };
            each.scope.iter().all(reachable)
        };
        let known: Vec<Temporary> = self.temporaries.iter().filter(visible).cloned().collect();
        let Temporary { value, subscripts, .. } = self.pick(&known)?;
        if subscripts.is_empty() {
            return Some(value);
        }
        let mut unused = scope.to_vec();
        let mut indices = Vec::new();
        for (_, axis) in subscripts {
            let (index, origin) = (self.along(axis, scope, &mut unused)?, self.origins[axis]);
            let at = self.position(&index);
            indices.push(match self.rng.u32(..100) {
                0..15 => shifted(&format!("{} - 1 - {at}", self.extents[axis]), origin),
                15..18 if origin == 0 => format!("({at} * {at}) % 2"),
                _ => index.0,
            });
        }
        Some(Typed { text: text![value.text, format!("[{}]", indices.join(", "))], ..value })
    }
}

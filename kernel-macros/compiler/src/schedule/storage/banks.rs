//! Pads local arrays so that the work items of a subgroup seldom meet in one memory bank.

use super::{Coordinate, TemporaryAccess};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::box_of;
use crate::schedule::GPU;
use crate::schedule::items::Placed;
use crate::schedule::nest::Nest;
use crate::tree::{Space, Storage};
use kernel_ir::{Aff, Array, Atom, Bound, Span, Var};

/// The first subgroups stand for all.
const SAMPLED_ITEMS: i64 = 2 * GPU.subgroup_items;
const BANKS: usize = GPU.bank_bytes as usize / 4;

/// How one access spreads over the work items.
#[derive(Clone, PartialEq)]
struct Pattern {
    /// The cell of each sampled work item that takes part, with that item's number.
    cells: Vec<(i64, Vec<i64>)>,
    /// Whether each work item takes a run along the last axis, which can be read widely.
    runs: bool,
    weight: i64,
}

#[derive(Clone, PartialEq)]
struct Problem {
    shape: Vec<i64>,
    element: i64,
    patterns: Vec<Pattern>,
    /// Whether matrix instructions read it, which take two sectors of each row at once.
    is_operand: bool,
}

/// Remembers its answers: a kernel's buffers are often alike.
#[derive(Default)]
pub struct Paddings {
    known: Vec<(Problem, Vec<u32>)>,
}

impl Paddings {
    pub fn choose(
        &mut self,
        nest: &Nest,
        storage: &Storage,
        element: i64,
        aligned: &[Option<i64>],
        accesses: &[TemporaryAccess],
        cells: &[Vec<Coordinate>],
    ) -> Vec<u32> {
        let shape: Vec<i64> =
            storage.shape.iter().filter_map(|extent| extent.as_constant()).collect();
        if aligned.iter().any(Option::is_some) {
            return requested(&shape, element, aligned);
        }
        let is_operand = accesses.iter().any(|access| nest.placed[access.stage].matrix.is_some());
        // They load halves as 16 bytes of each of eight rows.
        if let (true, 2, [.., _, last]) = (is_operand, element, &shape[..]) {
            let rows = (0..shape.len()).map(|axis| u32::from(axis + 2 == shape.len()));
            return rows.map(|is_row| is_row * (8 - last).rem_euclid(16) as u32).collect();
        }
        if shape.len() < 2 || !matches!(element, 4 | 8 | 16) {
            return Vec::new();
        }
        let mut patterns: Vec<Pattern> = Vec::new();
        for (access, cell) in accesses.iter().zip(cells) {
            let Some(new) = pattern(&nest.placed[access.stage], access, cell) else {
                continue;
            };
            match patterns.iter_mut().find(|old| old.cells == new.cells && old.runs == new.runs) {
                Some(old) => old.weight = old.weight.saturating_add(new.weight),
                None => patterns.push(new),
            }
        }
        let problem = Problem { shape, element, patterns, is_operand };
        if let Some((_, padding)) = self.known.iter().find(|known| known.0 == problem) {
            return padding.clone();
        }
        let padding = problem.solve();
        self.known.push((problem, padding.clone()));
        padding
    }
}

/// Lays the storage out in the widest panels that divide its rows, in the place of any padding.
pub fn swizzle(array: &Array, storage: &mut Storage, blame: Span) -> Result<()> {
    let error = |why: &str| Diagnostic::error(blame, format!("`{}` {why}", array.name));
    if storage.space != Space::Local || storage.exchange.is_some() {
        return Err(error("is not in local memory, so it has no banks to swizzle"));
    }
    let (bytes, row) = (array.ty.bytes() as i64, storage.shape.last().and_then(Bound::as_constant));
    let mut widths = [128, 64, 32].into_iter().filter(|_| 16 % bytes == 0).map(|all| all / bytes);
    let width = widths.find(|width| row.is_some_and(|row| row % width == 0)).ok_or_else(|| {
        error("has rows that cannot be swizzled")
            .help("a row takes a multiple of 32 bytes, in elements of 1, 2, 4, 8 or 16")
    })?;
    (storage.swizzle, storage.padding) = (width, Vec::new());
    Ok(())
}

fn requested(shape: &[i64], element: i64, aligned: &[Option<i64>]) -> Vec<u32> {
    let mut padding = vec![0; shape.len()];
    let mut stride = 1i64;
    for axis in (0..shape.len()).rev() {
        let pad = (-stride).rem_euclid(aligned[axis].map_or(1, |bytes| bytes / element));
        padding[axis] = pad as u32;
        stride = (stride + pad).saturating_mul(shape[axis]);
    }
    padding
}

fn pattern(placed: &Placed, access: &TemporaryAccess, cell: &[Coordinate]) -> Option<Pattern> {
    let map = &placed.items;
    let cell: Vec<&Aff> = cell
        .iter()
        .map(|place| match place {
            Coordinate::Known(index) => Some(index),
            Coordinate::Axis(_) => None,
        })
        .collect::<Option<_>>()?;
    let mut cells = Vec::new();
    'items: for item in 0..SAMPLED_ITEMS {
        let mut values: Vec<(Var, i64)> = Vec::new();
        let mut rest = item;
        for field in map.fields.iter().rev() {
            let mut position = rest / field.stride;
            rest %= field.stride;
            if field.size.as_constant().is_some_and(|size| position >= size) {
                continue 'items;
            }
            for (at, (var, radix)) in field.digits.iter().enumerate().rev() {
                values.push((*var, if at == 0 { position } else { position % radix }));
                position /= radix;
            }
        }
        // A matrix instruction takes each operand from one work item, and not from all that use it.
        if let (Some(matrix), [.., (_, down), (_, across)]) = (&placed.matrix, &mut values[..]) {
            let (terms, second) = ((matrix.terms, *across), *down % 2);
            *across = *down / 2;
            values.extend(matrix.pairs.iter().map(|pair| (*pair, second)).chain([terms]));
        }
        let value = |var| values.iter().find(|known| known.0 == var).map_or(0, |known| known.1);
        if rest == 0 {
            cells.push((item, cell.iter().map(|index| index.eval(&value)).collect::<Option<_>>()?));
        }
    }
    let mut stepping = Vec::new();
    cell.iter().for_each(|index| index.each_var(&mut |var| stepping.push(var)));
    stepping.retain(|var| !map.vars().any(|item| item == *var));
    stepping.sort();
    stepping.dedup();
    let steps = |var: &Var| match box_of(&access.cond, *var) {
        (Some(least), Some(greatest)) => greatest - least + 1,
        _ => 1,
    };
    let along = |term: &(Atom, i64)| matches!(term, (Atom::Var(var), 1) if access.unrolled.contains(var) && steps(var) > 1);
    let runs = cell.last()?.terms().iter().any(along) && placed.matrix.is_none();
    Some(Pattern {
        cells,
        runs,
        weight: stepping.iter().map(steps).fold(1, i64::saturating_mul).min(1 << 20),
    })
}

impl Problem {
    /// Tries a few row paddings, and for each settles the outer strides one at a time.
    fn solve(&self) -> Vec<u32> {
        let rows = self.shape.len() - 2;
        let wide = (GPU.vector_bytes / self.element) as u32;
        let mut best = (self.cost(&vec![0; self.shape.len()]), Vec::new());
        for row_padding in [0, wide, 1].into_iter().chain(self.is_operand.then_some(2 * wide)) {
            let mut padding = vec![0; self.shape.len()];
            padding[rows] = row_padding;
            let mut least = self.cost(&padding);
            for axis in (0..rows).rev() {
                let moves = |pattern: &Pattern| {
                    pattern.cells.iter().any(|cell| cell.1[axis] != pattern.cells[0].1[axis])
                };
                // A copy in the background is far slower where it splits a sector.
                let step = if row_padding == 1 {
                    1
                } else if self.is_operand {
                    2 * wide
                } else {
                    wide
                };
                let mut chosen = 0;
                for pad in (1..8).map(|n| n * step).filter(|_| self.patterns.iter().any(moves)) {
                    padding[axis] = pad;
                    let cost = self.cost(&padding);
                    (least, chosen) = if cost < least { (cost, pad) } else { (least, chosen) };
                }
                padding[axis] = chosen;
            }
            if least < best.0 {
                best = (least, padding);
            }
        }
        best.1
    }

    /// Turns of the banks and instructions, scaled up by the memory that the padding adds.
    fn cost(&self, padding: &[u32]) -> f64 {
        let mut strides = vec![0; self.shape.len()];
        let mut size = 1;
        for axis in (0..self.shape.len()).rev() {
            strides[axis] = size + i64::from(padding[axis]);
            size = strides[axis].saturating_mul(self.shape[axis]);
        }
        let last = self.shape.len() - 1;
        let wide = GPU.vector_bytes / self.element;
        let can_widen =
            self.shape[last] % wide == 0 && strides[..last].iter().all(|stride| stride % wide == 0);
        let mut total = 0.0;
        for pattern in &self.patterns {
            let width = if pattern.runs && can_widen { wide } else { 1 };
            let turns = turns(pattern, &strides, width, GPU.bank_bytes / (width * self.element));
            total += pattern.weight as f64 * (turns as f64 + 0.5) / width as f64;
        }
        let unpadded: f64 = self.shape.iter().map(|extent| *extent as f64).product();
        total * (size as f64 / unpadded).sqrt()
    }
}

/// Each `banks` work items are served together, once for each different word in the fullest bank.
fn turns(pattern: &Pattern, strides: &[i64], width: i64, banks: i64) -> i64 {
    let (mut total, mut at) = (0, 0);
    while at < pattern.cells.len() {
        let batch = pattern.cells[at].0 / banks;
        let (mut counts, mut last_word, mut fullest) = ([0i64; BANKS], [i64::MIN; BANKS], 0);
        while at < pattern.cells.len() && pattern.cells[at].0 / banks == batch {
            let (cell, mut address, mut axis) = (&pattern.cells[at].1[..], 0i64, 0);
            while axis < strides.len() {
                address = address.wrapping_add(cell[axis].wrapping_mul(strides[axis]));
                axis += 1;
            }
            let word = address.div_euclid(width);
            let bank = word.rem_euclid(banks) as usize;
            if last_word[bank] != word {
                (last_word[bank], counts[bank]) = (word, counts[bank] + 1);
                fullest = if counts[bank] > fullest { counts[bank] } else { fullest };
            }
            at += 1;
        }
        total += fullest;
    }
    total
}

//! The host's part in a kernel: launches, and loops round them.

use super::plan::Grid;
use super::sizes::overflow;
use crate::error::Result;
use crate::{Error, ErrorKind};
use kernel_ir::spec::{Entry, HostStep, Launches};
use kernel_ir::{Bound, Loop, Var};

/// A device's flags, by which a kernel ends a loop of the host's.
pub(super) trait Flags {
    fn clear(&self, slot: usize) -> Result<()>;
    /// Waits for it.
    fn is_set(&self, slot: usize) -> Result<bool>;
}

/// Visits each launch that is not empty, with the values of the host's loops set. With no `flags`,
/// a `while` has one round, as all its rounds are alike, and any other loop runs to its end.
///
/// Says whether the loop round the steps is left.
pub(super) fn each_grid(
    launches: &Launches,
    steps: &[HostStep],
    values: &mut [i64],
    flags: Option<&dyn Flags>,
    visit: &mut dyn FnMut(Grid, &[i64]) -> Result<()>,
) -> Result<bool> {
    let eval = |bound: &Bound, values: &[i64]| {
        bound.eval(&|var: Var| values[var.0 as usize]).ok_or_else(overflow)
    };
    for step in steps {
        match (step, flags) {
            (&HostStep::Launch(entry), _) => {
                let Entry { groups, items, .. } = &launches.entries[entry];
                let items = eval(items, values)?.max(0) as usize;
                let mut grid = Grid { entry, groups: [1; 3], items };
                for (axis, bound) in groups.iter().enumerate() {
                    let count = &mut grid.groups[axis.min(2)];
                    let all = eval(bound, values)?.max(0).checked_mul(*count as i64);
                    *count = all.ok_or_else(overflow)? as usize;
                }
                if items > 0 && !grid.groups.contains(&0) {
                    visit(grid, values)?;
                }
            }
            (HostStep::Repeat { var, start, end, descending, body }, _) => {
                let mut range = eval(start, values)?..eval(end, values)?;
                let is_while = end.as_constant() == Some(Loop::ENDLESS)
                    && body.iter().any(|step| matches!(step, HostStep::LeaveIf(_)));
                let mut is_left = false;
                while !is_left
                    && let Some(value) = if *descending { range.next_back() } else { range.next() }
                {
                    values[var.0 as usize] = value;
                    is_left = each_grid(launches, body, values, flags, visit)?
                        || is_while && flags.is_none();
                }
                if is_while && !is_left {
                    return Err(Error::new(ErrorKind::Fault, Loop::NEVER_ENDED));
                }
            }
            (HostStep::Clear(slot), Some(flags)) => flags.clear(*slot)?,
            (HostStep::LeaveIf(slot), Some(flags)) if flags.is_set(*slot)? => return Ok(true),
            (HostStep::Clear(_) | HostStep::LeaveIf(_), _) => {}
        }
    }
    Ok(false)
}

//! A way round atomic updates: a copy of a small target for each group.

use super::axes::points;
use super::draft::{Ambition, Draft};
use super::survey::Survey;
use crate::diagnostics::Result;
use crate::transform::{constant_bytes, gathering_obstacle};
use kernel_ir::ArrayId;

/// A copy pays once it takes this many updates for each of its elements.
const UPDATES: i64 = 16;
/// A work item keeps a target of this size to itself.
const PRIVATE_BYTES: i64 = 16;

pub struct Copies {
    arrays: Vec<(ArrayId, i64)>,
    /// The points that a group should take for them to pay.
    pub points: i64,
}

impl Copies {
    pub fn find(draft: &Draft, survey: &Survey) -> Option<Copies> {
        let (plan, mut room) = (&draft.plan, survey.machine.local_bytes);
        let mut copies = Copies { arrays: Vec::new(), points: 0 };
        for access in survey.accesses.iter().filter(|access| access.atomic) {
            let bytes = constant_bytes(&plan.arrays[access.array.0]).unwrap_or(i64::MAX);
            let updates = (bytes / access.bytes).saturating_mul(UPDATES);
            if bytes <= room
                && updates <= points(&survey.parallel)
                && copies.arrays.iter().all(|known| known.0 != access.array)
                && gathering_obstacle(plan, access.array, access.stage).is_none()
            {
                room -= bytes;
                copies.arrays.push((access.array, bytes));
                copies.points = copies.points.max(updates);
            }
        }
        (survey.ambition == Ambition::Full && !copies.arrays.is_empty()).then_some(copies)
    }

    pub fn keep(&self, draft: &mut Draft, survey: &Survey) -> Result<()> {
        for (id, bytes) in &self.arrays {
            let mut options = Vec::new();
            if survey.machine.is_gpu && *bytes <= PRIVATE_BYTES {
                options.push(("space", "private".into()));
            }
            let (name, own) = (draft.plan.name(*id), draft.stages(&survey.statements));
            if draft.plan.writers()[name].iter().any(|at| !own.contains(at)) {
                options.push(("within", draft.names(&survey.statements)));
            }
            draft.emit("buffer_atomics", vec![name.into()], options)?;
        }
        Ok(())
    }
}

//! Launching a grid in parts: where it is past a device's limits, or where its work items' private
//! arrays are in a buffer that cannot hold them all at once.

use super::flags::Flags;
use super::plan::{Demands, Grid};
use crate::backend::Limits;
use kernel_ir::spec::{Entry, Flag};

/// The size of the buffer under [`Flag::PrivateBuffer`], unless one group needs more.
const PRIVATE_BUFFER_BYTES: usize = 256 << 20;

/// The most work items of an entry that run in one part, unless one group has more.
fn most_items(entry: &Entry, flags: Flags, limits: &Limits) -> usize {
    let in_buffer = PRIVATE_BUFFER_BYTES.checked_div(entry.movable_bytes);
    in_buffer.filter(|_| flags.has(Flag::PrivateBuffer)).unwrap_or(limits.launch_items)
}

impl Demands {
    /// Whether some group has too much private storage for a stack.
    pub fn needs_private_buffer(&self, entries: &[Entry], limits: &Limits) -> bool {
        let bytes = |(entry, items): (&Entry, &usize)| items.saturating_mul(entry.private_bytes);
        entries.iter().zip(&self.items).map(bytes).any(|bytes| bytes > limits.private_bytes)
    }

    pub fn private_buffer_bytes(&self, entries: &[Entry], flags: Flags, limits: &Limits) -> usize {
        let bytes = entries.iter().enumerate().map(|(at, entry)| {
            let at_once = most_items(entry, flags, limits).max(self.items[at]);
            at_once.min(self.total_items[at]).saturating_mul(entry.movable_bytes)
        });
        bytes.max().unwrap_or(0)
    }

    pub fn needs_parts(&self, entries: &[Entry], flags: Flags, limits: &Limits) -> bool {
        let mut totals = entries.iter().zip(&self.total_items);
        (0..3).any(|axis| self.groups[axis] > limits.groups[axis])
            || totals.any(|(entry, items)| *items > most_items(entry, flags, limits))
    }
}

impl Grid {
    /// Each part's first group, and its count of groups along each axis.
    pub fn parts(
        self,
        entry: &Entry,
        flags: Flags,
        limits: &Limits,
    ) -> impl Iterator<Item = ([usize; 3], [usize; 3])> + use<> {
        let mut room = (most_items(entry, flags, limits) / self.items).max(1);
        let most = [0, 1, 2].map(|axis| {
            let count = self.groups[axis].min(limits.groups[axis]).min(room);
            room /= count;
            count
        });
        let starts = move |axis: usize| (0..self.groups[axis]).step_by(most[axis]);
        let rows = starts(2).flat_map(move |z| starts(1).map(move |y| (y, z)));
        let firsts = rows.flat_map(move |(y, z)| starts(0).map(move |x| [x, y, z]));
        firsts.map(move |first| (first, [0, 1, 2].map(|n| most[n].min(self.groups[n] - first[n]))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_has_more_work_items_than_the_device_takes() {
        let groups = [i32::MAX as usize, 65_535, 65_535];
        let launch_items = u32::MAX as usize;
        let limits = Limits { groups, launch_items, ..crate::backend::host::limits() };
        let entries = [Entry {
            name: String::new(),
            params: Vec::new(),
            groups: Vec::new(),
            items: 256.into(),
            local_bytes: 0,
            private_bytes: 0,
            movable_bytes: 0,
        }];
        let parts = |groups: [usize; 3]| {
            let grid = Grid { entry: 0, groups, items: 256 };
            let parts = Vec::from_iter(grid.parts(&entries[0], Flags::default(), &limits));
            let total_items = vec![256 * groups.iter().product::<usize>()];
            let demands = Demands { items: vec![256], total_items, groups, ..Demands::default() };
            assert_eq!(demands.needs_parts(&entries, Flags::default(), &limits), parts.len() > 1);
            parts
        };
        let most = (1 << 24) - 1;
        assert_eq!(parts([most, 1, 1]), [([0; 3], [most, 1, 1])]);
        assert_eq!(parts([most + 1, 1, 1]), [([0; 3], [most, 1, 1]), ([most, 0, 0], [1; 3])]);
        assert_eq!(
            parts([4096, 4096, 1]),
            [([0; 3], [4096, 4095, 1]), ([0, 4095, 0], [4096, 1, 1])]
        );
        assert_eq!(parts([2, 1, 65_536]), [([0; 3], [2, 1, 65_535]), ([0, 0, 65_535], [2, 1, 1])]);
    }
}

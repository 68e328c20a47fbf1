//! Memory that work items share, which remembers who accessed each cell.

use kernel_ir::Op;
use kernel_ir::reference::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessKind {
    Load,
    Store,
    Atomic(Op),
}

/// A work item, between two of the barriers that order the memory in question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Who {
    pub group: i64,
    pub item: usize,
    pub barriers: u64,
}

#[derive(Clone, Default)]
pub struct Cell {
    pub value: Option<Value>,
    history: Vec<Record>,
}

/// Enough of the accesses of one kind to find any conflict with them. Groups run one after
/// another, so the first access is from another group if any is.
#[derive(Clone)]
struct Record {
    access: AccessKind,
    first: Who,
    last: Who,
    /// The last before that by another work item.
    other: Option<Who>,
}

pub struct Memory {
    pub cells: Vec<Cell>,
}

impl Memory {
    pub fn new(len: usize) -> Memory {
        Memory { cells: vec![Cell::default(); len] }
    }

    /// A launch is ordered after all those before it.
    pub fn forget_accesses(&mut self) {
        self.cells.iter_mut().for_each(|cell| cell.history.clear());
    }
}

impl Cell {
    /// Records an access, unless it races with the one returned.
    pub fn record(&mut self, access: AccessKind, who: Who) -> Result<(), (AccessKind, Who)> {
        let unordered = |other: &Who| {
            other.group != who.group || (other.item != who.item && other.barriers == who.barriers)
        };
        for record in
            self.history.iter().filter(|r| r.access != access || access == AccessKind::Store)
        {
            if let Some(other) =
                [record.first, record.last].into_iter().chain(record.other).find(unordered)
            {
                return Err((record.access, other));
            }
        }
        match self.history.iter_mut().find(|record| record.access == access) {
            None => self.history.push(Record { access, first: who, last: who, other: None }),
            Some(record) => {
                if record.last.item != who.item {
                    record.other = Some(record.last);
                }
                record.last = who;
            }
        }
        Ok(())
    }
}

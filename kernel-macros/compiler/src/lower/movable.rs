//! The private arrays that are too large to leave on the stack of a CPU's OpenCL driver.

use crate::code::{Module, Movable, Stmt, SymbolKind};

/// An array of which a whole group has less than this stays, as it may be meant for registers.
const SMALL_ARRAY_BYTES: usize = 4 << 10;

/// Any thread that can run a driver has room for this much.
const SMALL_GROUP_BYTES: usize = 64 << 10;

/// The alignment of the widest element, a vector of sixteen doubles.
const WIDEST_BYTES: usize = 128;

/// `items` is the group's size, if that is a constant.
pub fn movable(module: &Module, body: &[Stmt], items: Option<i64>) -> Movable {
    let items = items.and_then(|items| items.try_into().ok());
    let of_group = |bytes: usize| bytes.saturating_mul(items.unwrap_or(usize::MAX));
    let mut movable = Movable::default();
    for stmt in body {
        stmt.walk(&mut |stmt| {
            let &Stmt::Declare(id, _) = stmt else { return };
            let SymbolKind::Private(len) = module.symbol(id).kind else { return };
            let bytes = len.saturating_mul(module.element(id).bytes());
            if of_group(bytes) >= SMALL_ARRAY_BYTES && !movable.offsets.contains_key(&id) {
                movable.offsets.insert(id, movable.bytes);
                let end = movable.bytes.saturating_add(bytes);
                movable.bytes = end.checked_next_multiple_of(WIDEST_BYTES).unwrap_or(end);
            }
        });
    }
    if of_group(movable.bytes) > SMALL_GROUP_BYTES { movable } else { Movable::default() }
}

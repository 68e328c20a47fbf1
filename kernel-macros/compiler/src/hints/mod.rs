//! Advice for a cache and for a device's compiler, added to finished code. Nothing here is trusted:
//! lowering refuses any change to a body but a new `Prefetch` or a loop left rolled.

mod ahead;
mod blocks;
mod offsets;
mod recurrence;
mod unrolling;

use crate::code::{Advice, Entry, Module, Stmt};

pub fn advise(module: &Module, entry: &Entry) -> Advice {
    Advice { body: hinted_body(module, entry), in_order: recurrence::loops_in_order(entry) }
}

fn hinted_body(module: &Module, entry: &Entry) -> Option<Vec<Stmt>> {
    let reads_ahead = module.for_cpu && entry.items.as_integer() == Some(1);
    let rolled = unrolling::loops_to_keep_rolled(module, &entry.body);
    if !reads_ahead && rolled.is_empty() {
        return None;
    }
    let mut body = entry.body.clone();
    unrolling::keep_rolled(&mut body, &rolled);
    if reads_ahead {
        ahead::add_prefetches(module, &blocks::of_each_loop(module, entry), &mut body);
    }
    Some(body)
}

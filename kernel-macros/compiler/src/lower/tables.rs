//! Vectors that a CPU would gather again and again from a small input, laid out as a group starts.

use crate::code::{Expr, For, Id, MemoryLocation, Module, Stmt, SymbolKind, Ty};
use kernel_ir::{Op, Type};

/// The vectors that one access gathers.
#[derive(PartialEq)]
pub struct Gathered {
    pub array: Id,
    /// The elements of the first vector.
    pub first: Vec<i64>,
    /// For each loop, its step in the array and its length.
    pub loops: Vec<(i64, i64)>,
}

#[derive(Default)]
pub struct Tables {
    known: Vec<(Gathered, Id)>,
    pub bytes: usize,
    pub filling: Vec<Stmt>,
}

impl Tables {
    /// The private array that holds the vectors, if all the tables stay in the nearest cache.
    pub fn get(&mut self, module: &mut Module, key: Gathered, ty: Type) -> Option<Id> {
        if let Some((_, id)) = self.known.iter().find(|(other, _)| *other == key) {
            return Some(*id);
        }
        let room = module.machine().nearest_cache_bytes as usize - self.bytes;
        let mut lengths = key.loops.iter().map(|(_, length)| usize::try_from(*length).ok());
        let bytes = lengths.try_fold(ty.bytes(), |bytes, length| bytes.checked_mul(length?));
        let bytes = bytes.filter(|bytes| *bytes <= room)?;
        let name = format!("{}_lanes", module.symbol(key.array).name);
        let id = module.add(name, ty.scalar(), SymbolKind::Private(bytes / ty.scalar().bytes()));
        let counters: Vec<Id> =
            key.loops.iter().map(|_| module.add("at", Ty::Index, SymbolKind::Value)).collect();
        let times = |sum: Expr, factor| Expr::index(factor).binary(Op::Mul, sum);
        let (mut from, mut to) = (Expr::index(0), Expr::index(0));
        for (at, (counter, (step, length))) in counters.iter().zip(&key.loops).enumerate() {
            let counter = module.read(*counter);
            let moved = times(counter.clone(), *step);
            (from, to) = match at {
                0 => (moved, counter),
                _ => (from.binary(Op::Add, moved), times(to, *length).binary(Op::Add, counter)),
            };
        }
        let corner = module.add("corner", Ty::Index, SymbolKind::Value);
        let lane = |at: &i64| {
            let offset = module.read(corner).binary(Op::Add, Expr::index(*at));
            Expr::load(MemoryLocation::new(key.array, offset), ty.scalar())
        };
        let value = Expr::op(Op::Vector, key.first.iter().map(lane).collect::<Vec<_>>(), ty);
        let place = MemoryLocation::new(id, times(to, ty.lanes() as i64));
        let mut body =
            vec![Stmt::Let(corner, from), Stmt::Store { place, value, streaming: false }];
        for (counter, (_, length)) in counters.iter().zip(&key.loops).rev() {
            body = vec![Stmt::For(For::new(*counter, Expr::index(0), Expr::index(*length), body))];
        }
        self.filling.push(Stmt::Declare(id, None));
        self.filling.extend(body);
        self.bytes += bytes;
        self.known.push((key, id));
        Some(id)
    }
}

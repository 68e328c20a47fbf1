//! The addresses of a vector's lanes, and the fewest loads that fill it.

use super::Lowering;
use super::address::Address;
use super::terms::{Mode, Term};
use crate::code::{Expr, ExprKind, For, Id, Place, Stmt, SymbolKind, Ty};
use kernel_ir::{Access, Aff, Op, Type};

/// The most that a group spends on [`Table`]s, which should stay in the nearest cache.
const TABLES_BYTES: usize = 32 * 1024;

/// The vectors that one access gathers from a small input, laid out whole as a group starts.
pub struct Table {
    key: Key,
    id: Id,
    bytes: usize,
    pub filling: Vec<Stmt>,
}

#[derive(PartialEq)]
struct Key {
    array: Id,
    /// The elements of the first vector.
    first: Vec<i64>,
    /// For each loop, its step in the array and its length.
    loops: Vec<(i64, i64)>,
}

/// How far each lane is from the first, if those are constants.
fn distances(addresses: &[Address]) -> Option<Vec<i64>> {
    addresses.iter().map(|address| address.distance(&addresses[0])).collect()
}

fn are_consecutive(distances: &[i64]) -> bool {
    (0..).zip(distances).all(|(lane, distance)| *distance == lane)
}

impl Lowering<'_> {
    /// The address of each lane, or only the first's if one access can cover them all.
    pub(super) fn addresses(&mut self, access: &Access, terms: &[Term]) -> Vec<Address> {
        if let Some((first, distances)) = self.lanes_at_once(access, terms) {
            return match self.moves_whole(&first) && are_consecutive(&distances) {
                true => vec![first],
                false => distances.into_iter().map(|distance| first.advanced(distance)).collect(),
            };
        }
        let mut addresses = self.each_lane(|this| this.address(access, terms));
        if self.moves_whole(&addresses[0])
            && distances(&addresses).is_some_and(|d| are_consecutive(&d))
        {
            addresses.truncate(1);
        }
        addresses
    }

    /// Indexed element by element, some arrays stay in a GPU's registers and parameter space.
    fn moves_whole(&self, address: &Address) -> bool {
        match self.module.symbol(address.array).kind {
            SymbolKind::Private(_) | SymbolKind::ByValue(_) => self.module.for_cpu,
            kind => kind != SymbolKind::Variable,
        }
    }

    /// The first lane's address and the others' distances, from one address with a variable lane.
    fn lanes_at_once(&mut self, access: &Access, terms: &[Term]) -> Option<(Address, Vec<i64>)> {
        let (Mode::Vector { var, first, lanes }, []) = (self.mode.clone(), terms) else {
            return None;
        };
        let lane = self.indices.fresh_below(lanes.into());
        self.indices.alias(var, first.clone() + lane);
        let address = self.address(access, terms);
        self.indices.alias(var, first);
        let (rest, part) = address.split(|atom| !atom.any_var(|var| var.0 != lane.0));
        if rest.any_var(|var| var.0 == lane.0) {
            return None;
        }
        let start = part.eval(&|_| 0)?;
        let distances = (0..lanes.into()).map(|at| part.eval(&|_| at)?.checked_sub(start));
        Some((rest.advanced(start), distances.collect::<Option<_>>()?))
    }

    /// The lanes of a load that data does not index.
    pub(super) fn vector_load(&mut self, access: &Access, ty: Type) -> Expr {
        let addresses = self.addresses(access, &[]);
        self.tabulated(access, &addresses, ty).unwrap_or_else(|| self.gather(&addresses, ty))
    }

    /// Loads a value of type `ty` from what `addresses` gave.
    pub(super) fn gather(&mut self, addresses: &[Address], ty: Type) -> Expr {
        let element = Type::Scalar(ty.scalar());
        match (addresses, self.mode.clone()) {
            ([first], Mode::Vector { lanes, .. }) => Expr::load(self.place(first, lanes), ty),
            ([only], _) => self.load(only, ty),
            _ if let Some(shuffled) = self.shuffled(addresses, ty) => shuffled,
            _ => {
                let lanes: Vec<Expr> = addresses.iter().map(|at| self.load(at, element)).collect();
                Expr::op(Op::Vector, lanes, ty)
            }
        }
    }

    /// On a CPU, lanes that lie close together come from a load at each end of their span.
    fn shuffled(&mut self, addresses: &[Address], ty: Type) -> Option<Expr> {
        use SymbolKind::*;
        // The elements between the lanes are loaded too, so nobody else may be writing them.
        let kind = self.module.symbol(addresses[0].array).kind;
        let is_still = matches!(kind, Private(_) | Global { written: false } | Constant);
        if !self.module.for_cpu || !is_still || ty.lanes() < 4 {
            return None;
        }
        let (distances, lanes) = (distances(addresses)?, ty.lanes() as i64);
        let least = *distances.iter().min()?;
        let last = distances.iter().max()?.checked_sub(least)?;
        let places = distances.iter().map(|distance| distance - least);
        let (low, scalar) = (addresses[0].advanced(least), ty.scalar());
        let (sources, picks): (_, Vec<i64>) = if places.clone().all(|at| at == 0 || at == last) {
            let spread = |at| self.load(&low.advanced(at), Type::Scalar(scalar)).cast(ty);
            let picks =
                (0..).zip(places).map(|(lane, at)| if at == 0 { lane } else { lanes + lane });
            ([0, last].map(spread), picks.collect())
        } else if last < 2 * lanes {
            let width = lanes.min(1 << (last + 1).ilog2());
            let (high, ty) = (last + 1 - width, Type::Vector(scalar, width as u8));
            let run = |at| Expr::load(self.place(&low.advanced(at), width as u8), ty);
            let picks = places.map(|at| if at < width { at } else { width + at - high });
            ([0, high].map(run), picks.collect())
        } else {
            return None;
        };
        let picks = picks.into_iter().map(|pick| pick as u8).collect();
        Some(Expr { kind: ExprKind::Shuffle(Box::new(sources), picks), ty: ty.into() })
    }

    /// On a CPU, what a loop would gather again and again from a small input is gathered once.
    fn tabulated(&mut self, access: &Access, addresses: &[Address], ty: Type) -> Option<Expr> {
        let (array, first) = (&self.tree.arrays[access.array.0], &addresses[0]);
        if addresses.len() < 4 || !self.frame.is_one_thread || !array.is_read_only() {
            return None;
        }
        let len = self.layout(access.array).len.as_aff()?.as_constant()?;
        let (corner, moving) = first.split(|_| true);
        let inner = &self.frame.open[self.frame.group_axes..];
        if !corner.is_affine() || inner.iter().all(|open| moving.mentions(open.var)) {
            return None;
        }
        let (mut start, mut loops, mut position) = (moving.constant, Vec::new(), 0.into());
        let mut bytes = ty.bytes();
        for (atom, step) in moving.terms() {
            let var = Aff::term(atom.clone(), 1);
            var.as_var().filter(|var| inner.iter().any(|open| open.var == *var))?;
            let (least, greatest) = self.indices.interval(&var);
            let length = greatest?.checked_sub(least?)?.checked_add(1)?;
            bytes = bytes.checked_mul(length.try_into().ok()?).filter(|b| *b <= TABLES_BYTES)?;
            start = start.checked_add(least?.checked_mul(*step)?)?;
            position = (var - least?).add_scaled(&position, length);
            loops.push((*step, length));
        }
        // Conditions may keep the access from parts of the loops' ranges, but not the table.
        let (least, greatest) = self.indices.interval(&moving);
        let distances = distances(addresses)?;
        if least?.checked_add(*distances.iter().min()?)? < 0
            || greatest?.checked_add(*distances.iter().max()?)? >= len
        {
            return None;
        }
        let first = distances.iter().map(|distance| start + distance).collect();
        let id = self.table(Key { array: corner.array, first, loops }, bytes, ty)?;
        let offset = self.index(&(position * ty.lanes() as i64));
        Some(Expr::load(Place::new(id, offset), ty))
    }

    fn table(&mut self, key: Key, bytes: usize, ty: Type) -> Option<Id> {
        let tables = &self.frame.tables;
        if let Some(table) = tables.iter().find(|table| table.key == key) {
            return Some(table.id);
        }
        if bytes + tables.iter().map(|table| table.bytes).sum::<usize>() > TABLES_BYTES {
            return None;
        }
        let name = format!("{}_lanes", self.module.symbol(key.array).name);
        let id =
            self.module.add(name, ty.scalar(), SymbolKind::Private(bytes / ty.scalar().bytes()));
        let counters: Vec<Id> =
            key.loops.iter().map(|_| self.module.add("at", Ty::Index, SymbolKind::Value)).collect();
        let times = |sum: Expr, factor| Expr::index(factor).binary(Op::Mul, sum);
        let (mut from, mut to) = (Expr::index(0), Expr::index(0));
        for (at, (counter, (step, length))) in counters.iter().zip(&key.loops).enumerate() {
            let counter = self.module.read(*counter);
            let moved = times(counter.clone(), *step);
            (from, to) = match at {
                0 => (moved, counter),
                _ => (from.binary(Op::Add, moved), times(to, *length).binary(Op::Add, counter)),
            };
        }
        let corner = self.module.add("corner", Ty::Index, SymbolKind::Value);
        let lane = |at: &i64| {
            let offset = self.module.read(corner).binary(Op::Add, Expr::index(*at));
            Expr::load(Place::new(key.array, offset), ty.scalar())
        };
        let value = Expr::op(Op::Vector, key.first.iter().map(lane).collect::<Vec<_>>(), ty);
        let place = Place::new(id, times(to, ty.lanes() as i64));
        let mut body =
            vec![Stmt::Let(corner, from), Stmt::Store { place, value, streaming: false }];
        for (counter, (_, length)) in counters.iter().zip(&key.loops).rev() {
            body = vec![Stmt::For(For::new(*counter, Expr::index(0), Expr::index(*length), body))];
        }
        body.insert(0, Stmt::Declare(id, None));
        self.frame.private_bytes = self.frame.private_bytes.saturating_add(bytes);
        self.frame.tables.push(Table { key, id, bytes, filling: body });
        Some(id)
    }
}

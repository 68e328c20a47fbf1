//! The addresses of a vector's lanes, and the fewest loads that fill it.

use super::address::Address;
use super::state::Lowering;
use super::swizzles::PIECE_BYTES;
use super::tables::Gathered;
use super::terms::{Mode, Term};
use crate::code::{Expr, ExprKind, MemoryLocation, SymbolKind};
use kernel_ir::{Access, Aff, Bound, Op, Type};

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

    /// Indexed element by element, some arrays stay in a GPU's registers and parameter space. A swizzle
    /// keeps only its pieces together.
    fn moves_whole(&self, address: &Address) -> bool {
        match self.module.symbol(address.array).kind {
            SymbolKind::Private(_) | SymbolKind::ByValue(_) => self.module.for_cpu,
            _ if self.frame.swizzles.contains_key(&address.array) => {
                let lanes =
                    if let Mode::Vector { lanes, .. } = self.mode { lanes.into() } else { 1 };
                let bytes = lanes * self.module.element(address.array).bytes() as i64;
                let start = &address.affine;
                PIECE_BYTES % bytes == 0
                    && start.content() % lanes == 0
                    && start.constant % lanes == 0
            }
            SymbolKind::Variable | SymbolKind::Table => false,
            _ => true,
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
        let is_one_thread = self.module.for_cpu && self.frame.items == Some(1);
        if addresses.len() < 4 || !is_one_thread || !array.is_read_only() || array.is_interleaved()
        {
            return None;
        }
        let len = self.layout(access.array).len.as_aff()?.as_constant()?;
        // A table can take in more than the loops read, which must not be a layout's gaps.
        let elements = |count: i64, extent: &Bound| count.checked_mul(extent.as_constant()?);
        if array.shape.iter().try_fold(1, elements)? < len {
            return None;
        }
        let (corner, moving) = first.split(|_| true);
        let inner = &self.frame.loops;
        if !corner.is_affine() || inner.iter().all(|var| moving.mentions(*var)) {
            return None;
        }
        let (mut start, mut loops, mut counters) = (moving.constant, Vec::new(), Vec::new());
        for (atom, step) in moving.terms() {
            let var = Aff::term(atom.clone(), 1);
            var.as_var().filter(|var| inner.contains(var))?;
            let (least, greatest) = self.indices.interval(&var);
            let length = greatest?.checked_sub(least?)?.checked_add(1)?;
            start = start.checked_add(least?.checked_mul(*step)?)?;
            counters.push((var - least?, length));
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
        let key = Gathered { array: corner.array, first, loops };
        let id = self.frame.tables.get(&mut self.module, key, ty)?;
        let position = counters.iter().fold(Aff::ZERO, |sum, (at, len)| at.add_scaled(&sum, *len));
        let offset = self.index(&(position * ty.lanes() as i64));
        Some(Expr::load(MemoryLocation::new(id, offset), ty))
    }
}

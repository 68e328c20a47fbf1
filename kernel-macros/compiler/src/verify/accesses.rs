//! The tree's accesses as sets of instances, and what it means for two to meet.

use super::explain::bug;
use super::form::require;
use super::nests::{LeafNest, Stretch};
use super::variables::{Variables, copy_of};
use super::{Checker, Outcome};
use crate::analysis::{Site, bound_sites, work_sites};
use crate::tree::{Holds, Role, Space, Storage, Tree};
use kernel_ir::{Aff, ArrayId, Cond, DataRead, Expr, ExprKind, Subscript, Var};
use std::cell::OnceCell;

/// One access of one leaf. A subscript that data decides is a variable that may take any value
/// along its axis.
pub struct LeafAccess<'a> {
    variables: &'a Variables,
    pub nest: &'a LeafNest<'a>,
    pub site: Site<'a>,
    /// Its turn within an instance: every load is 0, and the stores count from 1.
    pub turn: usize,
    /// Whether it is the load of a bound that the leaf runs under.
    pub is_bound: bool,
    /// Where it happens, beyond its leaf's own set.
    pub cond: Cond,
    pub element: Vec<Aff>,
    pub storage: Option<&'a Storage>,
    pub cell: Vec<Aff>,
    second_set: OnceCell<Cond>,
}

/// An access with its own copy of the variables.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub access: &'a LeafAccess<'a>,
    pub copy: u32,
}

pub fn list<'a>(
    tree: &'a Tree,
    nests: &'a [LeafNest<'a>],
    variables: &'a Variables,
) -> Outcome<Vec<Vec<LeafAccess<'a>>>> {
    let mut accesses: Vec<Vec<LeafAccess>> = tree.arrays.iter().map(|_| Vec::new()).collect();
    for nest in nests {
        let mut stores = 0;
        for site in bound_sites(nest.reads()) {
            if !tree.arrays[site.access.array.0].is_read_only() {
                let access = LeafAccess::new(tree, nest, site, 0, variables)?;
                accesses[access.array().0].push(LeafAccess { is_bound: true, ..access });
            }
        }
        for site in work_sites(&nest.leaf.work) {
            if site.writes || !matches!(nest.leaf.role, Role::Start) {
                stores += usize::from(site.writes);
                let access = LeafAccess::new(tree, nest, site, stores, variables)?;
                let known = &mut accesses[access.array().0];
                let mut of_leaf = known.iter().rev().take_while(|other| other.nest.id == nest.id);
                if !of_leaf.any(|other| other.repeats(&access)) {
                    known.push(access);
                }
            }
        }
    }
    Ok(accesses)
}

impl<'a> LeafAccess<'a> {
    fn new(
        tree: &'a Tree,
        nest: &'a LeafNest<'a>,
        site: Site<'a>,
        turn: usize,
        variables: &'a Variables,
    ) -> Outcome<LeafAccess<'a>> {
        let source = site.access;
        let shape = match tree.buffers.get(&source.array).map(|buffer| &buffer.holds) {
            Some(Holds::Copy(of)) => &tree.arrays[of.0].shape,
            _ => &tree.arrays[source.array.0].shape,
        };
        let mut cond = site.cond.clone();
        let mut element = Vec::new();
        for (axis, subscript) in source.subscripts.iter().enumerate() {
            let value = subscript.known().cloned().unwrap_or_else(|| variables.fresh().into());
            if let Subscript::Checked(_) = subscript {
                cond = cond & Cond::non_negative(value.clone()) & shape[axis].above(&value);
            }
            element.push(value);
        }

        let storage = tree.storage.get(&source.array);
        let stored = storage.is_some() == tree.arrays[source.array.0].is_temporary()
            && storage.map_or(0, |storage| storage.shape.len()) == source.cell.len();
        require(stored, source.span, "an access does not match its storage")?;
        let mut unused: Vec<usize> = (0..element.len()).collect();
        let mut cell = Vec::new();
        for subscript in &source.cell {
            cell.push(match subscript {
                Subscript::Proved(aff) => aff.clone(),
                _ => match unused.iter().position(|axis| source.subscripts[*axis] == *subscript) {
                    Some(at) => element[unused.remove(at)].clone(),
                    None => return Err(bug(source.span, "a cell has a subscript of its own")),
                },
            });
        }
        let (second_set, is_bound) = (OnceCell::new(), false);
        Ok(LeafAccess {
            variables,
            nest,
            site,
            turn,
            is_bound,
            cond,
            element,
            storage,
            cell,
            second_set,
        })
    }

    pub fn repeats(&self, other: &LeafAccess) -> bool {
        (self.turn, self.site.conditional) == (other.turn, other.site.conditional)
            && (self.array(), self.site.atomic) == (other.array(), other.site.atomic)
            && (self.site.unordered, self.is_bound) == (other.site.unordered, other.is_bound)
            && self.element == other.element
            && self.cell == other.cell
            && self.cond == other.cond
            && self.site.reads == other.site.reads
    }

    pub fn at(&'a self, copy: u32) -> At<'a> {
        At { access: self, copy }
    }

    pub fn array(&self) -> ArrayId {
        self.site.access.array
    }

    pub fn role(&self) -> &'a Role {
        &self.nest.leaf.role
    }

    /// Whether the two have different constants along some axis.
    pub fn plainly_misses(&self, other: &LeafAccess) -> bool {
        for axis in 0..self.element.len() {
            let (own, theirs) = (&self.element[axis], &other.element[axis]);
            if own.constant != theirs.constant
                && own.terms().is_empty()
                && theirs.terms().is_empty()
            {
                return true;
            }
        }
        false
    }

    /// Whether both are atomic updates by one operation, and neither gives the old value.
    pub fn commutes_with(&self, other: &LeafAccess) -> bool {
        self.site.update().is_some() && self.site.update() == other.site.update()
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self.role(), Role::CopyIn | Role::CopyOut)
    }

    /// Whether every one of its instances really reaches its element.
    pub fn is_certain(&self) -> bool {
        self.nest.stretch.is_none() && self.is_certain_in_stretch()
    }

    /// The same, of the iterations of a loop in which its part of the body is reached.
    fn is_certain_in_stretch(&self) -> bool {
        !self.site.conditional && self.site.access.subscripts.iter().all(|s| s.known().is_some())
    }

    /// Whether it is certain in each iteration that reaches another access to its array, which meets
    /// it in no other iteration.
    pub fn is_certain_with(&self, other: &LeafAccess) -> bool {
        let is_with = |stretch: Stretch| {
            self.nest.shares_stretch(other.nest)
                && self.storage.is_some_and(|storage| storage.depth > stretch.depth)
        };
        self.is_certain_in_stretch() && self.nest.stretch.is_none_or(is_with)
    }

    pub fn reads(&self) -> Vec<&'a DataRead> {
        self.nest.reads().chain(self.site.reads.iter().copied()).collect()
    }
}

impl<'a> At<'a> {
    pub fn var(self, var: Var) -> Aff {
        self.access.variables.var(var, self.copy).into()
    }

    pub fn affs(self, affs: &[Aff]) -> Vec<Aff> {
        self.access.variables.affs(affs, self.copy)
    }

    pub fn item(self) -> Aff {
        self.access.variables.aff(&self.access.nest.item, self.copy)
    }

    pub fn set(self) -> Cond {
        let access = self.access;
        let set =
            || access.variables.cond(&(access.nest.set.clone() & access.cond.clone()), self.copy);
        if self.copy == 1 { access.second_set.get_or_init(set).clone() } else { set() }
    }

    pub fn element(self) -> Vec<Aff> {
        self.affs(&self.access.element)
    }

    /// What tells apart the memory of one group or work item from another's.
    fn owner(self) -> Vec<Aff> {
        let (nest, space) = (self.access.nest, self.access.storage.map(|storage| storage.space));
        let Some(Space::Local | Space::Private) = space else { return Vec::new() };
        let repeats = nest.path.loops[..nest.path.repeats].iter().copied();
        let loops = repeats.chain(&nest.launch.groups).map(|each| self.var(each.var));
        loops.chain((space == Some(Space::Private)).then(|| self.item())).collect()
    }

    /// What tells apart the instances of storage that take turns in one memory.
    pub fn generation(self) -> Vec<Aff> {
        let depth = self.access.storage.map_or(0, |storage| storage.depth);
        self.access.nest.path.loops[..depth].iter().map(|each| self.var(each.var)).collect()
    }

    pub fn same_element(self, other: At) -> Cond {
        Cond::all_equal(&self.element(), &other.element())
    }

    pub fn same_owner(self, other: At) -> Cond {
        Cond::all_equal(&self.owner(), &other.owner())
    }

    pub fn same_instance(self, other: At) -> Cond {
        self.same_owner(other) & Cond::all_equal(&self.generation(), &other.generation())
    }

    pub fn same_cell(self, other: At) -> Cond {
        Cond::all_equal(&self.affs(&self.access.cell), &other.affs(&other.access.cell))
    }

    /// The same cell of the same instance of storage; for an argument, the same element.
    pub fn same_location(self, other: At) -> Cond {
        match self.access.storage {
            Some(_) => self.same_instance(other) & self.same_cell(other),
            None => self.same_element(other),
        }
    }

    /// The same location, meaning the same element by it.
    pub fn same_content(self, other: At) -> Cond {
        self.same_location(other) & self.same_element(other)
    }
}

/// A bound that is known where a question is asked: the variable that it was declared as, the one
/// that stands for it in the question, and its value.
pub type KnownRead<'e> = (Var, Var, &'e Expr);

pub fn as_declared<'e>(reads: impl IntoIterator<Item = &'e DataRead>) -> Vec<KnownRead<'e>> {
    reads.into_iter().map(|read| (read.var, read.var, &read.value)).collect()
}

impl<'a> Checker<'a> {
    /// Where some instance in `offer`, a set over copy 1 of the variables, exists.
    ///
    /// A bound that `offer` reads cannot be chosen: it is one that the asker also `knows`, or the
    /// instance has to exist whatever its value.
    pub(super) fn offered(
        &self,
        mut offer: Cond,
        reads: &[&DataRead],
        knows: &[KnownRead],
    ) -> Cond {
        for read in reads.iter().rev() {
            let var = self.variables.var(read.var, 1);
            if !offer.any_var(|other| other == var) {
                continue;
            }
            let mut counterparts = knows.iter().rev().filter(|known| known.0 == read.var);
            let known = counterparts.find_map(|(_, known, value)| {
                Some(self.same_read((value, 0), (&read.value, 1))? & Cond::equal(var, *known))
            });
            offer = match known {
                Some(same) => offer & same,
                None => !self.solver.exists(!offer, &|other| other == var),
            };
        }
        self.solver.exists(offer, &|var| copy_of(var) == 1)
    }

    /// Where an instance of one of the `givers` is `related` to `asker`'s copy 0.
    pub(super) fn served(
        &self,
        asker: &'a LeafAccess<'a>,
        givers: &[&'a LeafAccess<'a>],
        related: impl Fn(At<'a>, At<'a>) -> Cond,
    ) -> Cond {
        let knows = as_declared(asker.reads());
        Cond::any(givers.iter().map(|giver| {
            let offer = related(giver.at(1), asker.at(0)) & giver.at(1).set();
            self.offered(offer, &giver.reads(), &knows)
        }))
    }

    /// Two instances that read a bound from the same element agree on it.
    pub(super) fn reads_agree(&self, left: At, right: At) -> Cond {
        let mut parts = Vec::new();
        for a in left.access.reads() {
            for b in right.access.reads().into_iter().filter(|b| b.var == a.var) {
                if let Some(same) = self.same_read((&a.value, left.copy), (&b.value, right.copy)) {
                    parts.push(!same | Cond::equal(left.var(a.var), right.var(b.var)));
                }
            }
        }
        Cond::all(parts)
    }

    /// A condition under which two expressions over settled arrays are equal.
    fn same_read(&self, left: (&Expr, u32), right: (&Expr, u32)) -> Option<Cond> {
        let equal =
            |a, b| Cond::equal(self.variables.aff(a, left.1), self.variables.aff(b, right.1));
        let same = |a, b| self.same_read((a, left.1), (b, right.1));
        let parts: Option<Vec<Cond>> = match (&left.0.kind, &right.0.kind) {
            _ if left.0.ty != right.0.ty => None,
            (ExprKind::Index(a), ExprKind::Index(b)) => Some(vec![equal(a, b)]),
            (ExprKind::Literal(_) | ExprKind::Scalar(_), kind) => {
                (left.0.kind == *kind).then(Vec::new)
            }
            (ExprKind::Op(op, a), ExprKind::Op(other, b)) if op == other && a.len() == b.len() => {
                a.iter().zip(b).map(|(a, b)| same(a, b)).collect()
            }
            (ExprKind::Load(a), ExprKind::Load(b))
                if a.array == b.array && self.settled.contains(&a.array) =>
            {
                let subscripts = a.subscripts.iter().zip(&b.subscripts).map(|pair| match pair {
                    (Subscript::Checked(a), Subscript::Checked(b)) => same(a, b),
                    (a, b) => Some(equal(a.known()?, b.known()?)),
                });
                subscripts.collect()
            }
            _ => None,
        };
        parts.map(Cond::all)
    }
}

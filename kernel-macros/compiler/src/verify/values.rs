//! Each load of a staged buffer sees the value that it names.

use super::accesses::{At, LeafAccess};
use super::equality::{Bindings, Comparison};
use super::explain::bug;
use super::form::require;
use super::order::{ahead, not_before, races};
use super::{Checker, Outcome};
use crate::analysis::loaded;
use crate::tree::{Holds, Role};
use kernel_ir::{Aff, ArrayId, Cond, Expr, ExprKind, Reduction, Var};

/// Why a producer must compute no more than is used.
#[derive(Clone, Copy)]
pub enum Risk<'a> {
    /// The value of this store has a check that can fail.
    Fault(&'a LeafAccess<'a>),
    /// This load may be of an element that nothing set.
    Unset(&'a LeafAccess<'a>),
}

impl<'a> Checker<'a> {
    pub(super) fn value_buffer(&self, array: ArrayId, params: &[Var], value: &'a Expr) -> Outcome {
        let (writes, reads): (Vec<_>, Vec<_>) =
            self.accesses(array).iter().partition(|access| access.site.writes);
        let roles: Vec<&Role> = writes.iter().map(|access| access.role()).collect();
        match (&roles[..], &value.kind) {
            ([], _) if reads.iter().all(|read| self.solver.is_empty(&read.at(0).set())) => Ok(()),
            ([Role::Fill], _) => self.filled(writes[0], params, value, &reads),
            ([Role::Start, Role::Accumulate { term }], ExprKind::Reduce(reduction)) => {
                let (start, step) = (writes[0], writes[1]);
                self.started(start, step)?;
                self.accumulated(start, step, term, params, reduction)?;
                for read in reads {
                    self.written_first(start, read)?;
                    self.precedes(step, read)?;
                }
                self.faults_are_real(step)
            }
            _ => Err(bug(value.span, format!("`{}` has the wrong producers", self.name(array)))),
        }
    }

    fn filled(
        &self,
        fill: &'a LeafAccess<'a>,
        params: &[Var],
        value: &'a Expr,
        reads: &[&'a LeafAccess<'a>],
    ) -> Outcome {
        let bindings = Bindings::of(params, fill.element.clone());
        let same = Comparison::at(self, fill.nest).exprs(stored(fill), value, &bindings);
        require(same, fill.nest.leaf.span, "a buffer is filled with something else")?;

        let (a, b) = (fill.at(0), fill.at(1));
        if !self.runs_twice(a, b, a.same_location(b)) {
            reads.iter().try_for_each(|read| self.written_first(fill, read))?;
            return self.faults_are_real(fill);
        }
        // Writing a cell again does no harm if it is in turn, and with the same value.
        let space = self.space(fill.array());
        self.no_race(a, b, races(a, b, space), || a.same_location(b))?;
        self.one_element_a_cell(fill, fill)?;
        for read in reads {
            let b = read.at(1);
            self.no_race(a, b, races(a, b, space), || a.same_location(b))?;
            self.is_written(fill, read, |fill, read| fill.same_content(read) & ahead(fill, read))?;
        }
        self.faults_are_real(fill)
    }

    fn is_written(
        &self,
        write: &'a LeafAccess<'a>,
        read: &'a LeafAccess<'a>,
        related: impl Fn(At<'a>, At<'a>) -> Cond,
    ) -> Outcome {
        match self.solver.counterexample(&read.at(0).set(), &self.served(read, &[write], related)) {
            Some(point) => Err(self.unwritten(write, read, &point)),
            None => Ok(()),
        }
    }

    pub(super) fn written_first(
        &self,
        write: &'a LeafAccess<'a>,
        read: &'a LeafAccess<'a>,
    ) -> Outcome {
        self.is_written(write, read, At::same_content)?;
        self.precedes(write, read)
    }

    /// Wherever two accesses meet in a cell, the first happens before the second.
    pub(super) fn precedes(
        &self,
        first: &'a LeafAccess<'a>,
        second: &'a LeafAccess<'a>,
    ) -> Outcome {
        let (a, b) = (first.at(0), second.at(1));
        self.no_race(a, b, not_before(a, b, self.space(first.array())), || a.same_location(b))
    }

    /// Each accumulator is set once, and then updated one step at a time.
    fn started(&self, start: &'a LeafAccess<'a>, step: &'a LeafAccess<'a>) -> Outcome {
        let space = self.space(start.array());
        for access in [step, start] {
            let (a, b) = (access.at(0), access.at(1));
            self.no_race(a, b, races(a, b, space), || a.same_location(b))?;
        }
        let (a, b) = (start.at(0), start.at(1));
        let twice = self.runs_twice(a, b, a.same_location(b));
        require(!twice, start.nest.leaf.span, "an accumulator is started twice")?;
        self.written_first(start, step)
    }

    /// Each accumulator that is started takes every term of its reduction exactly once.
    fn accumulated(
        &self,
        start: &'a LeafAccess<'a>,
        step: &'a LeafAccess<'a>,
        term: &[Aff],
        params: &[Var],
        reduction: &'a Reduction,
    ) -> Outcome {
        let (domain, span) = (&reduction.domain, step.nest.leaf.span);
        let (vars, set) = (domain.vars(), domain.set());
        require(vars.len() == term.len(), span, "a term has the wrong number of indices")?;
        let mut comparison = Comparison::at(self, step.nest);
        let bindings = comparison
            .bind_reads(&domain.reads, Bindings::of(params, step.element.clone()))
            .with(vars.iter().copied().zip(term.to_vec()));
        let same = comparison.exprs(stored(step), &reduction.body, &bindings);
        require(same, span, "an accumulator takes something other than its terms")?;
        let inside = self.solver.implies(&step.nest.set, &bindings.cond(&set));
        require(inside, span, "a reduction takes terms outside its range")?;

        let (a, b) = (step.at(0), step.at(1));
        let twice = self.runs_twice(a, b, a.same_content(b) & Cond::all_equal(term, &b.affs(term)));
        require(!twice, span, "a reduction takes a term twice")?;

        let wanted: Vec<Aff> = vars.iter().map(|_| self.variables.fresh().into()).collect();
        let unknowns: Vec<Var> = domain.reads.iter().map(|_| self.variables.fresh()).collect();
        let bindings = Bindings::of(params, start.element.clone())
            .with(vars.into_iter().zip(wanted.clone()))
            .with(domain.reads.iter().zip(&unknowns).map(|(read, var)| (read.var, (*var).into())));
        let mut reads = domain.reads.clone();
        reads.iter_mut().for_each(|read| read.value.substitute(&|var| bindings.get(var)));
        let mut knows = super::accesses::as_declared(start.reads());
        knows.extend(reads.iter().zip(unknowns).map(|(read, var)| (read.var, var, &read.value)));
        let offer = b.same_content(start.at(0)) & Cond::all_equal(&b.affs(term), &wanted) & b.set();
        let taken = self.offered(offer, &step.reads(), &knows);
        match self.solver.counterexample(&(start.at(0).set() & bindings.cond(&set)), &taken) {
            Some(point) => Err(self.unwritten(step, start, &point)),
            None => Ok(()),
        }
    }

    /// A producer that can record a fault computes only what the program would.
    fn faults_are_real(&self, producer: &'a LeafAccess<'a>) -> Outcome {
        if stored(producer).may_fault() {
            self.is_all_used(producer, Risk::Fault(producer))
        } else {
            Ok(())
        }
    }

    /// A producer reads only elements of a temporary that are set, or that the program reads.
    pub(super) fn staged_reads_are_set(&self, array: ArrayId) -> Outcome {
        let accesses = self.accesses(array);
        let is_staged = |access: &&LeafAccess| {
            access.nest.statement().is_none() && !access.is_bound && !access.site.writes
        };
        for load in accesses.iter().filter(is_staged) {
            let stores = accesses.iter().filter(|t| t.site.writes && t.is_certain_with(load));
            let stores = Vec::from_iter(stores);
            let set = self
                .served(load, &stores, |store, load| store.same_element(load) & ahead(store, load));
            if !self.solver.implies(&load.at(0).set(), &set) {
                let mut products = self.products(load).into_iter();
                products.try_for_each(|product| self.is_all_used(product, Risk::Unset(load)))?;
            }
        }
        Ok(())
    }

    fn is_all_used(&self, producer: &'a LeafAccess<'a>, risk: Risk<'a>) -> Outcome {
        let accesses = self.accesses(producer.array()).iter();
        let readers = accesses.filter(|t| !t.site.writes && t.is_certain_with(producer));
        let readers = Vec::from_iter(readers);
        let used = match self.is_fixed(producer.array()) && readers.iter().all(|t| t.is_certain()) {
            true => self.served(producer, &readers, At::same_element),
            false => self.served(producer, &readers, At::same_content),
        };
        if let Some(point) = self.solver.counterexample(&producer.at(0).set(), &used) {
            return Err(self.speculative(producer, risk, &point));
        }
        let mut onward = readers.iter().flat_map(|reader| self.products(reader));
        onward.try_for_each(|product| self.is_all_used(product, risk))
    }

    /// Whether an array's elements are the same whenever they are read.
    fn is_fixed(&self, array: ArrayId) -> bool {
        let Some(Holds::Value { value, .. }) = self.holds(array) else {
            return self.tree.arrays[array.0].is_read_only();
        };
        let mut fixed = true;
        value.walk(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind {
                fixed = fixed && self.is_fixed(access.array);
            }
        });
        fixed
    }

    /// The stores to buffers that a producer's load feeds; none for any other leaf's.
    pub(super) fn products(&self, load: &'a LeafAccess<'a>) -> Vec<&'a LeafAccess<'a>> {
        if !matches!(load.role(), Role::Fill | Role::Accumulate { .. }) {
            return Vec::new();
        }
        let feeds = |value: &Expr| loaded([value]).contains(&load.array());
        let fed = load
            .nest
            .leaf
            .work
            .assignments
            .iter()
            .filter(|each| load.is_bound || feeds(&each.value));
        fed.flat_map(|each| self.stores_of(load.nest, each.target.array)).collect()
    }

    pub(super) fn stores_of(
        &self,
        nest: &super::LeafNest,
        array: ArrayId,
    ) -> impl Iterator<Item = &'a LeafAccess<'a>> + use<'a> {
        let (accesses, id) = (self.accesses(array), nest.id);
        let from = accesses.partition_point(|access| access.nest.id < id);
        accesses[from..].iter().take_while(move |t| t.nest.id == id).filter(|t| t.site.writes)
    }
}

/// The expression that a store is given.
pub fn stored<'a>(store: &LeafAccess<'a>) -> &'a Expr {
    &store.nest.leaf.work.assignments[store.turn - 1].value
}

//! A loop that starts each iteration's fetches some iterations early, into a ring of buffers.
//!
//! One barrier in each iteration parts the fetches that have arrived from their readers, and the last
//! iteration's readers from the fetches that take over their memory.

use super::state::Lowering;
use super::teams::in_teams;
use crate::code::{
    ALIGNMENT, Expr, ExprKind, Generation, MemoryLocation, Module, Stmt, SymbolKind, TeamStep,
};
use crate::tree::{COPY_GENERATION, Leaf, Node, Pipeline, Rounds};
use kernel_ir::{Aff, ArrayId, Bound, Cond, Loop, Op, Tag};

const COPIES: Generation = Generation::From(COPY_GENERATION);

fn native(stmt: Stmt) -> Stmt {
    Stmt::Native { generation: COPIES, native: vec![stmt], portable: Vec::new() }
}

/// The same as a store of the value in local memory, if it is made of inputs and constants.
fn copies(module: &Module, to: &MemoryLocation, value: &Expr) -> Option<Vec<Stmt>> {
    let (ty, element) = (value.ty, module.element(to.array));
    let lanes = (ty.value().bytes() / element.bytes()) as i64;
    let lane = |place: &MemoryLocation, lane: i64| {
        let offset = place.offset.clone().binary(Op::Add, Expr::index(lane));
        MemoryLocation::new(place.array, offset.in_bounds(None))
    };
    let fits = |bytes: usize| matches!(bytes, 4 | 8 | 16);
    match &value.kind {
        ExprKind::Load(from)
            if module.symbol(from.array).kind == (SymbolKind::Global { written: false }) =>
        {
            let copy =
                |at| Stmt::Copy { to: lane(to, at), from: lane(from, at), ty: element.into() };
            match fits(ty.value().bytes()) && (lanes == 1 || to.aligned && from.aligned) {
                true => Some(vec![Stmt::Copy { to: to.clone(), from: (**from).clone(), ty }]),
                false => fits(element.bytes()).then(|| (0..lanes).map(copy).collect()),
            }
        }
        ExprKind::If(parts) => {
            let store =
                Stmt::Store { place: to.clone(), value: parts[2].clone(), streaming: false };
            let otherwise = copies(module, to, &parts[2]).unwrap_or(vec![store]);
            Some(vec![Stmt::If(parts[0].clone(), copies(module, to, &parts[1])?, otherwise)])
        }
        ExprKind::Op(Op::Vector, parts) if lanes > 1 => {
            let each = (0..).zip(parts).map(|(at, part)| copies(module, &lane(to, at), part));
            Some(each.collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

/// Has the stores to local memory that only copy go on in the background, where the device can.
fn in_background(module: &Module, body: &mut [Stmt]) {
    for stmt in body {
        if let Stmt::Store { place, value, .. } = &*stmt
            && matches!(module.symbol(place.array).kind, SymbolKind::Local(_))
            && let Some(native) = copies(module, place, value)
        {
            *stmt = Stmt::Native { generation: COPIES, native, portable: vec![stmt.clone()] };
        } else {
            stmt.bodies_mut().into_iter().for_each(|body| in_background(module, body));
        }
    }
}

impl<'a> Lowering<'a> {
    /// The elements between one instance of a ring and the next.
    pub(super) fn ring_stride(&mut self, array: ArrayId) -> usize {
        let bytes = self.tree.arrays[array.0].ty.bytes();
        self.constant_len(array).next_multiple_of(ALIGNMENT / num_integer::gcd(ALIGNMENT, bytes))
    }

    pub(super) fn pipeline(&mut self, pipeline: &Pipeline, body: &'a [Node], items: &Bound) {
        let rounds = Rounds::of(body).expect("it was verified");
        let (each, ahead) = (rounds.each, pipeline.ahead);
        let start = self.indices.resolve(each.start.as_aff().expect("it was verified"));
        let end = self.indices.resolve_bound(&each.end);
        self.declare_privates(&body[0]);
        // Iterations count from 0.
        let enter = |this: &mut Self, iteration: Aff| {
            for (id, storage) in this.tree.storage.iter().filter(|(_, each)| each.ring > 1) {
                let fills =
                    |leaf: &Leaf| leaf.work.assignments.iter().any(|a| a.target.array == *id);
                if rounds.fetches.iter().any(|node| node.any_leaf(&fills)) {
                    let slot = this.take_digit(&mut iteration.clone(), storage.ring);
                    let offset = slot * this.ring_stride(*id) as i64;
                    this.frame.rings.insert(*id, offset);
                }
            }
            this.indices.alias(each.var, iteration + &start);
        };
        let fetch = |this: &mut Self, iteration: Aff| {
            enter(this, iteration.clone());
            let (mut fetches, ()) = this.scope(|this| {
                let exists: Cond = end.above(&(iteration + &start));
                this.guarded(exists, |this| this.nodes(rounds.fetches, items));
            });
            in_background(&this.module, &mut fetches);
            this.out.extend(fetches.into_iter().chain([native(Stmt::EndBatch)]));
        };
        // Others may still be reading what the last run of the loop left.
        self.out.extend((!self.frame.loops.is_empty()).then_some(Stmt::Barrier { global: false }));
        self.counted("early", ahead, false, &mut |this, early| fetch(this, early));
        let run = |this: &mut Self, [start, end]: [Bound; 2], known: &Cond| {
            let var = this.indices.fresh();
            let counter = Loop { start, end, tag: Tag::For, ..Loop::unbounded(var) };
            this.emit_loop(this.tree.vars.name(each.var), counter, true, &mut |this| {
                let iteration = this.indices.resolve(&var.into());
                enter(this, iteration.clone());
                let write = |this: &mut Self| {
                    this.out.push(native(Stmt::Wait(pipeline.pending)));
                    this.barrier(rounds.global);
                    fetch(this, iteration.clone() + ahead);
                    enter(this, iteration);
                    this.nodes(rounds.rest, items);
                };
                let mut body = match known.is_true() {
                    true => this.scope(write).0,
                    false => this.assuming(&this.indices.resolve_cond(known), write),
                };
                this.out.append(&mut body);
            });
        };
        // The last iteration, with its guards, would cost the others registers and stop their teams.
        let end = end.map(&|end| end.clone() - &start);
        let steady = self
            .whole_rounds(&rounds)
            .map(|(cond, end)| (cond, self.indices.resolve(&end) - &start));
        self.frame.lagging = pipeline.lags.then_some(None);
        match &steady {
            Some((cond, last)) => {
                run(self, [0.into(), Bound::min([end.clone(), last.into()])], cond)
            }
            None => run(self, [0.into(), end.clone()], &Cond::TRUE),
        }
        let lagging = self.frame.lagging.take().flatten();
        self.out.extend(lagging.map(|sums| in_teams(TeamStep::Wait { sums, pending: 0 })));
        if let Some((cond, last)) = steady {
            run(self, [Bound::max([0.into(), last.into()]), end], &!cond);
        }
    }

    /// When the rest of an iteration has all its terms, and the first iteration that does not.
    fn whole_rounds(&self, rounds: &Rounds) -> Option<(Cond, Aff)> {
        let (mut body, var) = (rounds.rest, rounds.each.var);
        let cond = loop {
            match body {
                [Node::Version(cond, _)] => break cond,
                [Node::Items(_, inner) | Node::Guard(_, inner)] => body = inner,
                _ => return None,
            }
        };
        let is_outer =
            |other| self.program.sizes.contains(&other) || self.frame.groups.contains(&other);
        let ends = cond.conjuncts().iter().filter_map(|part| {
            let Cond::NonNegative(room) = part else { return None };
            let step = -room.coefficient(var);
            let rest = room.add_scaled(&var.into(), step);
            (step > 0 && !rest.any_var(|other| !is_outer(other)))
                .then(|| (part.clone(), rest.div_floor(step) + 1))
        });
        ends.into_iter().next()
    }
}

//! A loop that starts each iteration's fetches some iterations early, into a ring of buffers.
//!
//! One barrier in each iteration parts the fetches that have arrived from their readers, and the last
//! iteration's readers from the fetches that take over their memory.

use super::indices::Range;
use super::state::Lowering;
use super::teams::in_teams;
use crate::code::{
    ALIGNMENT, Expr, ExprKind, Generation, MemoryLocation, Module, Stmt, SymbolKind, TeamStep,
};
use crate::tree::{COPY_GENERATION, Leaf, Node, Pipeline, Rounds, Tile};
use kernel_ir::{Aff, ArrayId, Bound, Cond, Loop, Op, Tag, Var};

/// A limit on the iterations in straight code, which any index can hold.
const MOST_STRAIGHT: i64 = 1 << 30;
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
            if matches!(
                module.symbol(from.array).kind,
                SymbolKind::Global { written: false } | SymbolKind::Scratch
            ) =>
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

fn holds_matrix(node: &Node) -> bool {
    matches!(node, Node::Matrix(..)) || node.children().iter().any(holds_matrix)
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
        // Left to aim at fewer, NVIDIA's compiler loads each operand just before its use.
        let sums = self.frame.private_bytes / 4;
        if (48..=64).contains(&sums)
            && self.frame.items == Some(256)
            && !rounds.rest.iter().any(holds_matrix)
        {
            self.frame.registers = Some(128);
        }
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
        let mut first = Bound::from(0);
        if let Some((cond, last)) = &steady
            && let Some(inside) = self.interior(&rounds)
        {
            let most = Expr::index(MOST_STRAIGHT);
            let until = Bound::min([end.clone(), last.into()]).map(&|end| end.clone() - ahead);
            let until = Bound::min([until, MOST_STRAIGHT.into()]);
            let known = cond.clone() & inside.clone();
            let test = self.test(&self.indices.resolve_cond(&inside));
            self.emit_if(test.clone(), |this| run(this, [0.into(), until.clone()], &known));
            let done = self.bound(&Bound::max([0.into(), until]));
            let done = self
                .emit_let("done", done.binary(Op::Min, Expr::select(test, most, Expr::index(0))));
            let var = self.indices.fresh();
            self.indices.bind(var, done, Range::between(0, MOST_STRAIGHT));
            first = Aff::from(var).into();
        }
        match &steady {
            Some((cond, last)) => run(self, [first, Bound::min([end.clone(), last.into()])], cond),
            None => run(self, [0.into(), end.clone()], &Cond::TRUE),
        }
        let lagging = self.frame.lagging.take().flatten();
        self.out.extend(lagging.map(|sums| in_teams(TeamStep::Wait { sums, pending: 0 })));
        if let Some((cond, last)) = steady {
            run(self, [Bound::max([0.into(), last.into()]), end], &!cond);
        }
    }

    fn is_same_in_group(&self, var: Var) -> bool {
        self.program.sizes.contains(&var) || self.frame.groups.contains(&var)
    }

    /// When a group's tiles are all inside their arrays. Most of its iterations are then straight code, in
    /// which a device's compiler spreads the fetches among the products. Teams gain nothing by that, and
    /// matrix instructions on `f64` have no registers to spare for it.
    fn interior(&self, rounds: &Rounds) -> Option<Cond> {
        fn each_node<'n>(nodes: &'n [Node], found: &mut Vec<&'n Node>) {
            for node in nodes {
                found.push(node);
                each_node(node.children(), found);
            }
        }
        let [mut fetches, mut rest] = [Vec::new(), Vec::new()];
        each_node(rounds.fetches, &mut fetches);
        each_node(rounds.rest, &mut rest);
        let gains = |node: &Node| match node {
            Node::Matrix(matrix, body) => {
                matrix.member.is_none()
                    && Tile::of(matrix, body).is_ok_and(|tile| tile.instruction.sum.bytes() < 8)
            }
            _ => true,
        };
        let versions = fetches.into_iter().flat_map(|node| match node {
            Node::Version(cond, _) => cond.conjuncts(),
            _ => &[],
        });
        let inside = versions.filter(|cond| !cond.any_var(|var| !self.is_same_in_group(var)));
        rest.into_iter().all(gains).then(|| Cond::all(inside.cloned()))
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
        let ends = cond.conjuncts().iter().filter_map(|part| {
            let Cond::NonNegative(room) = part else { return None };
            let step = -room.coefficient(var);
            let rest = room.add_scaled(&var.into(), step);
            (step > 0 && !rest.any_var(|other| !self.is_same_in_group(other)))
                .then(|| (part.clone(), rest.div_floor(step) + 1))
        });
        ends.into_iter().next()
    }
}

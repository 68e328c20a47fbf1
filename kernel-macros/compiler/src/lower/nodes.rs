//! Loops, guards and the other inner nodes of the tree.

use super::exits::leaves_loop;
use super::leaves::stream_last;
use super::overruns::Inside;
use super::state::Lowering;
use super::terms::Terms;
use super::vectors::UNROLLED_STRIPS;
use crate::code::{For, LoopOrigin, Stmt, SymbolKind, Ty, Unroll};
use crate::tree::Node;
use kernel_ir::{Aff, Bound, Cond, Loop, Tag};

impl<'a> Lowering<'a> {
    pub(super) fn nodes(&mut self, nodes: &'a [Node], items: &Bound) {
        for (at, node) in nodes.iter().enumerate() {
            self.declare_privates(node);
            match node {
                Node::Loop(each, body)
                    if each.tag == Tag::Vector && self.vector_loop(each, body) => {}
                Node::Loop(each, body) => {
                    let write = |this: &mut Self| {
                        let inside = Inside::Nodes(body, items);
                        let write = &mut |this: &mut Self| this.nodes(body, items);
                        match body.iter().any(leaves_loop) {
                            true => this.each_until_exit(each, write),
                            false => this.each_unless_overrun(each, inside, write),
                        }
                    };
                    let mut statements = match node.holds_barrier() {
                        true => self.scope(write).0,
                        false => self.with_faults_last(write),
                    };
                    self.out.append(&mut statements);
                }
                Node::Items(map, body) => {
                    let plain = self.scope(|this| this.items(map, body, items)).0;
                    self.with_long_rows(map, body, items, plain);
                }
                Node::Pipeline(pipeline, body) => self.pipeline(pipeline, body, items),
                Node::Exchange(array) => self.exchange(*array),
                Node::Matrix(matrix, body) => {
                    let portable = self.scope(|this| this.nodes(body, items)).0;
                    self.matrix(matrix, body, portable);
                }
                Node::Guard(cond, body) => self.guarded(cond.clone(), |t| t.nodes(body, items)),
                Node::Read(read, body) => {
                    let (mut body, ()) = self.scope(|this| {
                        let term = Terms::default().term(&read.value);
                        this.bind_read(read.var, &term);
                        // Classes are numbered afresh in each leaf.
                        this.known.clear();
                        this.nodes(body, items);
                    });
                    self.out.append(&mut body);
                }
                Node::Version(cond, body) => self.version(cond, body, items),
                Node::Barrier(barrier) => {
                    self.out.push(Stmt::Comment(barrier.reason.clone()));
                    self.barrier(barrier.global);
                }
                Node::Leaf(leaf) => self.leaf(leaf),
            }
            if !self.frame.exits.is_empty() && leaves_loop(node) {
                return self.unless_left(|this| this.nodes(&nodes[at + 1..], items));
            }
        }
    }

    /// The resolved condition, without what is cheap to see or, in a second copy, what can be
    /// proved.
    pub(super) fn remaining(&self, cond: &Cond) -> Cond {
        let cond = self.indices.resolve_cond(cond);
        match self.pruning && !cond.is_true() {
            true => self.solver.simplify(&cond, &self.context()),
            false => cond,
        }
    }

    pub(super) fn guarded(&mut self, cond: Cond, write: impl FnOnce(&mut Self)) {
        match self.remaining(&cond) {
            cond if cond.is_true() => write(self),
            cond if cond.is_false() => {}
            cond => {
                let test = self.test(&cond);
                self.emit_if(test, |this| {
                    this.context.push(cond);
                    write(this);
                });
            }
        }
    }

    /// What `write` emits, without the guards and checks that a resolved condition settles.
    pub(super) fn assuming(&mut self, cond: &Cond, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let pruning = std::mem::replace(&mut self.pruning, true);
        let (pruned, ()) = self.scope(|this| {
            this.context.push(cond.clone());
            write(this);
        });
        self.pruning = pruning;
        pruned
    }

    fn version(&mut self, cond: &Cond, body: &'a [Node], items: &Bound) {
        let cond = self.solver.simplify(&self.indices.resolve_cond(cond), &self.context());
        if cond.is_false() {
            return self.nodes(body, items);
        }
        let mut pruned = self.assuming(&cond, |this| this.nodes(body, items));
        if cond.is_true() {
            return self.out.append(&mut pruned);
        }
        // Few work items have a ragged tile, but many are near one of a stencil's edges.
        let has_size = |part: &Cond| part.any_var(|var| self.program.sizes.contains(&var));
        let was_at_edge = self.frame.is_at_edge;
        self.frame.is_at_edge |= cond.conjuncts().iter().all(has_size);
        let (general, ()) = self.scope(|this| {
            this.context.push(!cond.clone());
            this.nodes(body, items);
        });
        self.frame.is_at_edge = was_at_edge;
        let test = self.test(&cond);
        self.out.push(Stmt::If(test, pruned, general));
    }

    /// The bound without the parts that never decide it here.
    fn pruned(&self, bound: &Bound) -> Bound {
        let (Bound::Min(parts) | Bound::Max(parts)) = bound else { return bound.clone() };
        let is_min = matches!(bound, Bound::Min(_));
        let join = |parts: Vec<Bound>| if is_min { Bound::min(parts) } else { Bound::max(parts) };
        let (mut parts, context) =
            (parts.iter().map(|p| self.pruned(p)).collect::<Vec<_>>(), self.context());
        parts.sort_by_key(|part| part.as_constant().is_none());
        for at in (0..parts.len()).rev() {
            let Some(part) = parts[at].as_aff() else { continue };
            let others = join([&parts[..at], &parts[at + 1..]].concat());
            let beaten =
                if is_min { others.at_most(part) } else { others.above(&(part.clone() - 1)) };
            if parts.len() > 1 && self.solver.implies(&context, &beaten) {
                parts.remove(at);
            }
        }
        join(parts)
    }

    /// A loop that runs its iterations one after another.
    pub(super) fn each(&mut self, each: &Loop, write: &mut dyn FnMut(&mut Self)) {
        let [start, end] = [&each.start, &each.end].map(|bound| {
            let bound = self.indices.resolve_bound(bound);
            if self.pruning { self.pruned(&bound) } else { bound }
        });
        let name = self.tree.vars.name(each.var);
        let has_variable_end = each.end.as_constant().is_none();
        self.emit_loop(name, Loop { start, end, ..each.clone() }, has_variable_end, write);
    }

    /// As [`each`](Self::each), for resolved limits.
    pub(super) fn emit_loop(
        &mut self,
        name: &str,
        each: Loop,
        has_variable_end: bool,
        write: &mut dyn FnMut(&mut Self),
    ) {
        let length = each.start.as_aff().zip(each.end.as_aff());
        let length = length.and_then(|(start, end)| end.add_scaled(start, -1).as_constant());
        match (length, each.start.as_aff()) {
            (Some(..=0), _) => return,
            (Some(1), Some(only)) => {
                self.indices.alias(each.var, only.clone());
                let (mut body, ()) = self.scope(write);
                return self.out.append(&mut body);
            }
            _ => {}
        }
        let short = each.tag == Tag::Vector && length.is_some_and(|n| n <= UNROLLED_STRIPS);
        let unroll = (each.tag == Tag::Unroll || short)
            && each.start.as_constant().is_some()
            && length.is_some();
        let unrolled = self.frame.unrolled;
        if let (true, Some(length)) = (unroll, length) {
            let copies = unrolled.map_or(1, |(copies, _)| copies).saturating_mul(length);
            self.frame.unrolled = Some((copies, each.blame));
        }
        let var = self.module.add(name, Ty::Index, SymbolKind::Value);
        self.indices.bind_loop(each.var, var, &each.start, &each.end);
        self.frame.loops.push(each.var);
        let (mut body, ()) = self.scope(|this| {
            this.context.push(each.set());
            write(this);
        });
        self.frame.loops.pop();
        self.frame.unrolled = unrolled;
        stream_last(&self.module, &mut body);
        if !body.is_empty() {
            let (start, end, descending) =
                (self.bound(&each.start), self.bound(&each.end), each.descending);
            let unroll = if unroll { Unroll::Fully } else { Unroll::Freely };
            let origin = LoopOrigin { has_variable_end, is_at_edge: self.frame.is_at_edge };
            let each = For { descending, unroll, origin, ..For::new(var, start, end, body) };
            self.out.push(Stmt::For(each));
        }
    }

    /// A counter over `0..count`, unrolled if `unroll`.
    pub(super) fn counted(
        &mut self,
        name: &str,
        count: i64,
        unroll: bool,
        write: &mut dyn FnMut(&mut Self, Aff),
    ) {
        let var = self.indices.fresh();
        let tag = if unroll { Tag::Unroll } else { Tag::For };
        let each = Loop { start: 0.into(), end: count.into(), tag, ..Loop::unbounded(var) };
        self.emit_loop(name, each, false, &mut |this| {
            let counter = this.indices.resolve(&var.into());
            write(this, counter);
        });
    }
}

//! Loops that fetch their tiles some iterations early.

use super::Node;
use kernel_ir::{Aff, Loop, Span};

#[derive(Clone, Debug)]
pub struct Pipeline {
    /// How many iterations early each fetch starts.
    pub ahead: i64,
    /// How many later fetches may still be under way when an iteration starts.
    pub pending: i64,
    /// Whether an iteration's matrix instructions may go on until the next iteration ends.
    pub lags: bool,
    pub blame: Span,
}

/// A loop whose body is a barrier, its fetches, a barrier and the rest.
pub struct Rounds<'t> {
    pub each: &'t Loop,
    pub fetches: &'t [Node],
    pub rest: &'t [Node],
    /// Whether either barrier orders global memory.
    pub global: bool,
}

impl<'t> Rounds<'t> {
    pub fn of(body: &'t [Node]) -> Option<Rounds<'t>> {
        let [Node::Loop(each, inside)] = body else { return None };
        let [Node::Barrier(first), inside @ ..] = &inside[..] else { return None };
        let (fetches, rest) = inside.split_at(inside.iter().position(Node::holds_barrier)?);
        let [Node::Barrier(second), rest @ ..] = rest else { return None };
        Some(Rounds { each, fetches, rest, global: first.global || second.global })
    }

    /// Whether the rest is one tile for teams, which every iteration reaches or none does. It can then lag.
    pub fn is_one_team_tile(&self) -> bool {
        let mut body = self.rest;
        while let [node @ (Node::Items(..) | Node::Guard(..) | Node::Version(..))] = body {
            let is_fixed = match node {
                Node::Guard(cond, _) => !cond.any_var(|var| var == self.each.var),
                Node::Items(map, _) => map.fields.iter().all(|field| field.offset == Aff::ZERO),
                _ => true,
            };
            if !is_fixed {
                return false;
            }
            body = node.children();
        }
        matches!(body, [tile @ Node::Matrix(..)] if tile.holds_team())
    }
}

/// The first generation of NVIDIA's with asynchronous copies.
pub const COPY_GENERATION: u32 = 8;

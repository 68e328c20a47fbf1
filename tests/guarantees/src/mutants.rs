//! Damages a correct loop tree in the ways that a faulty scheduler might.

use fastrand::Rng;
use kernel_compiler::tree::{Node, Role, Space, Step, Tree};
use kernel_ir::{Access, Aff, Bound, ExprKind, Literal, Manner, Subscript, Tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mutation {
    DropBarrier,
    WeakenFence,
    /// A loop or an item map round a producer or a transfer loses its last point.
    ShortenFetch,
    /// The same, round statements alone.
    ShortenLoop,
    ShiftIndex,
    SwapLoops,
    ReverseLoop,
    VectoriseLoop,
    SwapSiblings,
    DropGuard,
    DropLeaf,
    /// Two arrays share a slot.
    ReuseStorage,
    /// One axis of an array's storage collapses to a single cell.
    FoldStorage,
    NarrowSpace,
    /// A buffer of updates, or a sum, starts from another value.
    SpoilStart,
    /// An atomic update becomes a plain store.
    DropAtomic,
    /// A padded fetch loads its value wherever it runs.
    DropPadding,
    /// A statement no longer ends its loop, or gives the old value.
    DropManner,
    DropExchange,
    /// A buffer in subgroups is exchanged among half of those that share it.
    HalvePeers,
    /// The work items of a matrix instruction lie the other way round.
    SwapLanes,
    /// A pipeline waits for one fetch fewer.
    DropWait,
    ShrinkRing,
    /// A swizzle's panels become twice as wide.
    WidenSwizzle,
}

impl Mutation {
    pub const ALL: [Mutation; 24] = {
        use Mutation::*;
        [
            DropBarrier,
            WeakenFence,
            ShortenFetch,
            ShortenLoop,
            ShiftIndex,
            SwapLoops,
            ReverseLoop,
            VectoriseLoop,
            SwapSiblings,
            DropGuard,
            DropLeaf,
            ReuseStorage,
            FoldStorage,
            NarrowSpace,
            SpoilStart,
            DropAtomic,
            DropPadding,
            DropManner,
            DropExchange,
            HalvePeers,
            SwapLanes,
            DropWait,
            ShrinkRing,
            WidenSwizzle,
        ]
    };

    /// The tree with this damage somewhere, if there is anywhere that it fits.
    pub fn apply(self, tree: &Tree, rng: &mut Rng) -> Option<Tree> {
        let mut mutant = tree.clone();
        match self {
            Mutation::ReuseStorage => {
                let shared = || tree.storage.iter().filter(|(_, s)| s.space != Space::Private);
                let (id, own) = rng.choice(shared().collect::<Vec<_>>())?;
                let others = shared().filter(|(_, s)| s.space == own.space && s.slot != own.slot);
                mutant.storage.get_mut(id)?.slot = rng.choice(others.collect::<Vec<_>>())?.1.slot;
            }
            Mutation::NarrowSpace => {
                let shared = mutant.storage.values_mut().filter(|s| s.space != Space::Private);
                let storage = rng.choice(shared.collect::<Vec<_>>())?;
                storage.constant_strides()?;
                storage.space =
                    if storage.space == Space::Global { Space::Local } else { Space::Private };
                storage.slot = usize::MAX;
            }
            Mutation::HalvePeers => {
                let exchanges = mutant.storage.values_mut().filter_map(|s| s.exchange.as_mut());
                rng.choice(exchanges.collect::<Vec<_>>())?.lanes /= 2;
            }
            Mutation::ShrinkRing => {
                let rings = mutant.storage.values_mut().filter(|s| s.ring > 1);
                rng.choice(rings.collect::<Vec<_>>())?.ring -= 1;
            }
            Mutation::WidenSwizzle => {
                let swizzled = mutant.storage.values_mut().filter(|s| s.swizzle > 0);
                rng.choice(swizzled.collect::<Vec<_>>())?.swizzle *= 2;
            }
            Mutation::FoldStorage => {
                let (id, storage) = rng.choice(&tree.storage)?;
                let axis = rng.choice(0..storage.shape.len())?;
                each_body(&mut mutant.steps, &mut |body| {
                    body.iter_mut().for_each(|node| {
                        each_access(node, &mut |access| {
                            if access.array == *id {
                                access.cell[axis] = Subscript::Proved(Aff::ZERO);
                            }
                        });
                    });
                });
            }
            _ => {
                let mut places = 0;
                each_body(&mut mutant.steps, &mut |body| {
                    places += (0..body.len()).filter(|at| self.fits(body, *at)).count();
                });
                let mut left = Some(rng.choice(0..places)?);
                each_body(&mut mutant.steps, &mut |body| {
                    for at in 0..body.len() {
                        if left.is_some() && self.fits(body, at) {
                            left = left.and_then(|left| left.checked_sub(1));
                            if left.is_none() {
                                self.damage(body, at, rng);
                            }
                        }
                    }
                });
            }
        }
        Some(mutant)
    }

    fn fits(self, body: &[Node], at: usize) -> bool {
        let node = &body[at];
        match (self, node) {
            (Mutation::DropBarrier, Node::Barrier(_))
            | (Mutation::DropExchange, Node::Exchange(_))
            | (Mutation::SwapLanes, Node::Matrix(..))
            | (Mutation::DropWait, Node::Pipeline(..)) => true,
            (Mutation::WeakenFence, Node::Barrier(barrier)) => barrier.global,
            (Mutation::ShortenFetch | Mutation::ShortenLoop, Node::Items(map, _))
                if map.fields.is_empty() =>
            {
                false
            }
            (Mutation::ShortenFetch, Node::Loop(..) | Node::Items(..)) => only_stages(node),
            (Mutation::ShortenLoop, Node::Loop(..) | Node::Items(..)) => !only_stages(node),
            (Mutation::ShiftIndex | Mutation::DropLeaf, Node::Leaf(_)) => true,
            (Mutation::SwapLoops, Node::Loop(_, inner)) => matches!(inner[..], [Node::Loop(..)]),
            (Mutation::ReverseLoop, Node::Loop(..)) => true,
            (Mutation::VectoriseLoop, Node::Loop(each, inner)) => {
                each.end.as_constant().is_some() && matches!(inner[..], [Node::Leaf(_)])
            }
            (Mutation::SwapSiblings, _) => at > 0,
            (Mutation::DropGuard, Node::Guard(..)) => true,
            (Mutation::DropManner, Node::Leaf(leaf)) => leaf.work.manner != Manner::Plain,
            (_, Node::Leaf(leaf)) => leaf.work.assignments.first().is_some_and(|first| {
                match (self, &leaf.role, &first.value.kind) {
                    (
                        Mutation::SpoilStart,
                        Role::Start | Role::CopyIn,
                        ExprKind::Literal(start),
                    ) => {
                        matches!(start, Literal::Int(0) | Literal::Float(_))
                    }
                    (Mutation::DropAtomic, ..) => first.atomic.is_some(),
                    (Mutation::DropPadding, Role::Fill, ExprKind::If(parts)) => {
                        matches!(parts[0].kind, ExprKind::Holds(_))
                    }
                    _ => false,
                }
            }),
            _ => false,
        }
    }

    fn damage(self, body: &mut Vec<Node>, at: usize, rng: &mut Rng) {
        let shorter = |bound: &Bound| bound.map(&|end| end.clone() - 1);
        match (self, &mut body[at]) {
            (Mutation::DropBarrier | Mutation::DropExchange | Mutation::DropLeaf, _) => {
                drop(body.remove(at))
            }
            (Mutation::SwapSiblings, _) => body.swap(at - 1, at),
            (_, Node::Matrix(matrix, _)) => matrix.lanes.reverse(),
            (_, Node::Pipeline(pipeline, _)) => pipeline.pending += 1,
            (Mutation::SwapLoops, Node::Loop(outer, inner)) => {
                if let Node::Loop(inner, _) = &mut inner[0] {
                    std::mem::swap(outer, inner);
                }
            }
            (Mutation::ReverseLoop, Node::Loop(each, _)) => each.descending ^= true,
            (Mutation::VectoriseLoop, Node::Loop(each, _)) => each.tag = Tag::Vector,
            (_, Node::Loop(each, _)) => each.end = shorter(&each.end),
            (_, Node::Items(map, _)) => {
                let field = rng.usize(..map.fields.len());
                map.fields[field].size = shorter(&map.fields[field].size);
            }
            (_, Node::Barrier(barrier)) => barrier.global = false,
            (_, Node::Guard(cond, _)) => {
                let mut parts = cond.conjuncts().to_vec();
                rng.choice(0..parts.len()).map(|part| parts.remove(part));
                *cond = kernel_ir::Cond::all(parts);
            }
            (Mutation::DropManner, Node::Leaf(leaf)) => leaf.work.manner = Manner::Plain,
            (Mutation::DropAtomic, Node::Leaf(leaf)) => leaf.work.assignments[0].atomic = None,
            (Mutation::SpoilStart | Mutation::DropPadding, Node::Leaf(leaf)) => {
                match &mut leaf.work.assignments[0].value.kind {
                    ExprKind::Literal(Literal::Float(start)) => *start = 1.0,
                    ExprKind::Literal(start) => *start = Literal::Int(1),
                    ExprKind::If(parts) => parts[0].kind = ExprKind::Holds(kernel_ir::Cond::TRUE),
                    _ => unreachable!("the mutation fits"),
                }
            }
            (_, leaf) => {
                let mut count = 0;
                each_access(leaf, &mut |_| count += 1);
                let chosen = rng.usize(..count);
                each_access(leaf, &mut |access| {
                    count -= 1;
                    if count == chosen {
                        shift(access, rng);
                    }
                });
            }
        }
    }
}

/// Moves an access along one axis: the element that it names, the cell that it reaches, or both.
fn shift(access: &mut Access, rng: &mut Rng) {
    let (by, which) = (if rng.bool() { 1 } else { -1 }, rng.u8(1..=3));
    let is_argument = access.cell.is_empty();
    for (list, chosen) in [
        (&mut access.subscripts, is_argument || which & 1 != 0),
        (&mut access.cell, which & 2 != 0),
    ] {
        if let (Some(Subscript::Proved(aff)), true) = (list.last_mut(), chosen) {
            aff.constant += by;
        }
    }
}

fn only_stages(node: &Node) -> bool {
    match node {
        Node::Leaf(leaf) => !matches!(leaf.role, Role::Statement { .. }),
        _ => node.children().iter().all(only_stages),
    }
}

fn each_body(steps: &mut [Step], visit: &mut dyn FnMut(&mut Vec<Node>)) {
    fn descend(body: &mut Vec<Node>, visit: &mut dyn FnMut(&mut Vec<Node>)) {
        visit(body);
        for node in body {
            if let Node::Loop(_, inner)
            | Node::Items(_, inner)
            | Node::Guard(_, inner)
            | Node::Read(_, inner)
            | Node::Version(_, inner)
            | Node::Matrix(_, inner)
            | Node::Pipeline(_, inner) = node
            {
                descend(inner, visit);
            }
        }
    }
    for step in steps {
        match step {
            Step::Launch(launch) => descend(&mut launch.body, visit),
            Step::Repeat(_, inner) => each_body(inner, visit),
        }
    }
}

fn each_access(node: &mut Node, visit: &mut dyn FnMut(&mut Access)) {
    let Node::Leaf(leaf) = node else { return };
    leaf.work.assignments.iter_mut().for_each(|assignment| visit(&mut assignment.target));
    if matches!(leaf.role, Role::Start) {
        return;
    }
    for expr in leaf.work.exprs_mut() {
        expr.walk_mut(&mut |expr| {
            if let ExprKind::Load(access) = &mut expr.kind {
                visit(access);
            }
        });
    }
}

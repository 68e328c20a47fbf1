//! Reads each leaf's instances off its path, and checks that the tree is well formed.

use super::Outcome;
use super::explain::bug;
use super::form::{Scope, require};
use crate::analysis::{Site, sites};
use crate::tree::{
    Holds, ItemMap, Launch, Leaf, Matrix, Node, Pipeline, Role, Step, Tree, neutral,
};
use kernel_ir::spec::GROUP_AXES;
use kernel_ir::{
    Aff, ArrayId, Bound, Cond, DataRead, ExprKind, Loop, Manner, Program, Span, Tag, Var,
};

/// A leaf with the launch, loops and guards round it.
pub struct LeafNest<'a> {
    /// Its position in text order.
    pub id: usize,
    pub leaf: &'a Leaf,
    pub launch: &'a Launch,
    pub map: &'a ItemMap,
    pub items: Items<'a>,
    pub matrix: Option<(&'a Matrix, &'a [Node])>,
    pub path: Path<'a>,
    /// The number of the work item that runs an instance.
    pub item: Aff,
    /// Its instances.
    pub set: Cond,
    pub stretch: Option<Stretch<'a>>,
}

/// A part of the body of a loop that can end early, from one of its exits to the next.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    /// The innermost such loop, and how many are outside it.
    pub of: &'a Loop,
    pub depth: usize,
    pub exits_before: usize,
}

/// The `Items` node round a leaf.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub body: &'a [Node],
    /// How many of the path's loops are outside it.
    pub loops: usize,
    /// The position of its own condition in the path's.
    pub cond: usize,
    /// The `Exchange` nodes that follow it.
    pub exchanges: &'a [Node],
}

#[derive(Clone, Default)]
pub struct Path<'a> {
    /// The host's loops, then the launch's.
    pub loops: Vec<&'a Loop>,
    pub repeats: usize,
    /// Each `Read` node, after the number of `conds` that hold where it runs.
    pub reads: Vec<(usize, &'a DataRead)>,
    pub conds: Vec<Cond>,
    pub levels: Vec<Level>,
    versions: Vec<&'a Cond>,
    /// Each with its body, and the number of loops outside it.
    pub pipelines: Vec<(&'a Pipeline, &'a [Node], usize)>,
}

/// One of the bodies that a path passes through, with counts of the barriers that certainly run
/// when the body does.
#[derive(Clone, Copy)]
pub struct Level {
    pub body: usize,
    /// How many loops are round the body.
    pub loops: usize,
    /// Those before the path's node.
    pub before: Barriers,
    /// Those before the node after it.
    pub through: Barriers,
    pub total: Barriers,
}

/// All barriers, and those that order global memory.
pub type Barriers = [u32; 2];

impl<'a> LeafNest<'a> {
    /// The variables that tell its instances apart.
    pub fn vars(&self) -> impl Iterator<Item = Var> {
        let loops = self.path.loops.iter().copied().chain(&self.launch.groups);
        loops.map(|each| each.var).chain(self.map.vars())
    }

    pub fn reads(&self) -> impl Iterator<Item = &'a DataRead> {
        self.path.reads.iter().map(|(_, read)| *read)
    }

    /// Whether work items that differ only in this digit take the same way to the leaf.
    pub fn is_in_step_along(&self, digit: Var) -> bool {
        let inside = self.path.conds[self.items.cond + 1..].iter();
        let mut conds = inside.chain(self.path.versions.iter().copied());
        self.path.reads.is_empty() && !conds.any(|cond| cond.any_var(|var| var == digit))
    }

    pub fn shares_launch(&self, other: &LeafNest) -> bool {
        std::ptr::eq(self.launch, other.launch)
    }

    /// The position of the innermost body that holds both.
    pub fn shared_level(&self, other: &LeafNest) -> usize {
        let pairs = self.path.levels.iter().zip(&other.path.levels);
        pairs.take_while(|(a, b)| a.body == b.body).count() - 1
    }

    pub fn shared_loops(&self, other: &LeafNest) -> usize {
        self.path.levels[self.shared_level(other)].loops
    }

    pub fn statement(&self) -> Option<(usize, &'a [Aff])> {
        match &self.leaf.role {
            Role::Statement { id, indices } => Some((*id, indices)),
            _ => None,
        }
    }
}

pub fn list<'a>(program: &'a Program, tree: &'a Tree) -> Outcome<Vec<LeafNest<'a>>> {
    let scope = Scope::new(program, tree);
    let path = Path::default();
    let mut walk =
        Walk { program, tree, scope, path, bodies: 0, nests: Vec::new(), exchanged: Vec::new() };
    walk.steps(&tree.steps)?;
    let is_filled = |array: &ArrayId| {
        let mut targets = walk.nests.iter().flat_map(|nest| &nest.leaf.work.assignments);
        targets.any(|each| each.target.array == *array)
    };
    require(walk.exchanged.iter().all(is_filled), program.span, "an exchange has no fill")?;
    super::exits::mark_stretches(&mut walk.nests);
    Ok(walk.nests)
}

struct Walk<'a> {
    program: &'a Program,
    tree: &'a Tree,
    scope: Scope<'a>,
    path: Path<'a>,
    bodies: usize,
    nests: Vec<LeafNest<'a>>,
    exchanged: Vec<ArrayId>,
}

#[derive(Clone, Copy)]
struct Within<'a> {
    launch: &'a Launch,
    map: Option<(&'a ItemMap, Items<'a>)>,
    matrix: Option<(&'a Matrix, &'a [Node])>,
    barriers_allowed: bool,
}

impl<'a> Walk<'a> {
    /// Visits each member of a body with those after it, undoing what it adds to the path.
    fn body<T>(
        &mut self,
        members: &'a [T],
        barriers: fn(&T) -> Barriers,
        mut visit: impl FnMut(&mut Self, &'a T, &'a [T]) -> Outcome,
    ) -> Outcome {
        self.bodies += 1;
        let (body, loops, mark) = (self.bodies, self.path.loops.len(), self.scope.mark());
        let (repeats, reads, conds) =
            (self.path.repeats, self.path.reads.len(), self.path.conds.len());
        let total = members.iter().map(barriers).fold([0, 0], add);
        let (mut before, versions) = ([0, 0], self.path.versions.len());
        let pipelines = self.path.pipelines.len();
        for (at, member) in members.iter().enumerate() {
            let through = add(before, barriers(member));
            self.path.levels.push(Level { body, loops, before, through, total });
            visit(self, member, &members[at + 1..])?;
            self.path.versions.truncate(versions);
            self.path.pipelines.truncate(pipelines);
            self.path.levels.pop();
            self.path.loops.truncate(loops);
            self.path.reads.truncate(reads);
            self.path.conds.truncate(conds);
            self.path.repeats = repeats;
            self.scope.release(mark);
            before = through;
        }
        Ok(())
    }

    fn steps(&mut self, steps: &'a [Step]) -> Outcome {
        self.body(steps, |_| [0, 0], |walk, step, _| walk.step(step))
    }

    fn step(&mut self, step: &'a Step) -> Outcome {
        match step {
            Step::Repeat(each, steps) => {
                require(each.tag != Tag::Vector, self.program.span, "the host has a vector loop")?;
                self.enter(each)?;
                self.path.repeats += 1;
                self.steps(steps)
            }
            Step::Launch(launch) => self.launch(launch),
        }
    }

    fn enter(&mut self, each: &'a Loop) -> Outcome {
        self.scope.enter(each, self.program.span)?;
        self.path.loops.push(each);
        self.path.conds.push(each.set());
        Ok(())
    }

    fn launch(&mut self, launch: &'a Launch) -> Outcome {
        let span = self.program.span;
        require(launch.groups.len() <= GROUP_AXES.into(), span, "a launch has too many axes")?;
        self.scope.bound(&launch.items, span)?;
        for group in &launch.groups {
            require(group.start == Bound::from(0), span, "groups are not numbered from 0")?;
            self.scope.bound(&group.end, span)?;
        }
        for group in &launch.groups {
            self.scope.bind(group.var, span)?;
            self.path.conds.push(group.set());
        }
        for run in &launch.warm {
            let is_input = self.program.arrays.get(run.array.0).is_some_and(|a| a.is_read_only());
            let fits = is_input && (1..=i32::MAX.into()).contains(&run.len);
            require(fits, span, "the cache is asked for what is no part of an input")?;
            self.scope.aff(&run.start, span)?;
        }
        self.nodes(&launch.body, Within { launch, map: None, matrix: None, barriers_allowed: true })
    }

    fn nodes(&mut self, nodes: &'a [Node], within: Within<'a>) -> Outcome {
        self.body(nodes, certain_barriers, |walk, node, rest| walk.node(node, rest, within))
    }

    fn node(&mut self, node: &'a Node, rest: &'a [Node], mut within: Within<'a>) -> Outcome {
        let span = self.program.span;
        match node {
            Node::Loop(each, _) => {
                if each.tag == Tag::Vector {
                    require(leaves(node) <= 1, span, "a vector loop holds several leaves")?;
                    within.barriers_allowed = false;
                }
                self.enter(each)?;
            }
            Node::Items(map, body) => {
                require(within.map.is_none(), span, "one item map is inside another")?;
                let count =
                    rest.iter().take_while(|next| matches!(next, Node::Exchange(_))).count();
                let (loops, cond) = (self.path.loops.len(), self.path.conds.len());
                let items = Items { body, loops, cond, exchanges: &rest[..count] };
                self.items(map, within.launch)?;
                within = Within { map: Some((map, items)), barriers_allowed: false, ..within };
            }
            Node::Guard(cond, _) => {
                self.scope.cond(cond, span)?;
                self.path.conds.push(cond.clone());
            }
            Node::Read(read, _) => self.read(read)?,
            Node::Version(cond, _) => {
                self.scope.cond(cond, span)?;
                self.path.versions.push(cond);
                within.barriers_allowed = false;
            }
            Node::Matrix(matrix, body) => {
                let in_vector = self.path.loops.iter().any(|each| each.tag == Tag::Vector);
                let fits = within.map.is_some() && within.matrix.is_none() && !in_vector;
                require(fits && leaves(node) > 0, span, "matrix instructions are out of place")?;
                within.matrix = Some((matrix, body));
            }
            Node::Pipeline(pipeline, body) => {
                require(leaves(node) > 0, span, "a pipeline is empty")?;
                self.path.pipelines.push((pipeline, body, self.path.loops.len()));
            }
            Node::Exchange(array) => {
                let is_stored = self.tree.storage.get(array).is_some_and(|s| s.exchange.is_some());
                let is_first = !self.exchanged.contains(array);
                self.exchanged.push(*array);
                let fits = within.barriers_allowed && is_stored && is_first;
                return require(fits, span, "an exchange is out of place");
            }
            Node::Barrier(_) => {
                return require(within.barriers_allowed, span, "a work item may miss a barrier");
            }
            Node::Leaf(leaf) => return self.leaf(leaf, within),
        }
        self.nodes(node.children(), within)
    }

    fn items(&mut self, map: &ItemMap, launch: &Launch) -> Outcome {
        let span = map.fields.iter().find_map(|field| field.blame).unwrap_or(self.program.span);
        for field in &map.fields {
            self.scope.aff(&field.offset, span)?;
            self.scope.bound(&field.size, span)?;
            let positive = field.stride >= 1 && field.digits.iter().skip(1).all(|d| d.1 >= 1);
            require(positive, span, "an item map has a stride or radix below 1")?;
        }
        for pair in map.fields.windows(2) {
            let reach = pair[0].size.as_constant().and_then(|n| n.checked_mul(pair[0].stride));
            let apart = reach.is_some_and(|reach| reach <= pair[1].stride)
                && pair[1].stride % pair[0].stride == 0;
            require(apart, span, "the fields of an item map overlap")?;
        }
        map.vars().try_for_each(|var| self.scope.bind(var, span))?;
        self.path.conds.push(map.set() & launch.items.above(&map.item()));
        Ok(())
    }

    fn read(&mut self, read: &'a DataRead) -> Outcome {
        let span = read.value.span;
        self.scope.expr(&read.value)?;
        let is_direct = |site: &Site| !self.tree.buffers.contains_key(&site.access.array);
        require(sites(&read.value).iter().all(is_direct), span, "a loop's limit reads a buffer")?;
        self.path.reads.push((self.path.conds.len(), read));
        self.scope.bind(read.var, span)
    }

    fn leaf(&mut self, leaf: &'a Leaf, within: Within<'a>) -> Outcome {
        let Some((map, items)) = within.map else {
            return Err(bug(leaf.span, "a leaf is under no item map"));
        };
        leaf.work.guards.iter().try_for_each(|guard| self.scope.expr(guard))?;
        for assignment in &leaf.work.assignments {
            self.scope.access(&assignment.target)?;
            if !matches!(leaf.role, Role::Start) {
                self.scope.expr(&assignment.value)?;
            }
        }
        if let Role::Statement { indices: affs, .. } | Role::Accumulate { term: affs } = &leaf.role
        {
            affs.iter().try_for_each(|aff| self.scope.aff(aff, leaf.span))?;
        }
        self.role(leaf, leaf.span)?;
        self.nests.push(LeafNest {
            id: self.nests.len(),
            leaf,
            launch: within.launch,
            map,
            items,
            matrix: within.matrix,
            path: self.path.clone(),
            item: map.item(),
            set: Cond::all(self.path.conds.iter().cloned()),
            stretch: None,
        });
        Ok(())
    }

    /// A leaf writes only what its role allows.
    fn role(&self, leaf: &Leaf, span: Span) -> Outcome {
        let holds = |array| self.tree.buffers.get(&array).map(|buffer| &buffer.holds);
        let fits = leaf.work.assignments.iter().all(|assignment| {
            let target = &assignment.target;
            let moves = |from, to| {
                matches!(&assignment.value.kind, ExprKind::Load(source)
                    if (source.array, target.array) == (from, to)
                        && !source.is_checked()
                        && source.subscripts == target.subscripts)
            };
            let mut atomic = None;
            let fits = match (&leaf.role, holds(target.array), &assignment.value.kind) {
                (Role::Statement { .. }, held, _) => {
                    return !matches!(held, Some(Holds::Value { .. }));
                }
                (Role::Fill | Role::Start | Role::Accumulate { .. }, held, _) => {
                    matches!(held, Some(Holds::Value { .. }))
                }
                (Role::CopyIn, Some(Holds::Copy(of)), _) => moves(*of, target.array),
                (Role::CopyIn, Some(Holds::Updates(_, op)), ExprKind::Literal(value)) => {
                    let ty = self.tree.arrays[target.array.0].ty;
                    assignment.value.ty == ty && neutral(*op, ty) == Some(*value)
                }
                (Role::CopyOut, None, ExprKind::Load(source)) => {
                    let held = holds(source.array);
                    if let Some(Holds::Updates(_, op)) = held {
                        atomic = Some(*op);
                    }
                    held.and_then(Holds::argument).is_some_and(|of| moves(source.array, of))
                        && !self.tree.arrays[target.array.0].is_read_only()
                }
                _ => false,
            };
            let is_plain = leaf.work.guards.is_empty() && leaf.work.manner == Manner::Plain;
            fits && assignment.atomic == atomic && is_plain
        });
        require(fits, span, "a leaf does what its role does not allow")?;
        if let Role::Statement { id, indices } = &leaf.role {
            let rank = self.program.statements.get(*id).map(|each| each.domain.loops.len());
            require(rank == Some(indices.len()), span, "a leaf names no statement's indices")?;
        }
        Ok(())
    }
}

fn add(left: Barriers, right: Barriers) -> Barriers {
    [left[0] + right[0], left[1] + right[1]]
}

fn certain_barriers(node: &Node) -> Barriers {
    match node {
        Node::Barrier(barrier) => [1, barrier.global.into()],
        Node::Loop(each, body) => match (each.start.as_constant(), each.end.as_constant()) {
            (Some(start), Some(end)) if start < end => {
                body.iter().map(certain_barriers).fold([0, 0], add)
            }
            _ => [0, 0],
        },
        _ => [0, 0],
    }
}

fn leaves(node: &Node) -> usize {
    usize::from(matches!(node, Node::Leaf(_))) + node.children().iter().map(leaves).sum::<usize>()
}

//! The loops round a point of the tree, and how often something there is done.

use crate::tree::{ItemMap, Tree};
use kernel_ir::estimate::{Charge, LoopId, Spread, Step, Traffic};
use kernel_ir::{Aff, ArrayId, Bound, Loop, Machine, Var};
use std::collections::{BTreeMap, HashSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Host,
    Group,
    /// With how many of its values one subgroup has, and the subgroups of its map.
    Item {
        lanes: i64,
        subgroups: f64,
    },
    Rolled,
    Unrolled,
    Vector,
}

pub struct Level {
    pub id: LoopId,
    pub var: Var,
    pub kind: Kind,
    pub length: Option<i64>,
    /// Itself, and the loops that its values move with.
    pub loops: Loops,
}

/// A set of the loops round a point, by their depth.
pub type Loops = u128;

fn only(depth: usize) -> Loops {
    1 << depth.min(127)
}

pub struct Meter<'a> {
    pub tree: &'a Tree,
    pub machine: &'a Machine,
    pub steps: Vec<Step>,
    pub levels: Vec<Level>,
    /// The bounds that have been read, with the loops that they move with.
    pub reads: Vec<(Var, Loops)>,
    pub charges: Vec<Charge>,
    pub traffic: Vec<Traffic>,
    /// The subexpressions of this leaf that have been paid for.
    pub computed: HashSet<u64>,
    /// The loads under way: how many, and the longest that one takes.
    pub waiting: (f64, f64),
    pub leaves: usize,
    /// How many of a work item's loads one load for a matrix instruction stands for.
    pub sharers: i64,
    pub has_teams: bool,
    /// The first and the last leaf of the launch that has each temporary.
    pub lives: BTreeMap<ArrayId, [usize; 2]>,
}

impl<'a> Meter<'a> {
    pub fn new(tree: &'a Tree, machine: &'a Machine) -> Meter<'a> {
        Meter {
            tree,
            machine,
            steps: Vec::new(),
            levels: Vec::new(),
            reads: Vec::new(),
            charges: Vec::new(),
            traffic: Vec::new(),
            computed: HashSet::new(),
            waiting: (0.0, 0.0),
            leaves: 0,
            sharers: 1,
            has_teams: false,
            lives: BTreeMap::new(),
        }
    }

    fn push(&mut self, var: Var, [start, end]: [Bound; 2], kind: Kind, mut loops: Loops) {
        let limits = start.as_constant().zip(end.as_constant());
        let length = limits.map(|(start, end)| end.saturating_sub(start).max(0));
        let spread = match kind {
            Kind::Host => Spread::Host,
            Kind::Group => Spread::Groups,
            Kind::Item { lanes, .. } => Spread::Items(lanes),
            Kind::Vector => Spread::Lanes(self.machine.vector_bytes / 4),
            Kind::Unrolled => Spread::Lanes(1),
            Kind::Rolled => Spread::InTurn,
        };
        loops |= only(self.levels.len());
        self.levels.push(Level { id: self.steps.len(), var, kind, length, loops });
        self.steps.push(Step::Loop { var, start, end, spread });
    }

    pub fn enter(&mut self, each: &Loop, kind: Kind) {
        let mut loops = 0;
        each.start.each_var(&mut |var| loops |= self.loops_of_read(var));
        let end = if each.is_while() {
            kernel_ir::estimate::UNKNOWN_ROW.into()
        } else {
            each.end.clone()
        };
        self.push(each.var, [each.start.clone(), end], kind, loops);
    }

    pub fn enter_items(&mut self, map: &ItemMap) {
        let width = self.machine.subgroup_items;
        let size = |size: &Bound| size.as_constant().unwrap_or(self.machine.group_items.min(256));
        let items =
            map.fields.last().map_or(1, |last| last.stride.saturating_mul(size(&last.size)));
        let subgroups = (items as f64 / width as f64).ceil();
        for field in &map.fields {
            // Rounds take the slowest digit further.
            let rounds = self.levels.iter().find(|level| field.offset.mentions(level.var));
            let points = match rounds.map(|level| &self.steps[level.id]) {
                Some(Step::Loop { end, .. }) => end.map(&|end| end.clone() * size(&field.size)),
                _ => field.size.clone(),
            };
            let (loops, mut faster) = (self.loops_of(&field.offset), 1i64);
            for (at, (var, radix)) in field.digits.iter().enumerate().rev() {
                let end =
                    if at > 0 { (*radix).into() } else { points.map(&|n| n.div_ceil(faster)) };
                let lanes = (width / faster.saturating_mul(field.stride)).max(1);
                let lanes = lanes.min(end.as_constant().unwrap_or(width)).max(1);
                self.push(*var, [0.into(), end], Kind::Item { lanes, subgroups }, loops);
                faster = faster.saturating_mul(*radix);
            }
        }
    }

    fn loops_of_read(&self, var: Var) -> Loops {
        self.reads.iter().rev().find(|read| read.0 == var).map_or(0, |read| read.1)
    }

    pub fn level_of(&self, var: Var) -> Option<&Level> {
        self.levels.iter().rev().find(|level| level.var.0 == var.0)
    }

    pub fn loops_of_var(&self, var: Var) -> Loops {
        self.level_of(var).map_or_else(|| self.loops_of_read(var), |level| level.loops)
    }

    pub fn loops_of(&self, index: &Aff) -> Loops {
        let mut loops = 0;
        index.each_var(&mut |var| loops |= self.loops_of_var(var));
        loops
    }

    /// The set of just this loop.
    pub fn only_level(&self, level: &Level) -> Loops {
        only(self.levels.iter().position(|other| other.id == level.id).unwrap_or(0))
    }

    pub fn everything(&self) -> Loops {
        (0..self.levels.len()).fold(0, |all, depth| all | only(depth))
    }

    pub fn among(&self, loops: Loops) -> impl DoubleEndedIterator<Item = &Level> {
        let levels = self.levels.iter().enumerate();
        levels.filter(move |(depth, _)| loops & only(*depth) != 0).map(|(_, level)| level)
    }

    /// How often a group's subgroups compute what depends on these loops: a number, times the
    /// lengths of some loops. A device's compiler shares it between unrolled iterations and a
    /// vector's lanes, and takes it out of the loops that it does not depend on.
    pub fn repeats(&self, loops: Loops) -> (f64, Vec<LoopId>) {
        let is_own = |depth: usize| loops & only(depth) != 0;
        let is_rolled = |depth: &usize| is_own(*depth) && self.levels[*depth].kind == Kind::Rolled;
        let outside = (0..self.levels.len()).rfind(is_rolled).unwrap_or(0);
        let (mut count, mut subgroups, mut unknown) = (1.0, 1.0, Vec::new());
        for (depth, level) in self.levels.iter().enumerate() {
            match (level.kind, level.length) {
                (Kind::Item { subgroups: own, .. }, _) => subgroups = own,
                (Kind::Host | Kind::Group, _) => {}
                _ if !is_own(depth) && (depth >= outside || level.kind == Kind::Vector) => {}
                (_, Some(length)) => count *= length as f64,
                (_, None) => unknown.push(level.id),
            }
        }
        (count * subgroups / self.sharers as f64, unknown)
    }

    /// Has `add` pay for something that depends on these loops, given how often it is done.
    pub fn charge(&mut self, loops: Loops, add: impl FnOnce(&mut Charge, f64)) {
        let (count, loops) = self.repeats(loops);
        let at =
            self.charges.iter().rposition(|charge| charge.loops == loops).unwrap_or_else(|| {
                self.charges.push(Charge { loops, ..Charge::default() });
                self.charges.len() - 1
            });
        add(&mut self.charges[at], count);
    }

    pub fn subgroups(&self) -> f64 {
        self.repeats(0).0
    }

    /// Has a work item wait this long in each iteration of the rolled loops.
    pub fn wait(&mut self, cycles: f64) {
        let levels = self.levels.iter().enumerate();
        let rolled = levels.filter(|(_, level)| level.kind == Kind::Rolled);
        let (loops, subgroups) =
            (rolled.fold(0, |all, (depth, _)| all | only(depth)), self.subgroups());
        self.charge(loops, |charge, count| charge.waits += count / subgroups * cycles);
    }

    /// Ends a stretch of straight code, whose loads were all under way together.
    pub fn finish_waiting(&mut self) {
        let (loads, cycles) = std::mem::take(&mut self.waiting);
        if loads > 0.0 {
            self.wait(cycles * (loads / self.machine.loads_at_once as f64).max(1.0));
        }
    }
}

//! Which stages share which loops, and in what order they run.

use super::grid::{Grids, serving_order};
use super::items::Placed;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Sharing, Stage, StatementAccess, may_meet, plainly_miss, primed};
use crate::tree::{Barrier, Role, Storage};
use kernel_ir::{Aff, ArrayId, Cond, Loop, Var};
use std::cell::OnceCell;
use std::collections::BTreeMap;

/// The loop tree without its limits, as a list of its leaves.
pub struct Nest {
    pub entries: Vec<Entry>,
    pub loops: Vec<Loop>,
    /// By stage.
    pub placed: Vec<Placed>,
    pub grids: Grids,
    /// For each loop, whether the host runs it because a launch boundary is inside.
    pub on_host: Vec<bool>,
}

#[derive(Clone)]
pub struct Entry {
    /// The loops round it, outermost first.
    pub path: Vec<usize>,
    pub what: What,
}

#[derive(Clone)]
pub enum What {
    Stage(usize),
    Boundary,
    Barrier(Barrier),
    /// Ends the work items' own code, and hands round these buffers.
    Exchange(Vec<ArrayId>),
}

impl Entry {
    pub fn stage(&self) -> Option<usize> {
        match self.what {
            What::Stage(stage) => Some(stage),
            _ => None,
        }
    }
}

pub fn shared_depth(a: &[usize], b: &[usize]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl Nest {
    pub fn new(plan: &Plan, placed: Vec<Placed>, grids: Grids) -> Result<Nest> {
        let mut nest =
            Nest { entries: Vec::new(), loops: Vec::new(), placed, grids, on_host: Vec::new() };
        nest.fuse_statements(plan);
        for at in serving_order(plan) {
            nest.insert_serving(plan, at)?;
        }
        Ok(nest)
    }

    /// Completes a path with new loops for the stage.
    fn extend(&mut self, mut path: Vec<usize>, loops: &[Loop]) -> Vec<usize> {
        for each in loops {
            path.push(self.loops.len());
            self.loops.push(each.clone());
            self.on_host.push(false);
        }
        path
    }

    fn fuse_statements(&mut self, plan: &Plan) {
        let fusion = Fusion::new(plan);
        let mut members: Vec<Vec<usize>> = Vec::new();
        let mut previous: Option<usize> = None;
        for (at, stage) in plan.stages.iter().enumerate().filter(|(_, stage)| stage.scope.is_none())
        {
            let own = self.placed[at].clone();
            let mut path = Vec::new();
            if let (Some(previous), Some(entry)) = (previous, self.entries.last()) {
                let limit = own.shareable.min(self.placed[previous].shareable);
                for (depth, &id) in entry.path.iter().enumerate().take(limit) {
                    let (open, var) = (&self.loops[id], own.loops[depth].var);
                    let joins = open.var == var
                        && open.descending == own.loops[depth].descending
                        && match (plan.stages[previous].sharing(var), stage.sharing(var)) {
                            (Some(a), Some(b)) if a == b => true,
                            (Some(Sharing::Apart(_)), _) | (_, Some(Sharing::Apart(_))) => false,
                            _ => {
                                open.tag == own.loops[depth].tag
                                    && fusion.pays(&members[id], at, &own.loops[..=depth])
                            }
                        };
                    if !joins {
                        break;
                    }
                    path.push(id);
                }
            }
            let depth = path.len();
            let path = self.extend(path, &own.loops[depth..]);
            members.resize(self.loops.len(), Vec::new());
            for id in &path {
                members[*id].push(at);
                self.on_host[*id] |= stage.is_boundary();
            }
            self.entries.push(Entry {
                path,
                what: if stage.is_boundary() { What::Boundary } else { What::Stage(at) },
            });
            previous = Some(at);
        }
    }

    fn insert_serving(&mut self, plan: &Plan, at: usize) -> Result<()> {
        let stage = &plan.stages[at];
        let is_user =
            |entry: &Entry| entry.stage().is_some_and(|user| self.grids.users[at].contains(&user));
        let users: Vec<usize> =
            (0..self.entries.len()).filter(|n| is_user(&self.entries[*n])).collect();
        let (Some(&first), Some(&last)) = (users.first(), users.last()) else { return Ok(()) };
        let own = self.placed[at].clone();
        let leader = self.grids.users[at][0];
        let lead =
            users.iter().map(|n| &self.entries[*n]).find(|entry| entry.stage() == Some(leader));
        let lead = &lead.unwrap_or(&self.entries[first]).path;
        let wanted = own.loops[..own.borrowed]
            .last()
            .and_then(|each| lead.iter().position(|id| self.loops[*id].var == each.var));
        let depth = wanted.map_or(0, |last| last + 1).max(self.host_depth(lead));
        let scope = lead[..depth].to_vec();
        if let Some(&apart) = users.iter().find(|n| !self.entries[**n].path.starts_with(&scope)) {
            let name = plan
                .vars
                .name(self.loops[scope[shared_depth(&scope, &self.entries[apart].path)]].var);
            let user =
                self.entries[apart].stage().map_or(stage.span, |user| plan.stages[user].span);
            return Err(Diagnostic::error(
                stage.span,
                format!("the uses of this buffer are not all in one `{name}` loop"),
            )
            .note(user, "this one is in another")
            .help("stage it for each statement, choosing them with `within`"));
        }

        let same_launch =
            |n: &usize| self.entries[*n].path.starts_with(&scope) && self.launch_depth(*n) <= depth;
        let position = if matches!(stage.role, Role::CopyOut) {
            self.end_of_child(last, depth)
        } else {
            // Keeps the plan's order among the stages that come before the first user.
            let early = stage.scope.as_ref().is_some_and(|scope| scope.early);
            let adds =
                |entry: &Entry| matches!(stage.role, Role::Start) && entry.stage() == Some(at + 1);
            let first = self.entries[..first].iter().position(adds).unwrap_or(first);
            let before = (0..first).rev().take_while(same_launch);
            let passed = before.take_while(|n| match self.entries[*n].stage() {
                Some(other) => {
                    other > at
                        || early
                            && !plan.stages[other].targets().any(|id| stage.loads().contains(&id))
                }
                None => false,
            });
            self.start_of_child(passed.last().unwrap_or(first), depth)
        };
        let outer: Vec<Loop> = scope.iter().map(|id| self.loops[*id].clone()).collect();
        let mut inner = own.loops[own.borrowed..].to_vec();
        inner.retain(|each| !outer.iter().any(|other| other.var == each.var));
        let path = self.extend(scope, &inner);
        let placed = &mut self.placed[at];
        (placed.borrowed, placed.loops) = (depth, [outer, inner].concat());
        self.entries.insert(position, Entry { path, what: What::Stage(at) });
        Ok(())
    }

    /// Gives each stage that fills buffers in subgroups an `Items` of its own, and their exchanges.
    pub fn add_exchanges(&mut self, plan: &Plan, storage: &BTreeMap<ArrayId, Storage>) {
        for entry in (0..self.entries.len()).rev() {
            let Some(at) = self.entries[entry].stage() else { continue };
            let is_exchanged = |id: &ArrayId| storage.get(id).is_some_and(|s| s.exchange.is_some());
            let filled = Vec::from_iter(plan.stages[at].targets().filter(is_exchanged));
            let Some(first) = filled.first().map(|id| &storage[id]) else { continue };
            let path = self.entries[entry].path[..first.depth].to_vec();
            let (start, end) =
                (self.start_of_child(entry, first.depth), self.end_of_child(entry, first.depth));
            self.entries.insert(end, Entry { path: path.clone(), what: What::Exchange(filled) });
            if first.exchange.is_some_and(|exchange| exchange.shares_after.is_some())
                && start == entry
            {
                self.entries.insert(start, Entry { path, what: What::Exchange(Vec::new()) });
            }
        }
    }

    pub fn host_depth(&self, path: &[usize]) -> usize {
        path.iter().take_while(|id| self.on_host[**id]).count()
    }

    fn launch_depth(&self, entry: usize) -> usize {
        self.host_depth(&self.entries[entry].path)
    }

    /// Where the node that holds an entry starts, in the body at `depth`.
    pub fn start_of_child(&self, entry: usize, depth: usize) -> usize {
        let inside =
            |n: &usize| shared_depth(&self.entries[*n].path, &self.entries[entry].path) > depth;
        (0..entry).rev().take_while(inside).last().unwrap_or(entry)
    }

    pub fn end_of_child(&self, entry: usize, depth: usize) -> usize {
        let inside =
            |n: &usize| shared_depth(&self.entries[*n].path, &self.entries[entry].path) > depth;
        (entry + 1..self.entries.len()).take_while(inside).last().unwrap_or(entry) + 1
    }

    /// A number for each entry that is equal within one launch.
    pub fn launches(&self) -> Vec<usize> {
        let mut launch = 0;
        let mut host: &[usize] = &[];
        let mut numbers = Vec::new();
        for entry in &self.entries {
            let loops = &entry.path[..self.host_depth(&entry.path)];
            launch += usize::from(loops != host || matches!(entry.what, What::Boundary));
            host = loops;
            numbers.push(launch);
        }
        numbers
    }

    /// The points at which a stage runs, as far as its own loops decide.
    pub fn instances(&self, stage: &Stage, at: usize) -> Cond {
        stage.domain.cond.clone() & self.placed[at].items.set()
    }
}

/// Decides whether neighbours should share a loop where nothing says.
struct Fusion<'p> {
    plan: &'p Plan<'p>,
    arrays: Vec<Vec<ArrayId>>,
    accesses: Vec<OnceCell<Vec<StatementAccess>>>,
}

impl<'p> Fusion<'p> {
    fn new(plan: &'p Plan<'p>) -> Fusion<'p> {
        let arrays = plan.stages.iter().map(Stage::arrays).collect();
        Fusion { plan, arrays, accesses: plan.stages.iter().map(|_| OnceCell::new()).collect() }
    }

    fn accesses(&self, at: usize) -> &[StatementAccess] {
        self.accesses[at].get_or_init(|| self.plan.accesses(at))
    }

    /// Fusing pays when it keeps every dependence and the stages have an array in common.
    fn pays(&self, members: &[usize], at: usize, loops: &[Loop]) -> bool {
        let plan = self.plan;
        let Some((fused, outer)) = loops.split_last() else { return false };
        let is_statement = |at: &usize| {
            matches!(plan.stages[*at].role, Role::Statement { .. })
                && !plan.stages[*at].is_boundary()
        };
        if !is_statement(&at) || !members.last().is_some_and(is_statement) {
            return false;
        }
        if [members[members.len() - 1], at]
            .iter()
            .any(|at| plan.exited_loops(*at).contains(&fused.var))
        {
            return false;
        }
        let changing =
            |id: &ArrayId| !plan.arrays[id.0].is_read_only() && !plan.buffers.contains_key(id);
        let between = members[members.len() - 1] + 1..at;
        // A buffer that stands outside the loop would be filled before the earlier statements ran.
        if between.clone().any(|other| {
            !plan.stages[other].borrows(fused.var) && self.arrays[other].iter().any(changing)
        }) {
            return false;
        }
        let uses = |id: &ArrayId| (between.start..=at).any(|other| self.arrays[other].contains(id));
        if !(members[0]..between.start).rev().any(|other| self.arrays[other].iter().any(uses)) {
            return false;
        }
        let outer: Vec<Var> = outer.iter().map(|each| each.var).collect();
        let prime = primed(plan, &outer);
        let (first, second) = (Aff::from(fused.var), Aff::from(fused.var).substitute(&prime));
        let reversed =
            if fused.descending { Cond::less(first, second) } else { Cond::less(second, first) };
        // The rest of a block comes into the loop with its first statement.
        let sharing = plan.stages[at].sharing(fused.var);
        let statements = (at + 1..plan.stages.len()).filter(|n| plan.stages[*n].scope.is_none());
        let shared = statements
            .take_while(|n| sharing.is_some() && plan.stages[*n].sharing(fused.var) == sharing);
        let block: Vec<usize> = [at].into_iter().chain(shared).collect();
        let mut earlier: Vec<&StatementAccess> = Vec::new();
        for access in members.iter().flat_map(|member| self.accesses(*member)) {
            let meets = |later: &StatementAccess| {
                later.array == access.array && !plainly_miss(&later.element, &access.element)
            };
            let matters = block.iter().any(|n| self.accesses(*n).iter().any(meets));
            if matters && !earlier.contains(&access) {
                earlier.push(access);
            }
        }
        block.iter().all(is_statement)
            && block.iter().flat_map(|n| self.accesses(*n)).all(|later| {
                earlier
                    .iter()
                    .filter(|earlier| {
                        earlier.array == later.array && (earlier.writes || later.writes)
                    })
                    .all(|earlier| {
                        let meet = may_meet(&earlier.element, &later.element, &prime);
                        plan.solver.is_empty(&Cond::all([
                            earlier.cond.clone(),
                            later.cond.substitute(&prime),
                            meet,
                            reversed.clone(),
                        ]))
                    })
            })
    }
}

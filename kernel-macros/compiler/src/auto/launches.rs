//! Divides a kernel into launches, and finds the loops that each can run in parallel.

use super::axes::{extent, is_long, outermost};
use super::draft::{Draft, Statement};
use crate::analysis::free_vars;
use crate::diagnostics::Result;
use crate::plan::{Plan, Sharing, StatementAccess};
use kernel_ir::{ArrayId, DataRead, Manner, Reduction, Var};
use std::collections::BTreeMap;

/// A reduction with more terms than this is worth many groups, and so a launch of its own.
const TERMS_FOR_ONE_GROUP: i64 = 16 * 1024;

#[derive(Clone)]
pub struct Launch {
    pub statements: Vec<Statement>,
    /// The loops of all the statements that carry no dependence within the launch.
    pub parallel: Vec<Var>,
    /// For each statement, the further loops that carry none within that statement.
    pub own: Vec<Vec<Var>>,
    /// The loops round it that the host runs.
    pub host: Vec<Var>,
}

impl Launch {
    /// For a stage that fills a global buffer, all of whose own loops are parallel.
    pub fn filling(plan: &Plan, stage: Statement, host: &[Var]) -> Launch {
        let mut parallel = plan.stages[stage.stage(plan)].domain.vars();
        parallel.retain(|var| !host.contains(var));
        Launch { statements: vec![stage], parallel, own: vec![Vec::new()], host: host.to_vec() }
    }

    /// Gives each statement a launch, unless a block holds them together.
    pub fn take_apart(&self, draft: &mut Draft) -> Result<Option<Vec<Launch>>> {
        let stages = draft.stages(&self.statements);
        if stages.len() == 1
            || stages.iter().any(|at| draft.plan.stages[*at].shared_loops.len() > self.host.len())
        {
            return Ok(None);
        }
        draft.emit(
            "add_gbarrier",
            Vec::new(),
            vec![("before", draft.names(&self.statements[1..]))],
        )?;
        let alone = |(statement, own): (&Statement, &Vec<Var>)| Launch {
            statements: vec![*statement],
            parallel: [&self.parallel[..], own].concat(),
            own: vec![Vec::new()],
            host: self.host.clone(),
        };
        Ok(Some(self.statements.iter().zip(&self.own).map(alone).collect()))
    }
}

/// Unless it `prefers_host`, a loop in order stays in its launch if a long parallel loop can go round it.
pub fn divide(draft: &mut Draft, prefers_host: bool) -> Result<Vec<Launch>> {
    let plan = &draft.plan;
    let stages: Vec<usize> =
        (0..plan.stages.len()).filter(|at| plan.stages[*at].scope.is_none()).collect();
    let dependences = Dependences {
        plan,
        prefers_host,
        accesses: (0..plan.stages.len()).map(|at| plan.accesses(at)).collect(),
    };
    let runs = dependences.runs(&stages, &[]);
    // A boundary inside a block that has to run in order would give that loop to the host.
    let (mut starts, mut outer_starts) = (Vec::new(), Vec::new());
    for run in runs.iter().filter(|run| run.needs_boundary) {
        let (first, start) = (&plan.stages[run.stages[0]], Statement::at(plan, run.stages[0]));
        let mut blocks = first.boundary().domain.vars();
        blocks.retain(|var| !run.host.contains(var));
        match blocks.iter().all(|var| run.parallel.contains(var)) {
            true => starts.push(start),
            false => outer_starts.push((start, plan.vars.name(blocks[0]).to_owned())),
        }
    }
    let launch = |run: &Run| Launch {
        statements: Statement::each(plan, &run.stages),
        parallel: run.parallel.clone(),
        host: run.host.clone(),
        own: run.stages.iter().map(|at| dependences.own(*at, run)).collect(),
    };
    let launches = runs.iter().map(launch).collect();
    if !starts.is_empty() {
        draft.emit("add_gbarrier", Vec::new(), vec![("before", draft.names(&starts))])?;
    }
    for (start, block) in outer_starts {
        let options = vec![("before", draft.names(&[start])), ("outside", block.into())];
        draft.emit("add_gbarrier", Vec::new(), options)?;
    }
    Ok(launches)
}

struct Dependences<'a> {
    plan: &'a Plan<'a>,
    prefers_host: bool,
    accesses: Vec<Vec<StatementAccess>>,
}

/// Neighbouring statements that go into one launch.
struct Run {
    stages: Vec<usize>,
    parallel: Vec<Var>,
    /// The loops that are fixed round it, and those of them that the host runs.
    host: Vec<Var>,
    on_host: Vec<Var>,
    /// Which stages access each array, less those that only repeat the one before.
    users: BTreeMap<ArrayId, Vec<usize>>,
    needs_boundary: bool,
}

impl Dependences<'_> {
    /// Which of the run's parallel loops stay so if it takes in a stage.
    fn survivors(&self, run: &Run, parallel: &[Var], at: usize) -> Vec<Var> {
        let earlier =
            self.accesses[at].iter().filter_map(|access| run.users.get(&access.array)).flatten();
        let mut others: Vec<usize> = earlier.copied().chain([at]).collect();
        others.sort_unstable();
        others.dedup();
        let domain = &self.plan.stages[at].domain;
        let by_data = |var: Var| {
            // One count for the whole launch only filters a loop that the sizes also limit.
            let is_count = |read: &DataRead| {
                free_vars(&read.value, &self.plan.program.sizes)
                    .iter()
                    .all(|var| run.host.contains(var))
                    && self.plan.size_limits(&[&domain.cond], var).is_some()
            };
            let reads =
                |other| domain.reads.iter().any(|read| read.var == other && !is_count(read));
            domain
                .cond
                .conjuncts()
                .iter()
                .any(|part| part.any_var(reads) && part.any_var(|other| other == var))
        };
        // A loop that can end early runs whole in one work item, unless the host runs it.
        let exited = self.plan.exited_loops(at);
        let is_exited = |var: &Var| exited.contains(var) && !run.on_host.contains(var);
        let outside = Vec::from_iter(domain.vars().into_iter().take_while(|var| !is_exited(var)));
        let stays = |var: &Var| {
            outside.contains(var)
                && !by_data(*var)
                && !others.iter().any(|other| {
                    self.plan.carries([&self.accesses[*other], &self.accesses[at]], *var, &run.host)
                })
        };
        parallel.iter().copied().filter(stays).collect()
    }

    fn take_in(&self, run: &mut Run, at: usize) {
        run.stages.push(at);
        for access in &self.accesses[at] {
            let users = run.users.entry(access.array).or_default();
            if users.last().is_none_or(|last| self.accesses[*last] != self.accesses[at]) {
                users.push(at);
            }
        }
    }

    fn run_of(&self, stages: &[usize], host: &[Var], on_host: &[Var]) -> Run {
        let mut parallel = self.plan.stages[stages[0]].domain.vars();
        parallel.retain(|var| !host.contains(var));
        let mut run = Run {
            stages: Vec::new(),
            parallel,
            host: host.to_vec(),
            on_host: on_host.to_vec(),
            users: BTreeMap::new(),
            needs_boundary: true,
        };
        for &at in stages {
            run.parallel = self.survivors(&run, &run.parallel, at);
            self.take_in(&mut run, at);
        }
        run
    }

    fn long(&self, run: &Run) -> Vec<Var> {
        let cond = &self.plan.stages[run.stages[0]].domain.cond;
        let mut long: Vec<Var> = run
            .parallel
            .iter()
            .copied()
            .filter(|var| is_long(extent(self.plan, cond, *var)))
            .collect();
        long.sort();
        long
    }

    /// The block that a stage is in, just inside the host's loops.
    fn block(&self, at: usize, host: &[Var]) -> Option<(Var, Sharing)> {
        let stage = &self.plan.stages[at];
        let var = stage.domain.vars().into_iter().find(|var| !host.contains(var))?;
        Some((var, stage.sharing(var)?))
    }

    fn runs(&self, stages: &[usize], host: &[Var]) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        // Whether a launch ends here already, and whether the last run may grow.
        let (mut ended, mut open) = (true, false);
        for unit in stages.chunk_by(|a, b| {
            self.block(*a, host).is_some() && self.block(*a, host) == self.block(*b, host)
        }) {
            let work: Vec<usize> =
                unit.iter().copied().filter(|at| !self.plan.stages[*at].is_boundary()).collect();
            if work.is_empty() {
                (ended, open) = (true, false);
                continue;
            }
            let mut run = self.run_of(&work, host, host);
            let outside = self.long(&run).len();
            let may_host = |(var, _): &(Var, Sharing)| {
                outside == 0 || self.prefers_host && !run.parallel.contains(var)
            };
            if let Some((var, _)) = self.block(unit[0], host).filter(may_host) {
                let mut inner = self.runs(unit, &[host, &[var]].concat());
                let has_boundary = work.len() < unit.len();
                let can_end = self.plan.exited_loops(unit[0]).contains(&var);
                let is_large =
                    |run: &Run| self.long(run).len() > outside || can_end && self.is_total(run);
                if has_boundary || inner.iter().any(is_large) {
                    // The host runs a loop only if a launch boundary is inside it.
                    let is_boundary = has_boundary || inner.iter().any(|run| run.needs_boundary);
                    inner[0].needs_boundary |= !is_boundary;
                    runs.extend(inner);
                    (ended, open) = (true, false);
                    continue;
                }
            }
            match runs
                .last_mut()
                .filter(|_| open)
                .and_then(|last| Some((self.merged(last, &run)?, last)))
            {
                Some((parallel, last)) => {
                    last.parallel = parallel;
                    work.iter().for_each(|at| self.take_in(last, *at));
                }
                None => {
                    run.needs_boundary = !ended;
                    runs.push(run);
                }
            }
            let is_exit = |at: usize| self.plan.stages[at].work.manner == Manner::Exit;
            (ended, open) = (false, !(is_exit(work[0]) && self.block(work[0], host).is_none()));
        }
        runs
    }

    /// Whether it has a reduction that is worth many groups.
    fn is_total(&self, run: &Run) -> bool {
        let exprs = run.stages.iter().flat_map(|at| self.plan.stages[*at].work.exprs());
        exprs.flat_map(outermost).any(|(Reduction { domain, .. }, _)| {
            let mut lengths =
                domain.vars().into_iter().map(|var| extent(self.plan, &domain.cond, var));
            domain.reads.is_empty() && lengths.any(|n| n.is_none_or(|n| n > TERMS_FOR_ONE_GROUP))
        })
    }

    /// The parallel loops of the two together, if they keep their long ones.
    fn merged(&self, first: &Run, second: &Run) -> Option<Vec<Var>> {
        let long = self.long(first);
        // One may have a loop more, if it only goes over the rows that the other reduces.
        let reduced = |run: &Run| {
            let domains =
                run.stages.iter().flat_map(|at| self.plan.stages[*at].domains().split_off(1));
            let vars =
                domains.flat_map(|domain| domain.vars().into_iter().map(move |var| (domain, var)));
            let long = vars.filter(|(domain, var)| is_long(extent(self.plan, &domain.cond, *var)));
            Vec::from_iter(long.map(|(_, var)| self.plan.vars.name(var)))
        };
        let takes_in = |rows: &Run, whole: &Run| {
            let (own, mut more) = (self.long(rows), self.long(whole));
            let count = more.len();
            more.retain(|var| !own.contains(var));
            matches!(more[..], [var] if count > 1 && count == own.len() + 1 && reduced(whole).is_empty() && reduced(rows).contains(&self.plan.vars.name(var)))
        };
        let long = match long == self.long(second) {
            true if long.is_empty() && (self.is_total(first) || self.is_total(second)) => {
                return None;
            }
            true => long,
            false if takes_in(first, second) => long,
            false if takes_in(second, first) => self.long(second),
            false => return None,
        };
        let mut parallel = first.parallel.clone();
        parallel.retain(|var| second.parallel.contains(var));
        for at in &second.stages {
            parallel = self.survivors(first, &parallel, *at);
        }
        long.iter().all(|var| parallel.contains(var)).then_some(parallel)
    }

    /// Barriers order a statement's other loops against its neighbours, unless a block shares them.
    fn own(&self, at: usize, run: &Run) -> Vec<Var> {
        let stage = &self.plan.stages[at];
        let blocks = stage.shared_loops.iter().map(|sharing| sharing.0);
        let fixed: Vec<Var> = blocks.chain(run.parallel.iter().copied()).collect();
        self.run_of(&[at], &fixed, &run.host).parallel
    }
}

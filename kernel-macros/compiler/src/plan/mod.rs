//! The plan: a kernel's statements as the directives have left them so far.
//!
//! It records wishes. Placement, address spaces and `l.auto` are settled by the scheduler after
//! the last directive, and nothing here is trusted.

mod conflicts;
mod ranges;
mod stage;
mod uses;

pub use crate::analysis::may_meet;
pub use conflicts::{StatementAccess, plainly_miss, primed};
pub use ranges::{Digits, box_of, implied_by_box, interval, tidy};
pub use stage::{
    LoopChange, Scope, Sharing, Stage, copied, indices_of, is_sequential, reorder, tagged,
};
pub use uses::{Source, Use, point_of};

use crate::diagnostics::Diagnostic;
use crate::solver::Solver;
use crate::tree::{Buffer, Holds, Role, Space};
use kernel_ir::{
    Aff, Array, ArrayId, ArrayKind, Expr, ExprKind, Loop, Program, ReduceOp, RuleEdits, Span, Type,
    Var, Vars,
};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone)]
pub struct Plan<'a> {
    pub program: &'a Program,
    pub solver: &'a Solver,
    pub vars: Vars,
    pub arrays: Vec<Array>,
    pub buffers: BTreeMap<ArrayId, Buffer>,
    /// In text order, each producer before its first consumer.
    pub stages: Vec<Stage>,
    pub constants: Vec<(String, i64)>,
    /// What loops that were split or joined have become, so that their names stay usable.
    pub retired: Vec<(Var, Aff)>,
    /// How many first and last iterations of a loop keep their guards.
    pub slabs: Vec<(Var, [i64; 2])>,
    pub spaces: BTreeMap<ArrayId, (Space, Span)>,
    pub group_size: Option<(i64, Span)>,
    pub by_value: Vec<ArrayId>,
    pub streamed: Vec<ArrayId>,
    pub warmed: Vec<(ArrayId, Span)>,
    /// The buffers that hold zero wherever their footprint leaves the array.
    pub padded: Vec<ArrayId>,
    /// The loops of reductions whose work items combine their results in subgroups.
    pub subgroup_loops: Vec<SubgroupLoop>,
    /// The buffers that lie in subgroups, with the loop and the reduction that combine each, if any do.
    pub exchanged: BTreeMap<ArrayId, Option<(SubgroupLoop, ReduceOp)>>,
    pub matrices: Vec<MatrixLoops>,
    pub swizzled: Vec<(ArrayId, Span)>,
    /// The loops that keep several iterations' tiles at once, and how many.
    pub pipelines: Vec<(Var, i64, Span)>,
    /// The rules that `extract_subst` made, and that nothing has precomputed yet.
    pub unstaged: Vec<(String, Span)>,
    pub warnings: Vec<Diagnostic>,
    sharing_keys: u32,
    exited_blocks: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct SubgroupLoop {
    pub var: Var,
    pub shares_after: Option<i64>,
    pub blame: Span,
}

impl SubgroupLoop {
    pub fn untagged(&self, plan: &Plan) -> Diagnostic {
        let message = format!("`{}` does not run over work items", plan.vars.name(self.var));
        Diagnostic::error(self.blame, message).help("tag it `l.0`, and split it no further")
    }
}

/// What `use_matrix_instructions` made.
#[derive(Clone)]
pub struct MatrixLoops {
    pub terms: Var,
    /// The loops over a work item's two neighbouring columns.
    pub pairs: Vec<Var>,
    pub in_teams: bool,
    pub blame: Span,
}

impl<'a> Plan<'a> {
    pub fn new(program: &'a Program, solver: &'a Solver) -> Plan<'a> {
        let mut binders = Binders { vars: program.vars.clone(), shared: BTreeMap::new() };
        let (mut stages, mut edits) = (Vec::new(), RuleEdits::default());
        for (id, statement) in program.statements.iter().enumerate() {
            let mut domain = statement.domain.clone();
            domain.loops.iter_mut().for_each(forget_limits);
            let indices = domain.loops.iter().map(|each| each.var.into()).collect();
            let mut work = statement.work.clone();
            work.exprs_mut()
                .into_iter()
                .for_each(|expr| binders.share(expr, &mut Vec::new(), &mut edits));
            let shared_loops = domain.vars().into_iter().zip(&statement.blocks);
            let shared_loops =
                shared_loops.map(|(var, block)| (var, Sharing::Together(*block))).collect();
            let role = Role::Statement { id, indices };
            stages.push(Stage { shared_loops, ..Stage::new(role, domain, work, statement.span) });
        }
        let blocks = program.statements.iter().flat_map(|statement| &statement.blocks);
        Plan {
            program,
            solver,
            vars: binders.vars,
            arrays: program.arrays.clone(),
            buffers: BTreeMap::new(),
            stages,
            constants: program.constants.clone(),
            retired: Vec::new(),
            slabs: Vec::new(),
            spaces: BTreeMap::new(),
            group_size: None,
            by_value: Vec::new(),
            streamed: Vec::new(),
            warmed: Vec::new(),
            padded: Vec::new(),
            subgroup_loops: Vec::new(),
            exchanged: BTreeMap::new(),
            matrices: Vec::new(),
            swizzled: Vec::new(),
            pipelines: Vec::new(),
            unstaged: Vec::new(),
            warnings: Vec::new(),
            sharing_keys: blocks.max().map_or(0, |last| last + 1),
            exited_blocks: program.exited_blocks(),
        }
    }

    pub fn is_size(&self, var: Var) -> bool {
        self.program.sizes.contains(&var)
    }

    pub fn name(&self, array: ArrayId) -> &str {
        &self.arrays[array.0].name
    }

    /// The stages that write each name, in order. Temporaries of different blocks may share one.
    pub fn writers(&self) -> BTreeMap<&str, Vec<usize>> {
        let mut writers: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (at, stage) in self.stages.iter().enumerate() {
            for id in stage.targets() {
                let stages = writers.entry(self.name(id)).or_default();
                if stages.last() != Some(&at) {
                    stages.push(at);
                }
            }
        }
        writers
    }

    /// The names of a stage's loops, with those of its reductions.
    pub fn loop_names(&self, stage: usize) -> BTreeSet<&str> {
        let loops = self.stages[stage].domains().into_iter().flat_map(|domain| &domain.loops);
        loops.map(|each| self.vars.name(each.var)).collect()
    }

    pub fn fresh_sharing_key(&mut self) -> u32 {
        self.sharing_keys += 1;
        self.sharing_keys
    }

    /// Adds a buffer called `name`, or `name_2` and so on if that is taken.
    pub fn add_buffer(&mut self, name: &str, ty: Type, holds: Holds, blame: Span) -> ArrayId {
        let mut unique = name.to_owned();
        let mut count = 1;
        while self.arrays.iter().any(|array| array.name == unique) {
            count += 1;
            unique = format!("{name}_{count}");
        }
        let id = ArrayId(self.arrays.len());
        let kind = ArrayKind::Temporary { implicit: 0 };
        self.arrays.push(Array::new(unique, blame, ty, kind, Vec::new()));
        self.buffers.insert(id, Buffer { holds, blame });
        id
    }

    /// The arrays behind an expression that some statement could write.
    pub fn mutable_sources(&self, expr: &Expr) -> Vec<ArrayId> {
        let mut found = Vec::new();
        expr.walk(&mut |expr| {
            let ExprKind::Load(access) = &expr.kind else { return };
            match self.buffers.get(&access.array).map(|buffer| &buffer.holds) {
                Some(Holds::Value { value, .. }) => found.extend(self.mutable_sources(value)),
                _ if self.arrays[access.array.0].is_read_only() => {}
                _ => found.push(access.array),
            }
        });
        found.sort();
        found.dedup();
        found
    }

    /// The buffers that a scoped stage fills or drains.
    pub fn served_by(&self, stage: &Stage) -> Vec<ArrayId> {
        match stage.role {
            Role::CopyOut => stage.loads(),
            _ => stage.targets().collect(),
        }
    }
}

fn forget_limits(each: &mut Loop) {
    *each = Loop { descending: each.descending, ..Loop::unbounded(each.var) };
}

/// Gives reductions over one name one variable, so that side by side they can share a loop.
struct Binders {
    vars: Vars,
    /// By name and by how many reductions over that name are further out.
    shared: BTreeMap<(String, usize), Var>,
}

impl Binders {
    fn share(
        &mut self,
        expr: &mut Expr,
        outer: &mut Vec<String>,
        edits: &mut RuleEdits<Vec<String>>,
    ) {
        if let ExprKind::Rule(used) = &mut expr.kind {
            let context = outer.clone();
            return edits
                .apply(used, context, |edits, rule| self.share(&mut rule.body, outer, edits));
        }
        let depth = outer.len();
        if let ExprKind::Reduce(reduction) = &mut expr.kind {
            let old = reduction.domain.vars();
            let mut new = Vec::new();
            for each in &mut reduction.domain.loops {
                let name = self.vars.name(each.var).to_owned();
                let key = (name.clone(), outer.iter().filter(|other| **other == name).count());
                each.var = *self.shared.entry(key).or_insert_with(|| self.vars.fresh(&name));
                forget_limits(each);
                new.push(each.var.into());
                outer.push(name);
            }
            expr.bind(&old, &new);
        }
        expr.children_mut().into_iter().for_each(|child| self.share(child, outer, edits));
        outer.truncate(depth);
    }
}

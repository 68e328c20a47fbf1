//! The blocks round statements, and doing away with those that fix no order.

use super::editor::Editor;
use kernel_ir::{
    Access, Assignment, Bound, Cond, Domain, Expr, Loop, Manner, Span, Statement, Var, Work,
};

/// What stands round a statement.
#[derive(Clone)]
pub struct Nest {
    pub blocks: Vec<u32>,
    pub domain: Domain,
    pub guards: Vec<Expr>,
}

impl Nest {
    pub const TOP: Nest = Nest {
        blocks: Vec::new(),
        domain: Domain { loops: Vec::new(), cond: Cond::TRUE, reads: Vec::new() },
        guards: Vec::new(),
    };

    pub fn of(statement: &Statement) -> Nest {
        let Statement { blocks, domain, work, .. } = statement.clone();
        Nest { blocks, domain, guards: work.guards }
    }

    pub fn with(&self, loops: Vec<Loop>, cond: Cond) -> Nest {
        let mut nest = self.clone();
        nest.domain.loops.extend(loops);
        nest.domain.cond = nest.domain.cond & cond;
        nest
    }

    /// With loops from 0 to these ends.
    pub fn with_box(&self, ends: impl IntoIterator<Item = (Var, Bound)>) -> Nest {
        let each = |(var, end)| Loop { start: 0.into(), end, ..Loop::unbounded(var) };
        let loops = Vec::from_iter(ends.into_iter().map(each));
        let cond = Cond::all(loops.iter().map(Loop::set));
        self.with(loops, cond)
    }

    pub fn statement(&self, assignments: Vec<Assignment>, span: Span) -> Statement {
        let Nest { blocks, domain, guards } = self.clone();
        Statement {
            blocks,
            domain,
            work: Work { guards, assignments, manner: Manner::Plain },
            span,
        }
    }

    pub fn assign(&self, target: Access, value: Expr) -> Statement {
        let span = target.span;
        self.statement(vec![Assignment { target, value, atomic: None }], span)
    }
}

/// The runs of statements that share a block at `depth`, and each other statement alone.
pub fn units(statements: &[Statement], depth: usize) -> impl Iterator<Item = &[Statement]> {
    statements
        .chunk_by(move |a, b| a.blocks.len() > depth && a.blocks.get(depth) == b.blocks.get(depth))
}

pub fn is_exit(statement: &Statement) -> bool {
    statement.work.manner == Manner::Exit
}

impl Editor<'_> {
    /// Removes each block from `depth` inwards that has no block in it and fixes no order, so that its
    /// statements run over whole arrays.
    pub fn dissolve(&self, statements: &[Statement], depth: usize) -> Vec<Statement> {
        self.dissolve_at(statements, depth, usize::MAX)
    }

    /// The same, for the blocks before the one at `end`.
    pub fn dissolve_at(
        &self,
        statements: &[Statement],
        depth: usize,
        end: usize,
    ) -> Vec<Statement> {
        let each = |unit: &[Statement]| {
            if unit[0].blocks.len().min(end) <= depth {
                return unit.to_vec();
            }
            let mut inner = self.dissolve_at(unit, depth + 1, end);
            let is_flat = |each: &Statement| {
                each.blocks.len() == depth + 1 && !each.is_gbarrier() && !is_exit(each)
            };
            if inner.iter().all(is_flat) && (inner.len() == 1 || !self.carries(&inner, depth)) {
                inner.iter_mut().for_each(|each| each.blocks.truncate(depth));
            }
            inner
        };
        units(statements, depth).flat_map(each).collect()
    }

    /// The first `depth` loops of a statement, with what is known there. Then the other loops, and the guards.
    pub fn divide(&self, statement: &Statement, depth: usize) -> [Nest; 2] {
        let mut outer = Nest::of(statement);
        let mut inner = Nest::TOP;
        inner.domain.loops = outer.domain.loops.split_off(depth);
        outer.blocks.truncate(depth);
        let mut own = inner.domain.vars();
        for read in std::mem::take(&mut outer.domain.reads) {
            let is_own = self.free_vars(&read.value).iter().any(|var| own.contains(var));
            // A bound that none of the outer loops has belongs to the inner ones.
            let mut bounds = statement.domain.cond.conjuncts().iter();
            let is_own = is_own
                || read.value.loads()
                    && !bounds.any(|part| {
                        part.any_var(|var| var == read.var) && !part.any_var(|v| own.contains(&v))
                    });
            own.extend(is_own.then_some(read.var));
            if is_own { &mut inner } else { &mut outer }.domain.reads.push(read);
        }
        let limits = Cond::all(outer.domain.loops.iter().map(Loop::set));
        let mut parts = statement.domain.cond.conjuncts().to_vec();
        parts.extend(Vec::from_iter(
            limits.conjuncts().iter().filter(|c| !parts.contains(c)).cloned(),
        ));
        let (inside, outside): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|part| part.any_var(|var| own.contains(&var)));
        (outer.domain.cond, inner.domain.cond) = (Cond::all(outside), Cond::all(inside));
        inner.guards = std::mem::take(&mut outer.guards);
        [outer, inner]
    }
}

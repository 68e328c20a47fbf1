//! Rewrites prefix and suffix reductions so that they take linear work, and writes out `reduce`.
//!
//! It maps a [`Program`] to another with the same arguments, before any scheduling, so the verifier
//! cannot see a mistake made here. It relies on associativity alone.

mod find;
mod folds;
mod operator;
mod scans;
mod tiles;

use crate::solver::Solver;
use kernel_ir::{
    Access, Aff, Array, ArrayId, ArrayKind, Assignment, Bound, Cond, Domain, Expr, Loop, Program,
    Span, Statement, Type, Var, Work,
};

/// How an axis is cut up: into chunks, which run in parallel, and those into tiles, which run in turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blocking {
    /// The lengths of a tile's axes, fastest first. Each is scanned in order, for all the others at once.
    pub lines: Vec<i64>,
    /// The tiles in a chunk. With none, the whole axis is one chunk, and is read only once.
    pub tiles: Option<i64>,
    /// Whether an `f32` sum passes from tile to tile as an `f64`.
    pub is_wide: bool,
    /// Whether the fastest axis is scanned in steps of 1, 2, 4 and so on, each of which is parallel.
    pub doubles: bool,
}

/// What a blocking should suit.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// Of the values that one statement scans together, for one position.
    pub bytes: usize,
    /// Whether a prefix has other axes, along which it could run in parallel.
    pub has_batch: bool,
    pub has_floats: bool,
}

/// `None` if the program has no prefix worth rewriting.
pub fn needs(program: &Program) -> Option<Needs> {
    if !program.statements.iter().any(|each| find::may_hold_prefix(each, &program.sizes)) {
        return None;
    }
    let mut rewriter = Rewriter::new(program);
    rewriter.block(&Blocking::default());
    rewriter.needs
}

/// `None` where nothing would change. With no blocking, each `reduce` becomes a plain loop.
pub fn rewrite(program: &Program, blocking: Option<&Blocking>) -> Option<Program> {
    if blocking.is_none() && !program.statements.iter().any(folds::holds_fold) {
        return None;
    }
    let mut rewriter = Rewriter::new(program);
    blocking.into_iter().for_each(|blocking| rewriter.block(blocking));
    rewriter.write_out_folds();
    rewriter.program.tabulate_rules();
    Some(rewriter.program)
}

struct Rewriter {
    program: Program,
    solver: Solver,
    /// The loops that cut an axis up. Nothing inside one is a prefix any more.
    cuts: Vec<Var>,
    blocks: u32,
    needs: Option<Needs>,
}

/// Where new statements stand.
#[derive(Clone)]
struct Frame {
    blocks: Vec<u32>,
    domain: Domain,
    guards: Vec<Expr>,
    span: Span,
}

impl Frame {
    /// With one more loop, which is each statement's own.
    fn over(&self, each: Loop) -> Frame {
        let mut frame = self.clone();
        frame.domain.cond = frame.domain.cond & each.set();
        frame.domain.loops.push(each);
        frame
    }

    fn point(&self) -> Vec<Aff> {
        self.domain.point()
    }

    fn store(&self, arrays: &[ArrayId], point: &[Aff], values: Vec<Expr>) -> Statement {
        let assignments = arrays.iter().zip(values).map(|(array, value)| Assignment {
            target: Access::new(*array, point.to_vec(), self.span),
            value,
            atomic: None,
        });
        let work = Work {
            guards: self.guards.clone(),
            assignments: assignments.collect(),
            ..Work::default()
        };
        Statement {
            blocks: self.blocks.clone(),
            domain: self.domain.clone(),
            work,
            span: self.span,
        }
    }
}

fn counting(var: Var, start: impl Into<Bound>, end: impl Into<Bound>) -> Loop {
    Loop { start: start.into(), end: end.into(), ..Loop::unbounded(var) }
}

impl Rewriter {
    fn new(program: &Program) -> Rewriter {
        let blocks = program.statements.iter().flat_map(|statement| &statement.blocks);
        let (solver, blocks) =
            (Solver::new(program.facts()), blocks.max().map_or(0, |last| last + 1));
        Rewriter { program: program.clone(), solver, cuts: Vec::new(), blocks, needs: None }
    }

    /// The frame with each of its loops a block.
    fn shared(&mut self, mut frame: Frame) -> Frame {
        let count = (frame.domain.loops.len() - frame.blocks.len()) as u32;
        frame.blocks.extend(self.blocks..self.blocks + count);
        self.blocks += count;
        frame
    }

    /// A temporary for each type, with an axis for each of the loops.
    fn temporaries(
        &mut self,
        name: &str,
        types: &[Type],
        loops: &[Loop],
        span: Span,
    ) -> Vec<ArrayId> {
        let extent = |each: &Loop| {
            let mut in_sizes = true;
            each.end.each_var(&mut |var| in_sizes &= self.program.sizes.contains(&var));
            if in_sizes { each.end.clone() } else { Bound::Min(Vec::new()) }
        };
        let (shape, first) = (Vec::from_iter(loops.iter().map(extent)), self.program.arrays.len());
        for ty in types {
            let taken = |name: &String| self.program.arrays.iter().any(|array| array.name == *name);
            let mut names = std::iter::once(name.to_owned())
                .chain((2..).map(|count| format!("{name}_{count}")));
            let name = names.find(|name| !taken(name)).expect("the names never run out");
            let (kind, shape) = (ArrayKind::Temporary { implicit: 0 }, shape.clone());
            self.program.arrays.push(Array::new(name, span, *ty, kind, shape));
        }
        (first..self.program.arrays.len()).map(ArrayId).collect()
    }

    fn loads(&self, arrays: &[ArrayId], point: &[Aff], span: Span) -> Vec<Expr> {
        let load = |id: &ArrayId| {
            Expr::load(Access::new(*id, point.to_vec(), span), self.program.array(*id).ty)
        };
        arrays.iter().map(load).collect()
    }

    /// The set, for some values of every variable but these and the sizes.
    fn shadow(&self, set: &Cond, kept: &[Var]) -> Cond {
        self.solver.project(set, &|var| !kept.contains(&var) && !self.program.sizes.contains(&var))
    }

    fn limits(&self, set: &Cond, var: Var, outer: &[Var]) -> Option<(Bound, Bound)> {
        let hidden =
            |other| other != var && !outer.contains(&other) && !self.program.sizes.contains(&other);
        self.solver.limits(set, var, &hidden, &Cond::TRUE)
    }

    /// A frame in the statement's first `depth` blocks, over the shadow of a set on those and `vars`.
    fn frame(&self, at: usize, depth: usize, vars: &[Var], set: &Cond) -> Option<Frame> {
        let Statement { blocks, domain, span, .. } = &self.program.statements[at];
        let mut loops = domain.loops[..depth].to_vec();
        for var in vars {
            let (start, end) =
                self.limits(set, *var, &Vec::from_iter(loops.iter().map(|each| each.var)))?;
            let descending = domain.loops.iter().any(|each| each.var == *var && each.descending);
            loops.push(Loop { descending, ..counting(*var, start, end) });
        }
        let cond = self.shadow(set, &Vec::from_iter(loops.iter().map(|each| each.var)));
        let (blocks, domain) =
            (blocks[..depth].to_vec(), Domain { loops, cond, reads: Vec::new() });
        Some(Frame { blocks, domain, guards: Vec::new(), span: *span })
    }

    /// The statements that share one's loop at this depth.
    fn block_round(&self, at: usize, depth: usize) -> std::ops::Range<usize> {
        let all = &self.program.statements;
        let shares = |other: &usize| all[*other].shared_depth(&all[at]) > depth;
        (0..at).rev().take_while(shares).last().unwrap_or(at)
            ..(at + 1..all.len()).take_while(shares).last().unwrap_or(at) + 1
    }
}

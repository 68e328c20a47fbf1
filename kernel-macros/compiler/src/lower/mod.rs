//! From a verified loop tree to low-level code, and the host's part in running it.
//!
//! Nothing checks this pass, so it makes no choice that could change a result.

mod address;
mod ahead;
mod entry;
mod gather;
mod indices;
mod items;
mod leaves;
mod nodes;
mod overruns;
mod privates;
mod ranges;
mod reductions;
mod terms;
mod unrolling;
mod values;
mod vectors;
mod warm;
mod zeroing;

use crate::code::{self, Id, Module, Stmt, SymbolKind, Ty};
use crate::diagnostics::{Diagnostic, Result};
use crate::solver::Solver;
use crate::tree::{Step, Tree};
use crate::verify::Verified;
use entry::Frame;
use indices::Indices;
use kernel_ir::spec::{HostStep, Launches, Serves};
use kernel_ir::{ArrayId, Cond, Loop, Program};
use terms::Mode;

pub struct Lowered {
    pub module: Module,
    pub launches: Launches,
    pub warnings: Vec<Diagnostic>,
}

/// `serves` sets the width of vectors, and whether the cache is given hints.
pub fn lower(
    program: &Program,
    verified: &Verified,
    solver: &Solver,
    serves: Serves,
) -> Result<Lowered> {
    let tree = verified.tree();
    let mut lowering = Lowering {
        program,
        tree,
        solver,
        module: Module {
            foreign: program.foreign.clone(),
            preambles: program.preambles.clone(),
            for_cpu: serves == Serves::Cpu,
            ..Module::default()
        },
        launches: Launches { vars: tree.vars.clone(), ..Launches::default() },
        scratch_slots: Vec::new(),
        warmed: Vec::new(),
        indices: Indices::new(program, tree),
        frame: Frame::default(),
        out: Vec::new(),
        context: Vec::new(),
        pruning: false,
        mode: Mode::Scalar,
        known: Vec::new(),
        error: None,
    };
    let steps = lowering.steps(&tree.steps, &mut Vec::new());
    let warnings = lowering.left_cold();
    let Lowering { mut module, mut launches, error, .. } = lowering;
    if let Some(error) = error {
        return Err(error);
    }
    name_entries(&program.name, &mut module, &mut launches);
    launches.steps = steps;
    launches.index_ranges = ranges::index_ranges(&module, &launches.entries);
    launches.zeroed = zeroing::outputs_to_zero(program, solver);
    Ok(Lowered { module, launches, warnings })
}

fn name_entries(kernel: &str, module: &mut Module, launches: &mut Launches) {
    let count = module.entries.len();
    for (number, (code, spec)) in module.entries.iter_mut().zip(&mut launches.entries).enumerate() {
        code.name = crate::target::entry_name(kernel, number, count);
        spec.name = code.name.clone();
    }
}

struct Lowering<'a> {
    program: &'a Program,
    tree: &'a Tree,
    solver: &'a Solver,
    module: Module,
    launches: Launches,
    /// The storage slot of each of `launches.scratch`.
    scratch_slots: Vec<usize>,
    /// The arrays that some launch asks the cache for.
    warmed: Vec<ArrayId>,
    indices: Indices,
    frame: Frame,
    /// The statements of the body being written.
    out: Vec<Stmt>,
    /// What holds there, with aliases resolved.
    context: Vec<Cond>,
    /// Whether that is in the second copy of a `Version`.
    pruning: bool,
    mode: Mode,
    /// The values in scope there that the current leaf has already computed.
    known: Vec<terms::Known>,
    error: Option<Diagnostic>,
}

impl<'a> Lowering<'a> {
    fn steps(&mut self, steps: &'a [Step], repeats: &mut Vec<&'a Loop>) -> Vec<HostStep> {
        let lower = |step: &'a Step| match step {
            Step::Launch(launch) => HostStep::Launch(self.entry(launch, repeats)),
            Step::Repeat(each, body) => {
                let Loop { var, start, end, descending, .. } = each.clone();
                self.indices.bind_parameter(var, &start, &end);
                repeats.push(each);
                let body = self.steps(body, repeats);
                repeats.pop();
                HostStep::Repeat { var, start, end, descending, body }
            }
        };
        steps.iter().map(lower).collect()
    }

    /// The statements that `write` emits, as a scope of their own.
    fn scope<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (Vec<Stmt>, T) {
        let outer = std::mem::take(&mut self.out);
        let (known, context) = (self.known.len(), self.context.len());
        let result = write(self);
        self.known.truncate(known);
        self.context.truncate(context);
        (std::mem::replace(&mut self.out, outer), result)
    }

    fn emit_if(&mut self, test: code::Expr, write: impl FnOnce(&mut Self)) {
        let (body, ()) = self.scope(write);
        if !body.is_empty() {
            self.out.push(Stmt::If(test, body, Vec::new()));
        }
    }

    fn emit_let(&mut self, name: &str, value: code::Expr) -> Id {
        let id = self.module.add(name, value.ty, SymbolKind::Value);
        self.out.push(Stmt::Let(id, value));
        id
    }

    fn emit_variable(&mut self, name: &str, ty: Ty, value: Option<code::Expr>) -> Id {
        let id = self.module.add(name, ty, SymbolKind::Variable);
        self.out.push(Stmt::Declare(id, value));
        id
    }

    /// The value as it is now, in a form that is cheap to repeat.
    fn named(&mut self, name: &str, value: code::Expr) -> code::Expr {
        match value.kind {
            code::ExprKind::Literal(_) => value,
            code::ExprKind::Read(id) if self.module.symbol(id).kind == SymbolKind::Value => value,
            _ => {
                let id = self.emit_let(name, value);
                self.module.read(id)
            }
        }
    }

    fn context(&self) -> Cond {
        Cond::all(self.context.iter().cloned())
    }
}

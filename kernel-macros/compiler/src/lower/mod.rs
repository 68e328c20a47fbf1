//! From a verified loop tree to low-level code, and the host's part in running it.
//!
//! Nothing checks this pass, so it makes no choice that could change a result.

mod accesses;
mod address;
mod advice;
mod arithmetic;
mod entry;
mod exits;
mod gather;
mod indices;
mod instance;
mod invariants;
mod items;
mod lanes;
mod leaves;
mod long_rows;
mod matrices;
mod movable;
mod nodes;
mod overruns;
mod pipelines;
mod privates;
mod ranges;
mod reductions;
mod state;
mod storage;
mod subgroups;
mod swizzles;
mod tables;
mod teams;
mod terms;
mod values;
mod vectors;
mod zeroing;

pub use advice::Adviser;

use crate::code::{Advice, Module};
use crate::diagnostics::{Diagnostic, Result};
use crate::solver::Solver;
use crate::verify::Verified;
use indices::Indices;
use kernel_ir::Program;
use kernel_ir::spec::{Launches, Serves};
use state::{Frame, Lowering};
use terms::Mode;

pub struct Lowered {
    pub module: Module,
    pub launches: Launches,
}

/// `serves` sets the width of vectors. What `advise` makes of the code is checked.
pub fn lower(
    program: &Program,
    verified: &Verified,
    solver: &Solver,
    serves: Serves,
    advise: Adviser,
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
        indices: Indices::new(program, tree),
        frame: Frame::default(),
        out: Vec::new(),
        context: Vec::new(),
        pruning: false,
        mode: Mode::Scalar,
        known: Vec::new(),
        error: None,
    };
    let steps = lowering.steps(&tree.steps, &mut Vec::new(), None);
    let Lowering { mut module, mut launches, error, .. } = lowering;
    if let Some(error) = error {
        return Err(error);
    }
    for at in 0..module.entries.len() {
        let Advice { body, in_order } = advise(&module, &module.entries[at]);
        module.in_order.extend(in_order);
        let Some(advised) = body else { continue };
        if !advice::only_adds_hints(&module.entries[at].body, &advised) {
            return Err(Diagnostic::bug(program.span, "a hint changed what the code does"));
        }
        module.entries[at].body = advised;
    }
    name_entries(&program.name, &mut module, &mut launches);
    launches.steps = steps;
    launches.index_ranges = ranges::index_ranges(&module, &launches.entries);
    launches.zeroed = zeroing::outputs_to_zero(program, solver);
    Ok(Lowered { module, launches })
}

fn name_entries(kernel: &str, module: &mut Module, launches: &mut Launches) {
    let count = module.entries.len();
    for (number, (code, spec)) in module.entries.iter_mut().zip(&mut launches.entries).enumerate() {
        code.name = crate::target::entry_name(kernel, number, count);
        spec.name = code.name.clone();
    }
}

//! A syntax tree to its meaning: one [`Program`] for each instance of a kernel.
//!
//! Each statement takes two walks. The first (`exprs` and what it calls) resolves names, expands
//! rules and settles types, which shows the statement's free indices. The second (`finish`) can
//! then give each reduction its range and prove the subscripts.

mod assignments;
mod blocks;
mod bounds;
mod builtins;
mod calls;
mod compounds;
mod computed_bounds;
mod constants;
mod constraints;
mod context;
mod early_reads;
mod einsum;
mod exits;
mod exports;
mod exprs;
mod extremes;
mod finish;
mod folds;
mod forwarding;
mod index_math;
mod items;
mod kernel_calls;
mod library;
mod lists;
mod operators;
mod parts;
mod places;
mod random;
mod ranges;
mod reductions;
mod rules;
mod shapes;
mod shifts;
mod signature;
mod state;
mod structs;
mod tables;
mod temporaries;
#[cfg(test)]
mod tests;
mod unordered;
mod values;

pub use exports::{Exported, export};
pub use kernel_ir::Choice;
pub use library::argument_name;

use crate::diagnostics::{Diagnostic, Severity};
use crate::script::Script;
use crate::syntax::{self, ast};
use crate::{algebra, limits};
use context::Context;
use kernel_ir::{Limit, Program};
use library::Library;
use std::rc::Rc;

/// How often the body is read again as the types of literal-initialised `let`s become known, and
/// as the uses of rules turn out to differ.
const TYPING_ROUNDS: usize = 8;

/// A choice for each of a kernel's generics, in their order.
pub type Instance = Vec<Choice>;

pub struct Analysis {
    /// If there is none, the parser or `diagnostics` says why.
    pub program: Option<Program>,
    /// Errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
}

/// Every combination of the kernel's instance lists, the last varying fastest. A kernel with no
/// generics has one, which is empty. One generic's choices are all types or all sizes.
pub fn instances(kernel: &ast::Kernel) -> Result<Vec<Instance>, Vec<Diagnostic>> {
    if let Some(derivation) = &kernel.derivation {
        return Library::new(kernel).instances(&derivation.source);
    }
    let mut context = Context::new(kernel);
    context.guarded(Context::instances).map_err(|_| context.messages.diagnostics)
}

/// Needs up to [`STACK_BYTES`](limits::STACK_BYTES) of stack. Limits come back as errors.
pub fn analyse(kernel: &ast::Kernel, instance: &[Choice]) -> Analysis {
    Library::new(kernel).analyse(kernel, instance)
}

/// For a kernel that has a body.
fn read(library: &Rc<Library>, kernel: &ast::Kernel, instance: &[Choice]) -> Analysis {
    let mut inferred = Default::default();
    let mut round = 1;
    loop {
        let mut context = Context::new(kernel);
        (context.inferred, context.library) = (inferred, library.clone());
        if context.guarded(|context| context.signature(instance)).is_err() {
            return Analysis { program: None, diagnostics: context.messages.diagnostics };
        }
        let finished = context.guarded(Context::read_body).is_ok();
        if finished && context.inferred.grew && round < TYPING_ROUNDS {
            (inferred, round) = (state::Inferred { grew: false, ..context.inferred }, round + 1);
            continue;
        }
        let complete = finished && !context.messages.failed && !kernel.damage.body;
        let complete = complete && context.guarded(Context::settle_rules).is_ok();
        let program = complete.then_some(context.program);
        return Analysis { program, diagnostics: context.messages.diagnostics };
    }
}

/// Every instance of every kernel in the text with its kernel's scripts, or else the errors.
pub fn programs(text: &str) -> Result<Vec<(Program, Vec<Script>)>, Vec<Diagnostic>> {
    let syntax::Parsed { kernels, mut errors, .. } = syntax::parse_text(text);
    let mut programs = Vec::new();
    let analyse_all = || {
        for kernel in &kernels {
            let instances = instances(kernel).map_err(|more| errors.extend(more));
            for instance in instances.unwrap_or_default() {
                let Analysis { program, diagnostics } = analyse(kernel, &instance);
                errors.extend(diagnostics.into_iter().filter(|d| d.severity != Severity::Warning));
                programs.extend(program.map(|program| (program, kernel.scripts.clone())));
            }
        }
    };
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(limits::STACK_BYTES);
        builder.spawn_scoped(scope, analyse_all).expect("a thread can be started");
    });
    if errors.is_empty() { Ok(programs) } else { Err(errors) }
}

/// The first program of a test's kernel text.
///
/// # Panics
/// If the text has errors.
pub fn program(text: &str) -> (Program, Vec<Script>) {
    programs(text).unwrap_or_else(|errors| panic!("{errors:#?}")).remove(0)
}

impl Context<'_> {
    /// Runs a stage, reporting a limit that it meets at what it was reading.
    fn guarded<T>(&mut self, stage: impl FnOnce(&mut Self) -> context::Res<T>) -> context::Res<T> {
        Limit::set_place(self.statement.span);
        Limit::catch(|| stage(self)).unwrap_or_else(|Limit(message)| {
            self.messages.reporting = state::Reporting::All;
            self.fail(Limit::place(), message)
        })
    }

    fn settle_rules(&mut self) -> context::Res<()> {
        self.settle_calls();
        self.program.tabulate_rules();
        unordered::count_ordered_loops(&mut self.program);
        // A callee has had its own advice.
        let mut advice = early_reads::warn(&self.program);
        advice.extend(algebra::reorder_sums(&mut self.program));
        advice.retain(|each| !self.body.calls.contains(&each.span));
        advice.into_iter().for_each(|each| _ = self.report(each));
        Ok(())
    }

    fn read_body(&mut self) -> context::Res<()> {
        self.declare_body();
        self.statements(&self.kernel.statements, &blocks::Frame::default());
        self.check_unused_rules();
        self.end_skipped_whiles();
        self.drop_forwarded();
        self.merge_tables();
        Ok(())
    }
}

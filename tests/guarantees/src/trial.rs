//! Takes one kernel through the compiler and checks what comes out.

use crate::mutants::Mutation;
use crate::samples::{self, Sample};
use crate::{conflicts, devices, machine, source};
use code_interpreter::Form;
use fastrand::Rng;
use kernel_compiler::diagnostics::{Diagnostic, Severity};
use kernel_compiler::driver::{self, Job, Refusal, Schedule};
use kernel_compiler::script::Script;
use kernel_compiler::solver::Solver;
use kernel_compiler::tree::Tree;
use kernel_compiler::workers::Workers;
use kernel_compiler::{lower, report, sema, target, transform, verify};
use kernel_ir::spec::{Serves, Target};
use kernel_ir::{Limit, Machine, Program};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a trial does beyond running the lowered code on the interpreter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Depth {
    /// Damages each accepted tree in every way that fits it.
    pub mutants: bool,
    /// Runs each accepted kernel on the targets that `KERNEL_TEST_TARGETS` lists.
    pub devices: bool,
    /// Saves time: lowers a written script for these devices alone, and prints nothing.
    pub only: Option<Serves>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The kernel itself has errors.
    Invalid(String),
    /// A directive or the scheduler refused the script.
    Refused(String),
    /// The verifier refused it, with this many examples that brute force confirmed.
    Unsafe { message: String, confirmed: usize },
    /// It ran and was right. Each mutant of its tree is listed with whether it did harm.
    Accepted(Mutants),
}

#[derive(Clone, Debug)]
pub struct Failure(pub String);

impl Failure {
    pub fn of_panic(panic: &(dyn Any + Send)) -> Failure {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        Failure(format!("panic: {}", message.or(panic.downcast_ref().copied()).unwrap_or("?")))
    }

    /// The message without the names and numbers that shrinking may change.
    pub fn kind(&self) -> String {
        let line = self.0.lines().next().unwrap_or_default();
        let words: String = line.split('`').step_by(2).collect();
        words
            .chars()
            .take_while(|each| *each != '(')
            .filter(|each| !each.is_numeric())
            .take(70)
            .collect()
    }
}

/// Ends a trial early, with a verdict or without one.
type Stop = Result<Verdict, Failure>;

fn fail(message: impl Into<String>) -> Stop {
    Err(Failure(message.into()))
}

fn refused(errors: &[Diagnostic], verdict: impl FnOnce(String) -> Verdict) -> Stop {
    match (errors.iter().find(|error| error.severity == Severity::Bug), errors.first()) {
        (Some(bug), _) => fail(format!("bug: {}", bug.message)),
        (None, Some(first)) => Ok(verdict(first.message.clone())),
        (None, None) => fail("it was refused with no error"),
    }
}

/// See `source.rs` for what the text may hold.
pub fn trial(source: &str, depth: Depth) -> Result<Verdict, Failure> {
    let run = || Limit::catch(|| attempt(source, depth).unwrap_or_else(|stop| stop));
    let verdict = match catch_unwind(AssertUnwindSafe(run)) {
        Ok(Ok(outcome)) => outcome?,
        Ok(Err(Limit(limit))) => Verdict::Refused(format!("limit: {limit}")),
        Err(panic) => return Err(Failure::of_panic(&*panic)),
    };
    match verdict {
        Verdict::Invalid(why) | Verdict::Refused(why) | Verdict::Unsafe { message: why, .. }
            if source.starts_with(source::ACCEPTED) =>
        {
            fail(format!("a reasonable script is refused: {why}"))
        }
        verdict => Ok(verdict),
    }
}

fn attempt(source: &str, depth: Depth) -> Result<Stop, Stop> {
    let (written, plain) = source::split(source);
    let mut programs =
        sema::programs(written).map_err(|errors| refused(&errors, Verdict::Invalid))?;
    let (mut program, scripts) = programs.remove(0);
    let plain = plain
        .map(sema::programs)
        .transpose()
        .map_err(|errors| fail(format!("the plain spelling is refused: {}", errors[0].message)))?;
    let plain = plain.as_ref().map(|programs| &programs[0].0);
    let samples = &samples::draw(&program, plain).map_err(fail)?;
    transform::settle_layouts(&mut program, &scripts).map_err(|e| refused(&e, Verdict::Refused))?;

    let (program, script) = (&program, scripts.first());
    let solver = &Solver::new(program.facts());
    let subject = Subject { program, script, solver, samples, depth };
    let mutants = match depth.only {
        _ if subject.is_automatic() => {
            [subject.serve(Serves::Gpu)?, subject.serve(Serves::Cpu)?].concat()
        }
        Some(serves) => subject.serve(serves)?,
        // A written script gives the same tree each time, but its lowering differs.
        None => {
            let again = Subject { depth: Depth { mutants: false, ..depth }, ..subject };
            [subject.serve(Serves::Both)?, again.serve(Serves::Gpu)?, again.serve(Serves::Cpu)?]
                .concat()
        }
    };
    if depth.devices {
        devices::check_on_targets(&devices::compile(written).map_err(fail)?, samples);
    }
    Ok(Ok(Verdict::Accepted(mutants)))
}

type Mutants = Vec<(Mutation, bool)>;

struct Subject<'a> {
    program: &'a Program,
    script: Option<&'a Script>,
    solver: &'a Solver,
    samples: &'a [Sample],
    depth: Depth,
}

impl Subject<'_> {
    fn is_automatic(&self) -> bool {
        self.script.is_none_or(Script::ends_in_auto)
    }

    /// Runs the shipped driver. A bug fails the trial, even one that the driver passed over.
    fn serve(&self, serves: Serves) -> Result<Mutants, Stop> {
        let job = Job { program: self.program, script: self.script, serves };
        let outcome = driver::schedule(&Workers::alone(), job).map_err(|refusals| {
            match (self.judge(&refusals[0]), self.script) {
                (Ok(Verdict::Refused(message) | Verdict::Unsafe { message, .. }), None) => {
                    fail(format!("no automatic schedule: {message}"))
                }
                (stop, _) => stop,
            }
        })?;
        for (_, refusal) in &outcome.refused {
            self.judge(refusal).map_err(Err)?;
        }
        let machine = if serves == Serves::Gpu { Machine::PORTABLE_GPU } else { Machine::AVX2 };
        let suits = |schedule: &Schedule| {
            schedule.lowered.launches.entries.iter().all(|entry| {
                entry.items.as_constant().is_some_and(|items| items <= machine.group_items)
                    && entry.local_bytes as i64 <= machine.local_bytes
            })
        };
        if self.script.is_none() && !outcome.schedules.iter().any(suits) {
            return Err(fail(format!("no automatic schedule suits {}", machine.name)));
        }
        let scheduled = outcome.program.as_ref().unwrap_or(self.program);
        let fused = if self.program.intermediates.is_empty() { &[] } else { self.samples };
        let fused: Result<Vec<_>, _> =
            fused.iter().map(|each| each.once_fused(scheduled)).collect();
        let fused = fused.map_err(fail)?;
        let samples = if fused.is_empty() { self.samples } else { &fused };
        for (position, schedule) in outcome.schedules.iter().enumerate() {
            Subject { samples, ..*self }.check(
                schedule,
                serves,
                (position == 0).then_some(scheduled),
            )?;
        }
        let tree = outcome.schedules[0].verified.tree();
        match self.depth.mutants {
            true => mutate([self.program, scheduled], tree, self.solver, samples),
            false => Ok(Vec::new()),
        }
    }

    fn judge(&self, refusal: &Refusal) -> Stop {
        match &refusal.tree {
            Some(tree) => judge_refusal(self.program, tree, self.solver, &refusal.errors),
            None => refused(&refusal.errors, Verdict::Refused),
        }
    }

    /// The default schedule comes with the program that it is of.
    fn check(
        &self,
        schedule: &Schedule,
        serves: Serves,
        default: Option<&Program>,
    ) -> Result<(), Stop> {
        let Subject { program, samples, .. } = *self;
        let (tree, lowered) = (schedule.verified.tree(), &schedule.lowered);
        for sample in samples.iter().take(if default.is_some() { usize::MAX } else { 1 }) {
            interpret(program, lowered, sample)?;
        }
        if self.depth.only.is_some() {
            return Ok(());
        }
        // These must not panic. What they print is checked on real back ends.
        drop(Target::ALL.map(|each| target::print(&lowered.module, each)));
        default.map(|own| {
            report::report(own, tree, &lowered.launches, "", serves, Default::default())
        });
        report::uncoalesced(tree);
        Ok(())
    }
}

fn judge_refusal(program: &Program, tree: &Tree, solver: &Solver, errors: &[Diagnostic]) -> Stop {
    let mut confirmed = 0;
    for refusal in verify::refusals(program, tree, solver) {
        let conflict = refusal.conflict.as_ref().filter(|each| conflicts::can_be_enumerated(each));
        let Some(conflict) = conflict else { continue };
        if let Some(why) = conflicts::refute(program, tree, conflict) {
            return fail(format!(
                "a conflict is not real, as {why}\n{}",
                refusal.diagnostic.message
            ));
        }
        confirmed += 1;
    }
    refused(errors, |message| Verdict::Unsafe { message, confirmed })
}

/// What goes wrong when the tree itself runs, if anything does.
fn harm(program: &Program, tree: &Tree, samples: &[Sample]) -> Option<String> {
    samples.iter().filter(|sample| !sample.may_fail).find_map(|sample| {
        let run = machine::run(program, tree, &sample.data);
        run.mishap.or_else(|| sample.difference(program, &run.results))
    })
}

fn interpret(program: &Program, lowered: &lower::Lowered, sample: &Sample) -> Result<(), Stop> {
    Form::of(lowered).iter().try_for_each(|form| interpret_as(program, lowered, *form, sample))
}

fn interpret_as(
    program: &Program,
    lowered: &lower::Lowered,
    form: Form,
    sample: &Sample,
) -> Result<(), Stop> {
    let Sample { data, .. } = sample;
    let mut arrays = data.arrays.clone();
    let got = match code_interpreter::run(
        program,
        lowered,
        form,
        &data.sizes,
        &data.scalars,
        &mut arrays,
    ) {
        Ok(()) => Some(arrays),
        Err(code_interpreter::Failure::Fault(_)) => None,
        Err(code_interpreter::Failure::Defect(defect)) if defect == code_interpreter::OVERFLOW => {
            sample
                .may_fail
                .then_some(None)
                .ok_or_else(|| fail(format!("lowered code: {defect}")))?
        }
        Err(code_interpreter::Failure::Defect(defect)) => {
            return Err(fail(format!("lowered code: {defect} ({})", sample.show_sizes(program))));
        }
    };
    sample
        .difference(program, &got)
        .map_or(Ok(()), |what| Err(fail(format!("lowered code: {what}"))))
}

/// The verifier has to refuse each mutant that does harm.
fn mutate(
    [program, scheduled]: [&Program; 2],
    tree: &Tree,
    solver: &Solver,
    samples: &[Sample],
) -> Result<Mutants, Stop> {
    if let Some(harm) = harm(program, tree, samples) {
        return Err(fail(format!("a verified tree is wrong: {harm}")));
    }
    let mut rng = Rng::with_seed(tree.vars.count().into());
    let mut tried = Vec::new();
    for mutation in Mutation::ALL {
        let Some(mutant) = mutation.apply(tree, &mut rng) else { continue };
        let harm = harm(program, &mutant, samples);
        if let Some(harm) = &harm
            && verify::refusals(scheduled, &mutant, solver).is_empty()
        {
            return Err(fail(format!("the verifier missed {mutation:?}: {harm}")));
        }
        tried.push((mutation, harm.is_some()));
    }
    Ok(tried)
}

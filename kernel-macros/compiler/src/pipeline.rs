//! Every pass, in order.

use crate::auto::Ambition;
use crate::diagnostics::{Diagnostic, Severity};
use crate::schedule::{self, Schedule};
use crate::script::{DeviceKind, Script};
use crate::sema::{self, Instance};
use crate::solver::Solver;
use crate::syntax::{self, ast};
use crate::workers::Workers;
use crate::{lower, report, target, transform, verify};
use kernel_ir::spec::{Serves, Spec, Target, Variant};
use kernel_ir::{Program, Span};
use std::collections::BTreeMap;
use std::time::Duration;

type Result<T> = std::result::Result<T, Vec<Diagnostic>>;

/// One instance of a kernel, ready to launch.
pub struct Compiled {
    pub instance: Instance,
    pub spec: Spec,
    /// Of the default schedules.
    pub report: String,
    pub warnings: Vec<Diagnostic>,
}

pub struct Output {
    /// For each kernel, its instances. A kernel that the parser found broken may have no errors.
    pub kernels: Vec<Result<Vec<Compiled>>>,
    pub times: BTreeMap<&'static str, Duration>,
}

/// Compiles what would stand between the macro's braces, to every instance of every kernel.
pub fn compile_text(text: &str) -> Result<Vec<Compiled>> {
    let syntax::Parsed { kernels, errors, .. } = syntax::parse_text(text);
    let parsed = if errors.is_empty() { Ok(Vec::new()) } else { Err(errors) };
    let all = gather([parsed].into_iter().chain(compile(&kernels).kernels))?;
    Ok(all.into_iter().flatten().collect())
}

pub fn compile(kernels: &[ast::Kernel]) -> Output {
    let output = Workers::start(|workers| {
        let kernels = workers.map(kernels.iter().collect(), |each| kernel(workers, each));
        Output { kernels, times: workers.times() }
    });
    output.unwrap_or_else(|error| {
        let message = format!("could not start a thread to compile this kernel: {error}");
        let fail = |each: &ast::Kernel| Err(vec![Diagnostic::error(each.name.span, &message)]);
        Output { kernels: kernels.iter().map(fail).collect(), times: BTreeMap::new() }
    })
}

fn kernel(workers: &Workers, kernel: &ast::Kernel) -> Result<Vec<Compiled>> {
    if kernel.damage.signature {
        return Err(Vec::new());
    }
    let instances = workers.pass("sema", kernel.name.span, || sema::instances(kernel))?;
    let results = workers.map(instances.clone(), |each| instance(workers, kernel, each));
    // A script stops at its first error, and never starts if a statement has one.
    gather(name_failures(kernel, &instances, results)).map_err(|errors| {
        Diagnostic::distinct(errors.into_iter().chain(transform::malformed(&kernel.scripts)))
    })
}

fn instance(workers: &Workers, kernel: &ast::Kernel, instance: Instance) -> Result<Compiled> {
    let (span, scripts) = (kernel.name.span, &kernel.scripts);
    let analysis = workers.pass("sema", span, || Ok(sema::analyse(kernel, &instance)))?;
    let mut warnings = analysis.diagnostics;
    let Some(mut program) = analysis.program else {
        return Err(warnings);
    };
    workers.pass("layouts", span, || transform::settle_layouts(&mut program, scripts))?;
    let builds = workers.map(jobs(scripts), |job| schedules(workers, &program, job));

    let (mut variants, mut report) = (Vec::new(), String::new());
    for build in gather(builds)?.into_iter().flatten() {
        if let (Some(asked), Err(reason)) = (kernel.ispc, build.variant.source(Target::Ispc))
            && build.variant.is_for(true)
        {
            return Err(vec![Diagnostic::error(asked, reason)]);
        }
        variants.push(build.variant);
        warnings.extend(build.warnings);
        report += &build.report;
    }
    warnings.retain(|warning| !kernel.allows(warning));
    Ok(Compiled { instance, spec: Spec { program, variants }, report, warnings })
}

/// A script, or `None` for an automatic one, and the devices that it is compiled for.
#[derive(Clone, Copy)]
struct Job<'a> {
    script: Option<&'a Script>,
    serves: Serves,
}

fn jobs(scripts: &[Script]) -> Vec<Job<'_>> {
    let job = |kind, serves| {
        let script = scripts.iter().find(|script| script.device.is_none_or(|own| own == kind));
        Job { script, serves }
    };
    match scripts {
        [script] if script.device.is_none() && !script.ends_in_auto() => {
            vec![Job { script: Some(script), serves: Serves::Both }]
        }
        _ => vec![job(DeviceKind::Gpu, Serves::Gpu), job(DeviceKind::Cpu, Serves::Cpu)],
    }
}

struct Build {
    variant: Variant,
    report: String,
    warnings: Vec<Diagnostic>,
}

fn schedules(workers: &Workers, program: &Program, job: Job) -> Result<Vec<Build>> {
    let kind = if job.serves == Serves::Cpu { DeviceKind::Cpu } else { DeviceKind::Gpu };
    let span = job.script.map_or(program.span, |script| script.span);
    let attempt = |ambition| -> Result<Vec<Result<Build>>> {
        let schedules = workers.pass("schedule", span, || {
            let solver = Solver::new(program.facts());
            schedule::schedules(program, job.script, kind, &solver, ambition)
                .map_err(|error| vec![error])
        })?;
        Ok(workers.map(schedules.into_iter().enumerate().collect(), |(position, schedule)| {
            build(workers, program, job, span, schedule, position == 0)
        }))
    };
    // The automatic scheduler is bold, and tries again with less when the verifier refuses.
    if job.script.is_none_or(Script::ends_in_auto) {
        for ambition in [Ambition::Full, Ambition::Parallel] {
            match attempt(ambition) {
                Ok(builds) if builds[0].is_ok() => {
                    return Ok(builds.into_iter().flatten().collect());
                }
                _ => {}
            }
        }
    }
    gather(attempt(Ambition::Sequential)?)
}

fn build(
    workers: &Workers,
    program: &Program,
    job: Job,
    span: Span,
    Schedule { tree, script, mut warnings }: Schedule,
    is_default: bool,
) -> Result<Build> {
    let solver = &workers.pass("verify", span, || Ok(Solver::new(program.facts())))?;
    let verified = workers.pass("verify", span, || verify::verify(program, tree, solver))?;
    let lower::Lowered { module, launches, warnings: unused } =
        workers.pass("lower", span, || {
            lower::lower(program, &verified, solver, job.serves).map_err(|error| vec![error])
        })?;
    let written = job.script.map_or(&[][..], Script::written);
    let is_users = |warning: &Diagnostic| written.iter().any(|each| each.span == warning.span);
    warnings.extend(unused.into_iter().filter(is_users));
    let sources =
        workers.pass("print", span, || Ok(Target::ALL.map(|each| target::print(&module, each))))?;
    let report = workers.pass("report", span, || {
        if !is_default {
            return Ok(String::new());
        }
        if job.script.is_some_and(|s| s.device == Some(DeviceKind::Gpu) && !s.ends_in_auto()) {
            warnings.extend(report::uncoalesced(verified.tree()));
        }
        Ok(report::report(program, verified.tree(), &launches, &script, job.serves))
    })?;
    Ok(Build {
        variant: Variant { serves: job.serves, script, sources, launches },
        report,
        warnings,
    })
}

/// All the values, or every error once.
fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut values, mut errors) = (Vec::new(), None::<Vec<Diagnostic>>);
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(more) => errors.get_or_insert_default().extend(more),
        }
    }
    errors.map_or(Ok(values), |errors| Err(Diagnostic::distinct(errors)))
}

/// Keeps the first failing instance's errors at each place, and names it if others do not fail.
fn name_failures(
    kernel: &ast::Kernel,
    instances: &[Instance],
    mut results: Vec<Result<Compiled>>,
) -> Vec<Result<Compiled>> {
    let some_work = results.iter().any(Result::is_ok);
    let mut reported = Vec::new();
    for (instance, result) in instances.iter().zip(&mut results) {
        let Err(errors) = result else { continue };
        errors.retain(|error| !reported.contains(&error.span));
        reported.extend(errors.iter().map(|error| error.span));
        for error in errors.iter_mut().filter(|e| some_work && e.severity != Severity::Warning) {
            let choices: Vec<String> = instance
                .iter()
                .map(|choice| match choice {
                    sema::Choice::Type(ty) => ty.to_string(),
                    sema::Choice::Size(size) => size.to_string(),
                })
                .collect();
            error.message += &format!(" (in `{}<{}>`)", kernel.name.text, choices.join(", "));
        }
    }
    results
}

//! From text to compiled kernels: every pass in order, with `driver` for those that schedule.

pub mod tuned;

use crate::diagnostics::{Diagnostic, Severity};
use crate::driver::{self, Job, Outcome, Schedule};
use crate::script::{DeviceKind, Script};
use crate::sema::{self, Instance};
use crate::syntax::{self, ast};
use crate::workers::Workers;
use crate::{report, target, transform};
use kernel_ir::spec::{Serves, Spec, Target, Variant};
use kernel_ir::{Machine, Program};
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
    let results = workers.map(instances.clone(), |each| instance(workers, kernel, each, None));
    // A script stops at its first error, and never starts if a statement has one.
    gather(name_failures(kernel, &instances, results)).map_err(|errors| {
        Diagnostic::distinct(errors.into_iter().chain(transform::malformed(&kernel.scripts)))
    })
}

/// An instance's meaning with its final layouts, and the warnings so far.
pub fn analyse(
    workers: &Workers,
    kernel: &ast::Kernel,
    instance: &Instance,
) -> Result<(Program, Vec<Diagnostic>)> {
    let (span, scripts) = (kernel.name.span, &kernel.scripts);
    let analysis = workers.pass("sema", span, || Ok(sema::analyse(kernel, instance)))?;
    let warnings = analysis.diagnostics;
    let Some(mut program) = analysis.program else {
        return Err(warnings);
    };
    workers.pass("layouts", span, || transform::settle_layouts(&mut program, scripts))?;
    let sizes = || program.sizes.iter().map(|size| program.vars.name(*size));
    let mut specialised = kernel.fitting.specialised.iter();
    if let Some(name) = specialised.find(|name| sizes().all(|size| size != name.text)) {
        let error = Diagnostic::error(name.span, format!("`{}` is not a size", name.text))
            .help("name a `usize` argument, or a size in a shape");
        return Err(vec![error.nearest(&name.text, sizes())]);
    }
    Ok((program, warnings))
}

/// For one machine, or else for the profiles of both kinds.
pub fn instance(
    workers: &Workers,
    kernel: &ast::Kernel,
    instance: Instance,
    machine: Option<&Machine>,
) -> Result<Compiled> {
    let (program, mut warnings) = analyse(workers, kernel, &instance)?;
    let jobs = jobs(&program, &kernel.scripts, machine);
    let builds = workers.map(jobs, |job| build(workers, job, machine));

    let (mut variants, mut report) = (Vec::new(), String::new());
    for build in gather(builds)? {
        let mut for_gpus = build.variants.iter().filter(|variant| variant.is_for(true));
        let obstacle = for_gpus.find_map(|variant| variant.source(Target::Ispc).err());
        if let Some((asked, reason)) = kernel.ispc.zip(obstacle) {
            return Err(vec![Diagnostic::error(asked, reason)]);
        }
        variants.extend(build.variants);
        warnings.extend(build.warnings);
        report += &build.report;
    }
    let mut spec = Spec { program, variants, tuned: Vec::new() };
    warnings.extend(tuned::add(workers, kernel, &instance, &mut spec));
    warnings.retain(|warning| !kernel.allows(warning));
    Ok(Compiled { instance, spec, report, warnings })
}

/// One job for every device if one plain script serves them all, or else one for each kind.
pub fn jobs<'a>(
    program: &'a Program,
    scripts: &'a [Script],
    machine: Option<&Machine>,
) -> Vec<Job<'a>> {
    let job = |kind, serves| {
        let script = scripts.iter().find(|script| script.device.is_none_or(|own| own == kind));
        Job { program, script, serves }
    };
    match scripts {
        [script] if script.device.is_none() && !script.ends_in_auto() => {
            vec![Job { program, script: Some(script), serves: Serves::Both }]
        }
        _ => match machine.map(|machine| machine.is_gpu) {
            Some(true) => vec![job(DeviceKind::Gpu, Serves::Gpu)],
            Some(false) => vec![job(DeviceKind::Cpu, Serves::Cpu)],
            None => vec![job(DeviceKind::Gpu, Serves::Gpu), job(DeviceKind::Cpu, Serves::Cpu)],
        },
    }
}

struct Build {
    variants: Vec<Variant>,
    report: String,
    warnings: Vec<Diagnostic>,
}

fn build(workers: &Workers, job: Job, machine: Option<&Machine>) -> Result<Build> {
    let machines =
        machine.map_or(Machine::profiles(job.serves != Serves::Cpu), std::slice::from_ref);
    let Outcome { mut schedules, refused, mut warnings, samples, program } =
        driver::schedule_for(workers, job, machines).map_err(|refusals| {
            Diagnostic::distinct(refusals.into_iter().flat_map(|r| r.errors))
        })?;
    warnings.extend(schedules.iter_mut().flat_map(|each| each.warnings.drain(..)));
    let report = workers.pass("report", job.span(), || {
        let Schedule { script, verified, lowered, .. } = &schedules[0];
        if job.script.is_some_and(|s| s.device == Some(DeviceKind::Gpu) && !s.ends_in_auto()) {
            warnings.extend(report::uncoalesced(verified.tree()));
        }
        let reasons =
            refused.iter().map(|(name, why)| format!("{name}: {}", why.errors[0].message));
        let (tree, reasons) = (verified.tree(), reasons.collect());
        let machine = &machines[0];
        let choices = schedules.iter().map(|each| {
            let (estimate, fits) = (each.estimate.as_ref()?, each.demand.suits(machine));
            Some(report::Choice { script: &each.script, estimate, fits })
        });
        let samples = samples
            .iter()
            .map(|shape| (shape.show(job.program), &shape.values[..], shape.machine(machine)));
        let choices: Vec<_> = choices.collect::<Option<_>>().unwrap_or_default();
        let lists = [report::variants(&choices, &Vec::from_iter(samples)), reasons];
        Ok(report::report(
            program.as_ref().unwrap_or(job.program),
            tree,
            &lowered.launches,
            script,
            job.serves,
            lists,
        ))
    })?;
    let variants = workers
        .map(schedules, |each| workers.pass("print", job.span(), || Ok(print(each, job.serves))));
    Ok(Build { variants: gather(variants)?, report, warnings })
}

fn print(Schedule { script, lowered, demand, estimate, .. }: Schedule, serves: Serves) -> Variant {
    let sources = Target::ALL.map(|each| target::print(&lowered.module, each));
    let (register_bytes, launches) = (demand.register_bytes, lowered.launches);
    Variant { serves, script, register_bytes, estimate, sources, launches }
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

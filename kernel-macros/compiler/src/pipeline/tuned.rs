//! Verifies the scripts of a tuning file again, and adds them to a kernel's variants.

use super::{Result, print};
use crate::diagnostics::Diagnostic;
use crate::driver::{self, Job};
use crate::script::{Directive, Script};
use crate::sema::Choice;
use crate::syntax::ast;
use crate::tuning_file::{Entry, Schedules};
use crate::workers::Workers;
use kernel_ir::spec::{Serves, Spec, Tuned, Variant};
use kernel_ir::{Machine, Program};

/// How a tuning file names an instance.
pub fn instance_name(kernel: &ast::Kernel, instance: &[Choice]) -> String {
    let choices = instance.iter().map(|choice| match choice {
        Choice::Type(ty) => ty.to_string(),
        Choice::Size(size) => size.to_string(),
    });
    let fixed = kernel.fitting.fixed.iter().map(|(name, value)| format!("{name} = {value}"));
    Vec::from_iter(choices.chain(fixed)).join(", ")
}

/// The variant of a script from outside the kernel's text, with an estimate if there is a machine.
pub fn scripted(
    workers: &Workers,
    program: &Program,
    directives: Vec<Directive>,
    serves: Serves,
    machine: Option<&Machine>,
) -> Result<Variant> {
    let script = Script { device: None, directives, span: program.span };
    let job = Job { program, script: Some(&script), serves };
    let outcome = driver::schedule(workers, job);
    let mut schedule =
        outcome.map_err(|mut refusals| refusals.remove(0).errors)?.schedules.remove(0);
    workers.pass("print", job.span(), || {
        schedule.estimate = machine.map(|machine| driver::estimate(&schedule, machine));
        Ok(print(schedule, serves))
    })
}

/// Gives a warning for each entry that it cannot use.
pub fn add(
    workers: &Workers,
    kernel: &ast::Kernel,
    instance: &[Choice],
    spec: &mut Spec,
) -> Vec<Diagnostic> {
    let Some(file) = &kernel.fitting.tuned else { return Vec::new() };
    let entries = match &file.entries {
        Ok(entries) => entries,
        Err(problem) => return vec![file.warning(problem)],
    };
    let (program, name) = (&spec.program, instance_name(kernel, instance));
    let check = |(entry, directives): &(Entry, Option<Vec<Directive>>)| {
        if entry.is_edited() {
            return Err("that was edited".to_owned());
        }
        if entry.fingerprint != kernel.fitting.fingerprint {
            return Err("from before the kernel's text changed".to_owned());
        }
        if entry.instance != name {
            return Ok(None);
        }
        let sizes =
            program.sizes.iter().map(|var| entry.sizes.get(program.vars.name(*var)).copied());
        let sizes: Vec<i64> =
            sizes.collect::<Option<_>>().ok_or("with other sizes than the kernel's")?;
        let directives = directives.clone().ok_or("whose script cannot be read")?;
        let serves = if entry.schedules == Schedules::Gpu { Serves::Gpu } else { Serves::Cpu };
        let variant = scripted(workers, program, directives, serves, None)
            .map_err(|errors| format!("whose script is refused: {}", errors[0].message))?;
        Ok(Some((variant, sizes)))
    };
    let mut warnings = Vec::new();
    for ((entry, _), checked) in entries.iter().zip(workers.map(entries.iter().collect(), check)) {
        match checked {
            Ok(None) => {}
            Ok(Some((variant, sizes))) => {
                let is_same =
                    |own: &Variant| own.serves == variant.serves && own.script == variant.script;
                let known = spec.variants.iter().position(is_same);
                let (position, is_extra) = (known.unwrap_or(spec.variants.len()), known.is_none());
                spec.variants.extend(is_extra.then_some(variant));
                spec.tuned.push(Tuned {
                    variant: position,
                    is_extra,
                    device: entry.device.clone(),
                    sizes,
                });
            }
            Err(problem) => {
                let Entry { kernel, device, .. } = entry;
                warnings.push(
                    file.warning(&format!("has an entry for `{kernel}` on {device} {problem}")),
                );
            }
        }
    }
    warnings
}

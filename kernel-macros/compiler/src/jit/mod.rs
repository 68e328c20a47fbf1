//! Compiling while the program runs, for one machine. Each call starts from the source, and keeps
//! nothing, so any number of threads may call at once.

mod messages;
mod neighbours;

pub use messages::Failure;

use crate::diagnostics::{Diagnostic, Severity};
use crate::driver::{self, Job};
use crate::limits::STACK_BYTES;
use crate::pipeline::{self, tuned};
use crate::script::Directive;
use crate::sema::{self, Instance};
use crate::syntax::{self, ast};
use crate::tuning_file::{Entry, Schedules};
use crate::workers::{Workers, guarded};
use kernel_ir::origin::{Origin, Source};
use kernel_ir::spec::{Serves, Spec};
use kernel_ir::{ArrayKind, Limit, Machine, Program, Span};
use messages::Messages;
use std::sync::Arc;
use std::time::Instant;

/// Differs between compilers that could make different things of one request.
pub const BUILD: &str = env!("KERNEL_COMPILER_BUILD");

/// A kernel, and what to compile it for.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub origin: Arc<Origin>,
    /// The values of the specialised sizes, or none for the general kernel.
    pub constants: Vec<i64>,
    pub machine: Machine,
}

pub struct Built {
    /// Its variants serve only the machine's kind.
    pub spec: Spec,
    pub report: String,
    pub warnings: Vec<String>,
}

type Result<T> = std::result::Result<T, Failure>;
type Pass<T> = std::result::Result<T, Vec<Diagnostic>>;

/// Parses a user's text and reads its files. The origin is of its last kernel, and the flag says
/// whether any kernel brings device code that the compiler cannot check.
pub fn read(text: &str) -> Result<(Origin, bool)> {
    let text = text.trim_start_matches('\u{feff}').to_owned();
    isolated(move |_| {
        let parsed = parse(&text, None)?;
        let kernel = parsed.kernels.last().expect("a text with no kernel has an error");
        let messages = Messages { text: &text, spans: &parsed.spans, whole: kernel.name.span };
        let instances = sema::instances(kernel).map_err(|errors| messages.failure(&errors))?;
        if instances.len() > 1 {
            let message = format!("this kernel has {} instances", instances.len());
            let error = Diagnostic::error(kernel.name.span, message)
                .help("a text gives one kernel: leave one choice in each list");
            return Err(messages.failure(&[error]));
        }
        let origin = Origin {
            source: Source { text: text.clone(), files: parsed.contents.clone() },
            kernel: parsed.kernels.len() - 1,
            instance: 0,
            specialised: kernel.fitting.specialised.iter().map(|name| name.text.clone()).collect(),
        };
        Ok((origin, parsed.kernels.iter().any(ast::Kernel::has_unchecked_code)))
    })
}

impl Request {
    /// What the macro would make, for this machine alone.
    pub fn compile(&self) -> Result<Built> {
        self.with_kernel(|request, workers, kernel, instance, messages| {
            let compiled = pipeline::instance(workers, kernel, instance, Some(&request.machine))?;
            let warnings = Diagnostic::distinct(compiled.warnings);
            let warnings = warnings.iter().map(|warning| messages.show(warning)).collect();
            Ok(Built { spec: compiled.spec, report: compiled.report, warnings })
        })
    }

    /// The kernel with this script as its one variant.
    pub fn compile_script(&self, script: &str) -> Result<Spec> {
        let script = script.to_owned();
        self.with_program(move |request, workers, _, program| {
            let (machine, directives) = (&request.machine, syntax::parse_directives(&script)?);
            let serves = if machine.is_gpu { Serves::Gpu } else { Serves::Cpu };
            let variant = tuned::scripted(workers, &program, directives, serves, Some(machine))?;
            Ok(Spec { program, variants: vec![variant], tuned: Vec::new() })
        })
    }

    /// Scripts for tuning to try at these sizes, the most promising first.
    pub fn drafts(&self, sizes: &[i64], deadline: Instant) -> Result<Vec<String>> {
        let sizes = sizes.to_vec();
        self.with_program(move |request, workers, kernel, program| {
            let (job, goes_on) = (request.job(kernel, &program), || Instant::now() < deadline);
            driver::explore(workers, job, &request.machine, &sizes, &goes_on).map_err(|e| vec![e])
        })
    }

    /// Scripts that differ a little from this one.
    pub fn neighbours(&self, script: &str) -> Result<Vec<String>> {
        let script = script.to_owned();
        self.with_program(move |request, _, kernel, program| {
            let written = request.job(kernel, &program).script.map_or(0, |own| own.written().len());
            let outputs = program.arrays.iter().filter(|array| array.kind == ArrayKind::Output);
            let outputs = Vec::from_iter(outputs.map(|array| array.name.as_str()));
            let all =
                neighbours::neighbours(&syntax::parse_directives(&script)?, written, &outputs);
            let text =
                |script: &Vec<Directive>| script.iter().map(|each| format!("{each}\n")).collect();
            Ok(all.iter().map(text).collect())
        })
    }

    /// What a tuning file holds for a script that won on `device`.
    pub fn entry(&self, device: &str, sizes: &[(String, i64)], script: &str) -> Result<Entry> {
        let (device, sizes, script) = (device.to_owned(), sizes.to_vec(), script.to_owned());
        self.with_kernel(move |request, _, kernel, instance, _| {
            let entry = Entry {
                kernel: kernel.name.text.clone(),
                instance: tuned::instance_name(kernel, &instance),
                fingerprint: kernel.fitting.fingerprint.clone(),
                device: device.clone(),
                schedules: if request.machine.is_gpu { Schedules::Gpu } else { Schedules::Cpu },
                script: script.clone(),
                checksum: String::new(),
                sizes: sizes.iter().cloned().collect(),
            };
            Ok(entry.sealed())
        })
    }

    fn job<'a>(&self, kernel: &'a ast::Kernel, program: &'a Program) -> Job<'a> {
        pipeline::jobs(program, &kernel.scripts, Some(&self.machine))[0]
    }

    fn with_program<T: Send + 'static>(
        &self,
        work: impl Fn(&Request, &Workers, &ast::Kernel, Program) -> Pass<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.with_kernel(move |request, workers, kernel, instance, _| {
            work(request, workers, kernel, pipeline::analyse(workers, kernel, &instance)?.0)
        })
    }

    fn with_kernel<T, Work>(&self, work: Work) -> Result<T>
    where
        T: Send + 'static,
        Work: Fn(&Request, &Workers, &ast::Kernel, Instance, &Messages) -> Pass<T>,
        Work: Send + Sync + 'static,
    {
        let request = self.clone();
        isolated(move |workers| {
            let Origin { source: Source { text, files }, kernel, instance, .. } = &*request.origin;
            let parsed = parse(text, Some(files))?;
            let kernel = parsed.kernels[*kernel].with_constants(&request.constants);
            let messages = Messages { text, spans: &parsed.spans, whole: kernel.name.span };
            sema::instances(&kernel)
                .and_then(|mut all| {
                    work(&request, workers, &kernel, all.remove(*instance), &messages)
                })
                .map_err(|errors| messages.failure(&errors))
        })
    }
}

fn parse(text: &str, files: Option<&[(String, String)]>) -> Result<syntax::Parsed> {
    let parsed = syntax::parse_source(text, files)
        .map_err(|unreadable| Failure::at(text, &unreadable.message, unreadable.at))?;
    if parsed.errors.is_empty() {
        return Ok(parsed);
    }
    Err(Messages { text, spans: &parsed.spans, whole: Span::default() }.failure(&parsed.errors))
}

/// Runs `work` on a deep stack, from which no limit escapes.
fn isolated<T: Send + 'static>(
    work: impl Fn(&Workers) -> Result<T> + Send + Sync + 'static,
) -> Result<T> {
    let work = move |workers: &Workers| {
        let result = guarded("jit", Span::default(), || work(workers));
        result.unwrap_or_else(|error| {
            Err(Failure { is_bug: error.severity == Severity::Bug, ..Failure::new(error.message) })
        })
    };
    let result = match cfg!(panic = "unwind") {
        true => Workers::start(work),
        false => Limit::without_unwinding(STACK_BYTES, move || work(&Workers::alone()))
            .map(|ended| ended.unwrap_or_else(|Limit(message)| Err(Failure::new(message)))),
    };
    result
        .map_err(|error| Failure::new(format!("could not start a thread to compile on: {error}")))?
}

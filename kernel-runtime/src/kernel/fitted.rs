//! Kernels compiled while the program runs: for a device, for some sizes, or with a tuned script.

use super::plan::Plan;
use super::sizes::Arguments;
use super::{Arg, Kernel};
use crate::array::RawArray;
use crate::cache::{Cache, Key};
use crate::error::Result;
use crate::{Error, ErrorKind, Queue, Schedules, lock};
use kernel_compiler::jit::{BUILD, Built, Request};
use kernel_ir::origin::Origin;
use kernel_ir::spec::Spec;
use kernel_ir::{Argument, Program};
use std::sync::{Arc, Mutex, OnceLock};

/// Threads wait here for one compilation.
type Slot = Arc<OnceLock<Result<Arc<Kernel>>>>;

/// What a kernel needs to be compiled again, and what has come of that.
pub(super) struct Jit {
    encoded: &'static [u8],
    origin: OnceLock<Option<Arc<Origin>>>,
    /// `None` for what the macro made.
    made_for: Option<Request>,
    derived: Mutex<Vec<(Request, Option<String>, Slot)>>,
}

impl Jit {
    pub const fn new(encoded: &'static [u8]) -> Jit {
        Jit { encoded, origin: OnceLock::new(), made_for: None, derived: Mutex::new(Vec::new()) }
    }

    fn origin(&self) -> Option<&Arc<Origin>> {
        let decode =
            || Origin::from_bytes(self.encoded).expect("the macro has the runtime's version");
        self.origin.get_or_init(|| (!self.encoded.is_empty()).then(|| decode().into())).as_ref()
    }
}

/// Answers a request through the disk cache, with the compiler's schedules or with a script.
pub(crate) fn compile(request: &Request, script: Option<&str>) -> Result<Built> {
    let Request { origin, constants, machine } = request;
    let aim = format!("{BUILD} {constants:?} {machine:?} {script:?}");
    let (key, cache) =
        (Key::new("kernel", &[aim.as_bytes(), &origin.to_bytes()]), Cache::of_user());
    let decode = |bytes: Vec<u8>| {
        let (spec, report, warnings): (&[u8], _, _) = postcard::from_bytes(&bytes).ok()?;
        Some(Built { spec: Spec::from_bytes(spec).ok()?, report, warnings })
    };
    if let Some(built) = cache.load(&key).and_then(decode) {
        return Ok(built);
    }
    let bare = |spec| Built { spec, report: String::new(), warnings: Vec::new() };
    let built = match script {
        Some(script) => request.compile_script(script).map(bare),
        None => request.compile(),
    };
    let built = built.map_err(Error::compiling)?;
    if let Ok(bytes) = postcard::to_stdvec(&(built.spec.to_bytes(), &built.report, &built.warnings))
    {
        cache.store(&key, &bytes);
    }
    Ok(built)
}

pub(crate) fn request(origin: Arc<Origin>, constants: Vec<i64>, queue: &Queue) -> Request {
    Request {
        origin,
        constants,
        machine: queue.device().machine(queue.schedules() == Schedules::Gpu),
    }
}

fn size_named(program: &Program, name: &str) -> Option<usize> {
    program.sizes.iter().find(|var| program.vars.name(**var) == name).map(|var| var.0 as usize)
}

impl Kernel {
    pub(crate) fn made_for(request: Request, spec: Spec) -> Kernel {
        let origin = Some(request.origin.clone()).into();
        Kernel {
            jit: Jit { origin, made_for: Some(request), ..Jit::new(&[]) },
            ..Kernel::from_spec(spec)
        }
    }

    /// What would compile this kernel as it stands for the queue, if its source is known.
    pub(super) fn request(&self, queue: &Queue) -> Option<Request> {
        let constants = self.jit.made_for.as_ref().map(|own| own.constants.clone());
        Some(request(self.jit.origin()?.clone(), constants.unwrap_or_default(), queue))
    }

    fn derived(
        &self,
        request: Request,
        script: Option<&str>,
        on_failure: impl FnOnce(&Error),
    ) -> Result<Arc<Kernel>> {
        let mut all = lock(&self.jit.derived);
        let known = all.iter().position(|each| each.0 == request && each.1.as_deref() == script);
        let at = known.unwrap_or_else(|| {
            all.push((request.clone(), script.map(str::to_owned), Slot::default()));
            all.len() - 1
        });
        let slot = all[at].2.clone();
        drop(all);
        let make = || {
            let Built { spec, .. } = compile(&request, script).inspect_err(on_failure)?;
            Ok(Arc::new(match script {
                Some(_) => Kernel::from_spec(spec),
                None => Kernel::made_for(request, spec),
            }))
        };
        slot.get_or_init(make).clone()
    }

    /// The kernel to run in this one's place: one with its specialised sizes constant, or one for
    /// another device than this one was compiled for.
    pub(super) fn fitted(&self, queue: &Queue, sizes: &[i64]) -> Result<Option<Arc<Kernel>>> {
        let Some(general) = self.request(queue) else { return Ok(None) };
        let (program, names) = (&self.spec().program, &general.origin.specialised);
        let constants = names.iter().map(|name| Some(sizes[size_named(program, name)?]));
        let constants: Vec<i64> = constants.collect::<Option<_>>().unwrap_or_default();
        if general.constants.is_empty() && !constants.is_empty() {
            // A constant can make an error of what the general kernel skips or reports as a fault.
            let warn = |error: &Error| {
                let shown = names.iter().zip(&constants).map(|(name, n)| format!("{name} = {n}"));
                let (name, shown) = (&program.name, Vec::from_iter(shown).join(" and "));
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                eprintln!("warning: kernel `{name}` runs unspecialised where {shown}: {cause}");
            };
            let request = Request { constants: constants.clone(), ..general.clone() };
            if let Ok(specialised) = self.derived(request, None, warn) {
                return Ok(Some(specialised));
            }
        }
        let is_foreign = self.jit.made_for.as_ref().is_some_and(|own| *own != general);
        is_foreign.then(|| self.derived(general, None, |_| ())).transpose()
    }

    /// A plan under a script that a search found. Its record is only a cache, so there is none if
    /// this compiler refuses the script, or the device has no room for it at these sizes.
    pub(super) fn plan_scripted(
        &self,
        queue: &Queue,
        script: &str,
        args: &[Arg],
        outputs: Option<&[&RawArray]>,
    ) -> Result<Option<Plan>> {
        let scripted =
            self.request(queue).map(|request| self.derived(request, Some(script), |_| ()));
        let Some(Ok(scripted)) = scripted else { return Ok(None) };
        match scripted.choose(&queue.with_candidate(0), args, outputs) {
            Err(error) if error.kind() == ErrorKind::Limit => Ok(None),
            planned => Ok(Some(planned?.chosen_by(queue, self.candidates(queue)))),
        }
    }

    /// The positions of the arguments that `fitted` still takes.
    fn kept_by(&self, fitted: &Kernel) -> Vec<usize> {
        let (program, theirs) = (&self.spec().program, &fitted.spec().program);
        let is_kept = |at: &usize| match program.arguments[*at] {
            Argument::Size(var) => size_named(theirs, program.vars.name(var)).is_some(),
            _ => true,
        };
        (0..program.arguments.len()).filter(is_kept).collect()
    }

    pub(super) fn narrow<'a>(&self, fitted: &Kernel, args: &[Arg<'a>]) -> Vec<Arg<'a>> {
        self.kept_by(fitted).into_iter().map(|at| args[at]).collect()
    }

    /// A plan of the fitted kernel that takes this one's arguments.
    pub(super) fn plan_fitted(
        &self,
        queue: &Queue,
        arguments: &Arguments,
        outputs: Option<&[&RawArray]>,
    ) -> Result<Option<Plan>> {
        let Some(fitted) = self.fitted(queue, &arguments.sizes)? else { return Ok(None) };
        let plan = fitted.choose(queue, &self.narrow(&fitted, arguments.args), outputs)?;
        Ok(Some(plan.widened(arguments.args, &self.kept_by(&fitted))))
    }
}

//! Launching a compiled kernel, with no types.
//!
//! `sizes` reads the sizes off the arguments, `plan` checks them against the kernel and the device
//! and builds the program, and `enqueue` follows a plan. Plans are kept, so a launch like a recent
//! one only enqueues.

mod enqueue;
#[cfg(feature = "jit")]
pub(crate) mod fitted;
mod flags;
mod parts;
mod plan;
#[cfg(feature = "jit")]
mod search;
mod sizes;
mod steps;
mod trial;
mod tune;
mod winners;

pub use sizes::bind_sizes;
pub use tune::{Candidate, Tuning};

use crate::array::RawArray;
use crate::backend::{Module, stack};
use crate::device::Space;
use crate::error::Result;
use crate::queue::Choice;
use crate::{Backend, Device, Element, Error, ErrorKind, Queue, Schedules, lock};
use kernel_ir::spec::Spec;
use kernel_ir::{ArrayId, ArrayKind, Machine, usage};
use plan::Plan;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

/// How much longer a schedule is taken to need where its matrix instructions are loops.
const WITHOUT_MATRIX_INSTRUCTIONS: f64 = 3.0;

/// How many plans a kernel keeps.
const RECENT_PLANS: usize = 32;

/// One argument of a launch.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    /// An input, or an array that is changed in place.
    Array(&'a RawArray),
    /// The bytes of a value.
    Scalar(&'a [u8]),
    /// A `usize`.
    Size(usize),
}

/// The argument with this value.
pub fn scalar<T: Element>(value: &T) -> Arg<'_> {
    Arg::Scalar(bytemuck::bytes_of(value))
}

/// One instance of a kernel, with its built programs.
pub struct Kernel {
    encoded: &'static [u8],
    spec: OnceLock<Arc<Spec>>,
    /// The newest first.
    plans: Mutex<Vec<Arc<Plan>>>,
    builds: Mutex<Vec<Arc<Build>>>,
    winners: winners::Winners,
    #[cfg(feature = "jit")]
    jit: fitted::Jit,
}

/// A variant's source with some macros defined, in one context.
struct Build {
    space: Weak<Space>,
    variant: usize,
    macros: Vec<String>,
    /// Locked while it is built, so that threads wait for one build. A failure is not kept.
    module: Mutex<Option<Arc<dyn Module>>>,
}

impl Kernel {
    /// From the bytes of a [`Spec`] and of its origin, which are decoded at first use. Only the
    /// feature `jit` keeps the origin.
    #[cfg_attr(not(feature = "jit"), allow(unused_variables))]
    pub const fn new(encoded: &'static [u8], origin: &'static [u8]) -> Kernel {
        Kernel {
            encoded,
            spec: OnceLock::new(),
            plans: Mutex::new(Vec::new()),
            builds: Mutex::new(Vec::new()),
            winners: winners::Winners::new(),
            #[cfg(feature = "jit")]
            jit: fitted::Jit::new(origin),
        }
    }

    /// From a kernel compiled in this process.
    pub fn from_spec(spec: Spec) -> Kernel {
        Kernel { spec: Arc::new(spec).into(), ..Kernel::new(&[], &[]) }
    }

    /// What the compiler made.
    pub fn spec(&self) -> &Spec {
        self.shared_spec()
    }

    fn shared_spec(&self) -> &Arc<Spec> {
        let decode =
            || Spec::from_bytes(self.encoded).expect("the macro has the runtime's version");
        self.spec.get_or_init(|| decode().into())
    }

    fn named<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| error.in_kernel(&self.spec().program.name))
    }

    /// Checks the arguments, which follow the program's, allocates the outputs and enqueues.
    pub fn launch(&self, queue: &Queue, args: &[Arg]) -> Result<Vec<RawArray>> {
        self.named(|| {
            let plan = self.plan(queue, args, None)?;
            let program = &plan.spec.program;
            let mut outputs = Vec::with_capacity(plan.outputs.len());
            for (id, geometry) in &plan.outputs {
                let array = program.array(*id);
                let output = RawArray::allocate_part(
                    queue,
                    geometry.clone(),
                    array.field.as_ref(),
                    outputs.last(),
                );
                outputs.push(output.map_err(|error| error.at_argument(&array.name))?);
            }
            let borrowed: smallvec::SmallVec<[_; 8]> = outputs.iter().collect();
            enqueue::enqueue(&plan, queue, args, &borrowed, true)?;
            drop(borrowed);
            Ok(outputs)
        })
    }

    /// As [`launch`](Kernel::launch), into the caller's outputs.
    pub fn launch_into(&self, queue: &Queue, args: &[Arg], outputs: &[&RawArray]) -> Result<()> {
        self.named(|| {
            let plan = self.plan(queue, args, Some(outputs))?;
            enqueue::enqueue(&plan, queue, args, outputs, false)
        })
    }

    /// The global scratch memory that a launch with these arguments needs.
    pub fn scratch_bytes(&self, queue: &Queue, args: &[Arg]) -> Result<usize> {
        self.named(|| Ok(self.plan(queue, args, None)?.scratch.iter().sum()))
    }

    /// The number of the candidate that a launch with these arguments runs.
    pub fn chosen(&self, queue: &Queue, args: &[Arg]) -> Result<usize> {
        Ok(self.named(|| self.plan(queue, args, None))?.candidate)
    }

    /// The directives that a launch with these arguments runs.
    pub fn script(&self, queue: &Queue, args: &[Arg]) -> Result<String> {
        let plan = self.named(|| self.plan(queue, args, None))?;
        Ok(plan.spec.variants[plan.variant].script.clone())
    }

    /// How many schedules the queue can choose among.
    pub fn candidates(&self, queue: &Queue) -> usize {
        self.variants(queue.choice).len()
    }

    /// The sizes, by the numbers of their variables, once shapes and assumptions are checked.
    pub fn sizes(&self, args: &[Arg]) -> Result<Vec<i64>> {
        self.named(|| Ok(sizes::Arguments::new(&self.spec().program, args, None)?.sizes))
    }

    /// Zeros in the shape and layout that one of the program's arrays has at these sizes.
    pub fn allocate(&self, queue: &Queue, id: ArrayId, sizes: &[i64]) -> Result<RawArray> {
        self.allocate_all(queue, [id], sizes).map(|mut arrays| arrays.remove(0))
    }

    /// The same for several. The fields of one argument share their structs.
    pub fn allocate_all(
        &self,
        queue: &Queue,
        ids: impl IntoIterator<Item = ArrayId>,
        sizes: &[i64],
    ) -> Result<Vec<RawArray>> {
        let mut arrays = Vec::new();
        for array in ids.into_iter().map(|id| self.spec().program.array(id)) {
            let zeros = self.named(|| {
                let geometry = sizes::geometry(array, sizes)?.into();
                RawArray::allocate_part(queue, geometry, array.field.as_ref(), arrays.last())?
                    .cleared()
            });
            arrays.push(zeros.map_err(|error| error.at_argument(&array.name))?);
        }
        Ok(arrays)
    }

    /// The candidates, as positions among the spec's variants.
    fn variants(&self, choice: Choice) -> Vec<usize> {
        let variants = &self.spec().variants;
        let on_gpu = choice.schedules == Schedules::Gpu;
        (0..variants.len()).filter(|variant| variants[*variant].is_for(on_gpu)).collect()
    }

    fn plan(
        &self,
        queue: &Queue,
        args: &[Arg],
        outputs: Option<&[&RawArray]>,
    ) -> Result<Arc<Plan>> {
        if let Some(plan) = lock(&self.plans).iter().find(|plan| plan.suits(queue, args, outputs)) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(self.choose(queue, args, outputs)?);
        let mut plans = lock(&self.plans);
        plans.retain(|plan| plan.space.strong_count() > 0);
        plans.truncate(RECENT_PLANS - 1);
        plans.insert(0, plan.clone());
        Ok(plan)
    }

    /// Puts the candidates in the order in which an untuned launch tries them.
    fn rank(&self, variants: &mut [usize], device: &Device, on_gpu: bool, sizes: &[i64]) {
        static CPU: LazyLock<Machine> = LazyLock::new(Machine::this_cpu);
        let machine = match on_gpu {
            true => Machine::gpu_with(device.limits().local_bytes as i64),
            false => &*CPU,
        };
        let all = &self.spec().variants;
        let is_cramped = |variant: &usize| all[*variant].register_bytes > machine.register_bytes;
        variants.sort_by_key(is_cramped);
        let roomy = variants.partition_point(|variant| !is_cramped(variant));
        let cycles = |at: &usize| {
            let (estimate, generation) = (all[*at].estimate.as_ref()?, device.limits().generation);
            let has_teams = generation == 9 && device.backend() == Backend::Cuda;
            let has_instructions = all[*at].launches.matrix_generation <= generation
                && (has_teams || !estimate.has_teams);
            let cycles = estimate.time(machine, sizes).cycles;
            Some(if has_instructions { cycles } else { cycles * WITHOUT_MATRIX_INSTRUCTIONS })
        };
        let Some(mut cycles) = variants[..roomy].iter().map(cycles).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        for first in 0..roomy {
            let best = usage::preferred(cycles.iter().copied()).unwrap_or(0);
            variants[first..=first + best].rotate_right(1);
            cycles.remove(best);
        }
    }

    /// The candidates as a launch tries them where `tune` has left no record.
    fn untuned_order(&self, queue: &Queue, sizes: &[i64]) -> Vec<usize> {
        let (mut variants, tuned) = (self.variants(queue.choice), &self.spec().tuned);
        variants.retain(|at| !tuned.iter().any(|each| each.is_extra && each.variant == *at));
        self.rank(&mut variants, queue.device(), queue.choice.schedules == Schedules::Gpu, sizes);
        variants.splice(0..0, self.checked_in(queue, sizes));
        variants
    }

    /// Plans the remembered winner, else the best candidate that the device has room for.
    fn choose(&self, queue: &Queue, args: &[Arg], outputs: Option<&[&RawArray]>) -> Result<Plan> {
        let arguments = sizes::Arguments::new(&self.spec().program, args, outputs)?;
        arguments.check_context(&self.spec().program, queue)?;
        #[cfg(feature = "jit")]
        if let Some(plan) = self.plan_fitted(queue, &arguments, outputs)? {
            return Ok(plan);
        }
        let (all, asked) = (self.variants(queue.choice), queue.choice.candidate);
        let count = all.len();
        let heeds_tuning = asked.is_none_or(|candidate| candidate == count);
        let winner = heeds_tuning.then(|| self.winner(queue, &arguments.sizes)).flatten();
        let has_won = |at: &usize| winner.as_ref() == Some(&self.spec().variants[*at].script);
        let own_winner = all.iter().copied().find(has_won);
        #[cfg(feature = "jit")]
        if let (Some(script), None) = (&winner, own_winner)
            && let Some(plan) = self.plan_scripted(queue, script, args, outputs)?
        {
            return Ok(plan);
        }
        let variants: Vec<usize> = match asked {
            Some(candidate) => all.get(candidate).copied().into_iter().collect(),
            None => {
                own_winner.into_iter().chain(self.untuned_order(queue, &arguments.sizes)).collect()
            }
        };
        let mut refusal = None;
        for variant in variants {
            match Plan::new(self, queue, variant, &arguments) {
                Err(error) if error.kind() == ErrorKind::Limit => {
                    refusal = refusal.or(Some(error));
                }
                planned => return planned,
            }
        }
        Err(refusal.unwrap_or_else(|| {
            let wanted = queue.choice.candidate.unwrap_or(0);
            let message =
                format!("the queue asks for candidate {wanted}, and there are {count}, from 0");
            Error::new(ErrorKind::Unsupported, message)
        }))
    }

    fn module(
        &self,
        space: &Arc<Space>,
        variant: usize,
        macros: Vec<String>,
    ) -> Result<Arc<dyn Module>> {
        let mut builds = lock(&self.builds);
        builds.retain(|build| build.space.strong_count() > 0);
        let same = |build: &&Arc<Build>| {
            build.space.as_ptr() == Arc::as_ptr(space)
                && build.variant == variant
                && build.macros == macros
        };
        let build = builds.iter().find(same).cloned().unwrap_or_else(|| {
            let space = Arc::downgrade(space);
            let build = Arc::new(Build { space, variant, macros, module: Mutex::default() });
            builds.push(build.clone());
            build
        });
        drop(builds);

        let mut module = lock(&build.module);
        if let Some(module) = &*module {
            return Ok(module.clone());
        }
        let variant = &self.spec().variants[variant];
        let source = variant.source(space.device.backend().target()).map_err(|why| {
            Error::new(ErrorKind::Unsupported, format!("it cannot run on {}: {why}", space.device))
        })?;
        // A driver's compiler needs more stack than the caller may have.
        let compile = || space.context.build(source, &build.macros, &variant.launches.entries);
        let built = stack::on_own(0, compile)??;
        Ok(module.insert(built.into()).clone())
    }
}

fn is_written(kind: ArrayKind) -> bool {
    matches!(kind, ArrayKind::InPlace | ArrayKind::Output)
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.spec().program.name).finish_non_exhaustive()
    }
}

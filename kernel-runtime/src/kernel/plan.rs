//! Everything about a launch that depends only on the sizes, the storage and the device.

use super::flags::{self, Flags};
use super::sizes::{self, Arguments, overflow};
use super::steps::each_grid;
use super::{Arg, Kernel};
use crate::array::RawArray;
use crate::array::geometry::Geometry;
use crate::backend::{ALIGNMENT, Module};
use crate::device::Space;
use crate::error::Result;
use crate::queue::Choice;
use crate::{Backend, Device, Error, ErrorKind, Queue};
use kernel_ir::spec::{Flag, HostStep, Launches, Spec};
use kernel_ir::{Argument, ArrayId, Var};
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

pub(super) struct Plan {
    pub space: Weak<Space>,
    choice: Choice,
    arguments: Vec<Signature>,
    /// Of the caller's outputs, if the plan is for those.
    given_outputs: Option<Vec<Signature>>,

    /// The kernel's own, or that of one compiled in its place.
    pub spec: Arc<Spec>,
    pub variant: usize,
    /// As [`Queue::with_candidate`] numbers it.
    pub candidate: usize,
    pub module: Arc<dyn Module>,
    pub flags: Flags,
    /// By the numbers of the variant's variables.
    pub values: Vec<i64>,
    /// The arrays of the arguments, then the outputs.
    pub arrays: Vec<ArrayId>,
    /// For each of the program's arrays, its position in `arrays`.
    pub array_positions: Vec<usize>,
    /// For each of the program's scalars, its position among the arguments.
    pub scalar_positions: Vec<usize>,
    pub outputs: Vec<(ArrayId, Arc<Geometry>)>,
    /// In bytes, for each slot, and last for the buffer of `Flag::PrivateBuffer` if that is set.
    pub scratch: Vec<usize>,
    /// The launches in turn, unless the host loops.
    pub fixed: Option<Vec<Grid>>,
}

/// What a plan depends on in one argument.
enum Signature {
    Array(Stored),
    Scalar(usize),
    Size(usize),
}

/// An array's storage, short of its address.
#[derive(Clone)]
pub(super) struct Stored {
    pub geometry: Arc<Geometry>,
    /// Stands for the offset in bytes: zero only if that is, and as well aligned as the address.
    pub offset: usize,
    pub buffer_bytes: usize,
}

fn offset_class(offset: usize) -> usize {
    if offset == 0 { 0 } else { 1 << (offset | ALIGNMENT).trailing_zeros() }
}

impl Stored {
    fn of(array: &RawArray) -> Stored {
        let (offset, buffer_bytes) =
            (offset_class(array.buffer.skew + array.offset), array.buffer.memory.bytes());
        Stored { geometry: array.geometry.clone(), offset, buffer_bytes }
    }
}

impl Signature {
    fn of(arg: &Arg) -> Signature {
        match *arg {
            Arg::Array(array) => Signature::Array(Stored::of(array)),
            Arg::Scalar(bytes) => Signature::Scalar(bytes.len()),
            Arg::Size(size) => Signature::Size(size),
        }
    }

    fn suits(&self, arg: Arg, space: &Arc<Space>) -> bool {
        match (self, arg) {
            (Signature::Array(stored), Arg::Array(array)) => {
                stored.buffer_bytes == array.buffer.memory.bytes()
                    && stored.offset == offset_class(array.buffer.skew + array.offset)
                    && Arc::ptr_eq(&array.queue().stream.space, space)
                    && stored.geometry == array.geometry
            }
            (Signature::Scalar(len), Arg::Scalar(bytes)) => *len == bytes.len(),
            (Signature::Size(planned), Arg::Size(size)) => *planned == size,
            _ => false,
        }
    }
}

/// One launch of one entry.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub entry: usize,
    pub groups: [usize; 3],
    pub items: usize,
}

/// The most that a variant's launches ask for.
#[derive(Default)]
pub(super) struct Demands {
    /// For each entry: in a group, and in a launch.
    pub items: Vec<usize>,
    pub total_items: Vec<usize>,
    pub groups: [usize; 3],
    /// What each size and each of the host's loop variables takes.
    pub values: Vec<RangeInclusive<i64>>,
}

fn check_limit(what: &str, needed: usize, most: usize, device: &Device) -> Result<()> {
    if needed <= most {
        return Ok(());
    }
    let message = format!("its schedule needs {needed} {what}, and {device} has {most}");
    Err(Error::new(ErrorKind::Limit, message))
}

/// Lists for each entry the variables of the host's loops round it.
fn note_loops(steps: &[HostStep], outer: &[Var], by_entry: &mut [Vec<Var>]) {
    for step in steps {
        match step {
            HostStep::Launch(entry) => by_entry[*entry].extend(outer),
            HostStep::Repeat { var, body, .. } => {
                note_loops(body, &[outer, &[*var]].concat(), by_entry)
            }
            HostStep::Clear(_) | HostStep::LeaveIf(_) => {}
        }
    }
}

/// Goes through every launch, so that none is refused after an earlier one has written.
fn survey(launches: &Launches, values: &[i64], device: &Device) -> Result<Demands> {
    let limits = device.limits();
    let items = vec![0; launches.entries.len()];
    let ranges = values.iter().map(|value| *value..=*value).collect();
    let mut demands = Demands { total_items: items.clone(), items, groups: [0; 3], values: ranges };
    let (mut loops, mut is_set) =
        (vec![Vec::new(); launches.entries.len()], vec![false; values.len()]);
    note_loops(&launches.steps, &[], &mut loops);
    each_grid(launches, &launches.steps, &mut values.to_vec(), None, &mut |grid, values| {
        let entry = &launches.entries[grid.entry];
        check_limit("work items in a group", grid.items, limits.items, device)?;
        check_limit("bytes of local memory", entry.local_bytes, limits.local_bytes, device)?;
        let movable = if device.backend() == Backend::OpenCl { entry.movable_bytes } else { 0 };
        let on_stack = grid.items.saturating_mul(entry.private_bytes.saturating_sub(movable));
        check_limit("bytes of private memory for a group", on_stack, limits.private_bytes, device)?;
        let total = grid.groups.iter().try_fold(grid.items as i64, |n, g| n.checked_mul(*g as i64));
        let most = &mut demands.total_items[grid.entry];
        *most = (total.ok_or_else(overflow)? as usize).max(*most);
        for at in loops[grid.entry].iter().map(|var| var.0 as usize) {
            let (range, value) = (&mut demands.values[at], values[at]);
            *range = match std::mem::replace(&mut is_set[at], true) {
                true => value.min(*range.start())..=value.max(*range.end()),
                false => value..=value,
            };
        }
        demands.items[grid.entry] = demands.items[grid.entry].max(grid.items);
        demands.groups = std::array::from_fn(|axis| demands.groups[axis].max(grid.groups[axis]));
        Ok(())
    })?;
    Ok(demands)
}

fn check_features(launches: &Launches, device: &Device) -> Result<()> {
    let (needs, has) = (launches.needs, device.limits().has);
    let lacking = match () {
        () if needs.f64 && !has.f64 => "`f64`",
        () if needs.atomics64 && !has.atomics64 => "64-bit atomics",
        () => return Ok(()),
    };
    Err(Error::new(ErrorKind::Unsupported, format!("it needs {lacking}, which {device} lacks")))
}

fn scratch_bytes(launches: &Launches, values: &[i64]) -> Result<Vec<usize>> {
    let bytes = |scratch: &kernel_ir::spec::Scratch| {
        let len = scratch.len.eval(&|var| values[var.0 as usize]);
        let bytes = len.and_then(|len| len.max(0).checked_mul(scratch.ty.bytes() as i64));
        bytes.map(|bytes| bytes as usize).ok_or_else(|| {
            let message =
                format!("the size in bytes of the temporary `{}` overflows", scratch.name);
            Error::new(ErrorKind::Shape, message)
        })
    };
    let slots = launches.scratch.iter().map(bytes).collect::<Result<Vec<usize>>>()?;
    slots.iter().try_fold(0, |sum: usize, slot| sum.checked_add(*slot)).ok_or_else(overflow)?;
    Ok(slots)
}

impl Plan {
    pub fn new(
        kernel: &Kernel,
        queue: &Queue,
        variant: usize,
        arguments: &Arguments,
    ) -> Result<Plan> {
        let (program, device) = (&kernel.spec().program, queue.device());
        let launches = &kernel.spec().variants[variant].launches;
        check_features(launches, device)?;
        let mut values = arguments.sizes.clone();
        values.resize(values.len().max(launches.vars.count() as usize), 0);

        let mut arrays: Vec<ArrayId> = arguments.arrays.iter().map(|(id, _)| *id).collect();
        let mut stored: Vec<Stored> = arguments.arrays.iter().map(|(_, a)| Stored::of(a)).collect();
        let mut outputs = Vec::new();
        for id in sizes::outputs(program).filter(|_| !arguments.has_outputs) {
            let array = program.array(id);
            let geometry =
                sizes::geometry(array, &values).map_err(|e| e.at_argument(&array.name))?;
            let within = array.field.as_ref().map(|field| geometry.within(field)).transpose()?;
            let ((offset, buffer_bytes), geometry) =
                (within.unwrap_or((0, geometry.bytes())), Arc::new(geometry));
            arrays.push(id);
            outputs.push((id, geometry.clone()));
            stored.push(Stored { geometry, offset: offset_class(offset), buffer_bytes });
        }
        let mut array_positions = vec![usize::MAX; program.arrays.len()];
        arrays.iter().enumerate().for_each(|(position, id)| array_positions[id.0] = position);
        let mut scalar_positions = vec![usize::MAX; program.scalars.len()];
        for (position, argument) in program.arguments.iter().enumerate() {
            if let Argument::Scalar(scalar) = argument {
                scalar_positions[*scalar] = position;
            }
        }

        let mut scratch = scratch_bytes(launches, &values)?;
        let demands = survey(launches, &values, device)?;
        let stored_of = |id: ArrayId| &stored[array_positions[id.0]];
        let serves = kernel.spec().variants[variant].serves;
        let launch = flags::Launch {
            program,
            launches,
            serves,
            device,
            values: &values,
            stored: &stored_of,
        };
        let flags = launch.flags(&demands, &stored)?;
        if flags.has(Flag::PrivateBuffer) {
            scratch.push(demands.private_buffer_bytes(&launches.entries, flags, device.limits()));
        }
        let module = kernel.module(&queue.stream.space, variant, flags.macros(program, device));
        if let Some(promised) = device.limits().promised_local_bytes.filter(|_| module.is_err()) {
            let needed = launches.entries.iter().map(|entry| entry.local_bytes).max();
            check_limit("bytes of local memory", needed.unwrap_or(0), promised, device)?;
        }
        let module = module?;
        for (entry, items) in demands.items.iter().enumerate() {
            let what = "work items in a group, at the registers that each takes";
            check_limit(what, *items, module.most_items(entry), device)?;
        }

        let mut fixed = None;
        if launches.steps.iter().all(|step| matches!(step, HostStep::Launch(_))) {
            let grids = fixed.insert(Vec::new());
            each_grid(launches, &launches.steps, &mut values, None, &mut |grid, _| {
                grids.push(grid);
                Ok(())
            })?;
        }
        let first_output = stored.len() - sizes::outputs(program).count();
        let given = || stored[first_output..].iter().cloned().map(Signature::Array).collect();
        Ok(Plan {
            space: Arc::downgrade(&queue.stream.space),
            choice: queue.choice,
            arguments: arguments.args.iter().map(Signature::of).collect(),
            given_outputs: arguments.has_outputs.then(given),
            spec: kernel.shared_spec().clone(),
            variant,
            candidate: kernel.variants(queue.choice).partition_point(|other| *other < variant),
            module,
            flags,
            values,
            arrays,
            array_positions,
            scalar_positions,
            outputs,
            scratch,
            fixed,
        })
    }

    /// The same plan for a longer list of arguments, of which it takes those at `kept`.
    #[cfg(feature = "jit")]
    pub fn widened(mut self, args: &[Arg], kept: &[usize]) -> Plan {
        self.scalar_positions.iter_mut().for_each(|position| *position = kept[*position]);
        Plan { arguments: args.iter().map(Signature::of).collect(), ..self }
    }

    /// The same plan, as the one that `queue` runs and numbers so.
    #[cfg(feature = "jit")]
    pub fn chosen_by(self, queue: &Queue, candidate: usize) -> Plan {
        Plan { choice: queue.choice, candidate, ..self }
    }

    /// Whether planning this launch would give this plan.
    pub fn suits(&self, queue: &Queue, args: &[Arg], outputs: Option<&[&RawArray]>) -> bool {
        let space = &queue.stream.space;
        let outputs_suit = || match (&self.given_outputs, outputs) {
            (Some(planned), Some(given)) => {
                planned.len() == given.len()
                    && planned.iter().zip(given).all(|(p, array)| p.suits(Arg::Array(array), space))
            }
            (planned, given) => planned.is_none() && given.is_none(),
        };
        self.space.as_ptr() == Arc::as_ptr(space)
            && self.choice == queue.choice
            && self.arguments.len() == args.len()
            && self.arguments.iter().zip(args).all(|(planned, arg)| planned.suits(*arg, space))
            && outputs_suit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Limits;
    use crate::device::{Description, Locator};
    use kernel_ir::spec::{Entry, Needs, Param};

    fn device(change: impl FnOnce(&mut Limits)) -> Device {
        let mut limits = crate::backend::host::limits();
        change(&mut limits);
        let (name, platform, version) = ("Small".to_owned(), String::new(), String::new());
        let locator = Locator::OpenCl(0);
        Device::new(Description { locator, name, platform, version, is_gpu: true, limits })
    }

    #[test]
    fn a_missing_feature_is_named() {
        let small = device(|limits| limits.has = Needs::default());
        let check = |f64, atomics64| {
            let launches = Launches { needs: Needs { f64, atomics64 }, ..Launches::default() };
            check_features(&launches, &small).map_err(|error| error.to_string())
        };
        assert_eq!(check(false, false), Ok(()));
        assert_eq!(check(true, false).unwrap_err(), "it needs `f64`, which Small (OpenCL) lacks");
        assert!(check(false, true).unwrap_err().contains("64-bit atomics"));
    }

    #[test]
    fn parameters_past_the_limit_need_a_table() {
        let program = kernel_ir::Program::default();
        let is_packed = |pointers: usize, tables: bool| {
            let device =
                device(|limits| (limits.parameter_bytes, limits.tables) = (Some(1024), tables));
            let (name, params) = (String::new(), (0..pointers).map(Param::Scratch).collect());
            let (groups, items) = (Vec::new(), 1.into());
            let entry = Entry {
                name,
                params,
                groups,
                items,
                local_bytes: 0,
                private_bytes: 0,
                movable_bytes: 0,
            };
            let launches = &Launches { entries: vec![entry], ..Launches::default() };
            let stored = &|_| unreachable!("the kernel has no arrays");
            let launch = flags::Launch {
                program: &program,
                launches,
                serves: kernel_ir::spec::Serves::Gpu,
                device: &device,
                values: &[],
                stored,
            };
            let flags = launch.flags(&survey(launches, &[], &device)?, &[])?;
            Result::Ok(flags.has(Flag::Packed))
        };
        assert!(!is_packed(128, false).unwrap() && !is_packed(128, true).unwrap());
        assert!(is_packed(129, true).unwrap());
        let refusal = is_packed(129, false).unwrap_err().to_string();
        assert!(refusal.contains("take 1032 bytes, and Small (OpenCL) has 1024 and no shared"));
    }
}

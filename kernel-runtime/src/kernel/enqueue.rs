//! Following a plan. This is all that a warm launch does, so it avoids the heap.

use super::flags::{pointers, scalar_bytes};
use super::plan::{Grid, Plan};
use super::steps::{Flags, each_grid};
use super::{Arg, is_written};
use crate::array::RawArray;
use crate::backend::{Call, Memory, Value};
use crate::error::Result;
use crate::stream::Stream;
use crate::{Error, ErrorKind, Queue, lock};
use kernel_ir::spec::{Flag, Launches, Param};
use kernel_ir::{Array, ArrayId, Field, LayoutStep, Program};
use smallvec::SmallVec;
use std::sync::Arc;

type Few<T> = SmallVec<[T; 12]>;

/// `fresh` says that the outputs were allocated for this launch.
pub(super) fn enqueue(
    plan: &Plan,
    queue: &Queue,
    args: &[Arg],
    outputs: &[&RawArray],
    fresh: bool,
) -> Result<()> {
    let spec = &plan.spec;
    let (program, launches) = (&spec.program, &spec.variants[plan.variant].launches);
    let stream = &queue.stream;
    let mut arrays: Few<&RawArray> = Few::new();
    for arg in args {
        if let Arg::Array(array) = arg {
            arrays.push(array);
        }
    }
    arrays.extend_from_slice(outputs);
    let arrays = &arrays[..];
    for (array, id) in arrays.iter().zip(&plan.arrays) {
        array.check_home().map_err(|error| error.at_argument(&program.array(*id).name))?;
    }
    check_overlap(program, plan, arrays)?;

    let zeroed =
        launches.zeroed.iter().map(|id| (program.array(*id), arrays[plan.array_positions[id.0]]));
    let needs_care = |(declared, array): &(&Array, &RawArray)| {
        array.geometry.has_gaps && !fresh && dense_structs(declared).is_none()
    };
    for (_, array) in zeroed.clone().filter(needs_care) {
        array.fill(&vec![0; array.ty().bytes()])?;
    }

    let _gate = stream.enter(arrays.iter().map(|array| &*array.buffer));
    let mut state = lock(&stream.state);
    stream.reserve_scratch(&mut state, &plan.scratch)?;
    for (array, id) in arrays.iter().zip(&plan.arrays) {
        array.buffer.claim(stream, is_written(program.array(*id).kind))?;
    }
    let mut last = None;
    for (declared, array) in zeroed.filter(|each| each.1.geometry.len > 0 && !needs_care(each)) {
        // Every field of an output starts as zero, so one fill serves them all.
        let (start, span) = match dense_structs(declared) {
            Some(field) => array.span_of_structs(field)?,
            None => (array.offset, array.span()),
        };
        let place = (Arc::as_ptr(&array.buffer), start);
        if last.replace(place) != Some(place) {
            stream.driver.fill(span, &[0])?;
        }
    }
    let fault_base =
        if launches.faults.is_empty() { 1 } else { state.fault_base(spec, plan.variant) };
    let scratch = &state.scratch;
    let launch = Launch { program, launches, plan, stream, args, arrays, scratch, fault_base };
    match &plan.fixed {
        Some(grids) => grids.iter().try_for_each(|grid| launch.run(*grid, &plan.values)),
        None => {
            let run = &mut |grid, values: &[i64]| launch.run(grid, values);
            each_grid(launches, &launches.steps, &mut plan.values.clone(), Some(&launch), run)
                .map(drop)
        }
    }
}

/// The field that an array is, if it lies among others in structs that have no gaps between them.
fn dense_structs(array: &Array) -> Option<&Field> {
    array
        .field
        .as_ref()
        .filter(|_| matches!(array.layout.last(), Some(LayoutStep::Interleaved { .. })))
}

/// Refuses a written array whose span meets another's.
fn check_overlap(program: &Program, plan: &Plan, arrays: &[&RawArray]) -> Result<()> {
    let mut order: Few<_> =
        arrays.iter().map(|array| Arc::as_ptr(&array.buffer)).zip(0..).collect();
    order.sort_unstable();
    let sharing = order.chunk_by(|a, b| a.0 == b.0);
    for group in sharing.filter(|group| group.len() > 1) {
        let declared = |position: usize| program.array(plan.arrays[position]);
        let argument = |position: usize| {
            position - declared(position).field.as_ref().map_or(0, |field| field.number)
        };
        let end = |array: &RawArray| array.offset + array.geometry.bytes();
        for &(_, written) in group.iter().filter(|(_, n)| is_written(declared(*n).kind)) {
            for &(_, other) in
                group.iter().filter(|(_, other)| argument(*other) != argument(written))
            {
                let (a, b) = (arrays[written], arrays[other]);
                if a.offset.max(b.offset) < end(a).min(end(b)) {
                    let message = format!("it is written, and overlaps `{}`", declared(other).name);
                    let error = Error::new(ErrorKind::Overlap, message);
                    return Err(error.at_argument(&declared(written).name));
                }
            }
        }
    }
    Ok(())
}

struct Launch<'a> {
    program: &'a Program,
    launches: &'a Launches,
    plan: &'a Plan,
    stream: &'a Stream,
    args: &'a [Arg<'a>],
    arrays: &'a [&'a RawArray],
    scratch: &'a [Memory],
    fault_base: usize,
}

impl Flags for Launch<'_> {
    fn clear(&self, slot: usize) -> Result<()> {
        self.stream.driver.fill(self.scratch[slot].span(0, 1), &[0])
    }

    fn is_set(&self, slot: usize) -> Result<bool> {
        let mut flag = [0];
        self.stream.driver.read(self.scratch[slot].span(0, 1), &mut flag)?;
        Ok(flag != [0])
    }
}

impl Launch<'_> {
    fn array(&self, id: ArrayId) -> &RawArray {
        self.arrays[self.plan.array_positions[id.0]]
    }

    fn scalar(&self, scalar: usize) -> &[u8] {
        match self.args[self.plan.scalar_positions[scalar]] {
            Arg::Scalar(bytes) => bytes,
            _ => unreachable!("the plan has checked each argument's kind"),
        }
    }

    /// The bytes of a parameter that the caller does not hold as they are passed.
    fn prepared(&self, param: Param) -> Result<Option<Arc<[u8]>>> {
        let by_value =
            || !self.plan.flags.has(Flag::ByPointer) && !self.stream.space.is_synchronous;
        Ok(match param {
            Param::ByValue(id) if by_value() => {
                let array = self.array(id);
                Some(array.buffer.mirror(array.offset, array.geometry.bytes())?)
            }
            Param::Scalar(scalar) if !self.scalar(scalar).len().is_power_of_two() => {
                let mut padded = self.scalar(scalar).to_vec();
                padded.resize(scalar_bytes(self.program.scalars[scalar].ty), 0);
                Some(padded.into())
            }
            _ => None,
        })
    }

    fn value(&self, param: Param, variables: &[i64]) -> Value<'_> {
        let flags = self.plan.flags;
        let wide =
            flags.has(Flag::Wide) || flags.has(Flag::Packed) || self.stream.space.is_synchronous;
        let index =
            |value: i64| if wide { Value::Wide(value) } else { Value::Narrow(value as i32) };
        match param {
            Param::Array(id) | Param::ByValue(id) => {
                let written = is_written(self.program.array(id).kind);
                Value::Pointer { span: self.array(id).span(), written }
            }
            Param::Scratch(slot) => {
                let span = self.scratch[slot].span(0, self.plan.scratch[slot]);
                Value::Pointer { span, written: true }
            }
            Param::Scalar(scalar) => Value::Bytes(self.scalar(scalar)),
            Param::Size(var) => index(variables[var.0 as usize]),
            Param::Stride(id, axis) => index(self.array(id).geometry.axes[axis].stride as i64),
            Param::Faults => Value::Pointer { span: self.stream.fault_word.whole(), written: true },
            Param::FaultBase => Value::Narrow(self.fault_base as i32),
        }
    }

    fn run(&self, grid: Grid, variables: &[i64]) -> Result<()> {
        let (entry, flags) = (&self.launches.entries[grid.entry], self.plan.flags);
        let mut prepared: SmallVec<[(Param, Arc<[u8]>); 4]> = SmallVec::new();
        for &param in &entry.params {
            if let Some(bytes) = self.prepared(param)? {
                prepared.push((param, bytes));
            }
        }
        let mut prepared = prepared.iter().peekable();
        let (mut table, mut values) = (Vec::new(), Few::new());
        for &param in &entry.params {
            match prepared.next_if(|(its, _)| *its == param) {
                Some((_, bytes)) => values.push(Value::Bytes(bytes)),
                None if flags.has(Flag::Packed) && param.is_packed() => {
                    table.push(self.value(param, variables))
                }
                None => values.push(self.value(param, variables)),
            }
        }
        if flags.has(Flag::Packed) && table.is_empty() {
            table.push(Value::Wide(0));
        }
        if flags.has(Flag::Offsets) {
            let offset = |array: &RawArray| Value::Wide((array.offset / array.ty().bytes()) as i64);
            values.extend(pointers(entry, flags).map(|id| offset(self.array(id))));
        }
        if flags.has(Flag::PrivateBuffer) && entry.movable_bytes > 0 {
            values.push(self.value(Param::Scratch(self.launches.scratch.len()), variables));
        }
        let launch = |values: &[Value], groups| {
            self.stream.driver.launch(&Call {
                module: &*self.plan.module,
                entry: grid.entry,
                table: &table,
                values,
                groups,
                items: grid.items,
                local_bytes: entry.local_bytes,
                private_bytes: entry.private_bytes,
            })
        };
        if !flags.has(Flag::GroupOffsets) {
            return launch(&values, grid.groups);
        }

        let own = values.len();
        for (first, groups) in grid.parts(entry, flags, self.stream.space.device.limits()) {
            values.truncate(own);
            values.extend(first.map(|offset| Value::Wide(offset as i64)));
            launch(&values, groups)?;
        }
        Ok(())
    }
}

//! Which form of a variant's source a launch needs.

use super::plan::{Demands, Stored};
use crate::error::Result;
use crate::storable::ElementType;
use crate::{Backend, Device, Error, ErrorKind};
use kernel_ir::spec::{Entry, Flag, Launches, Param, Serves, preamble_flag};
use kernel_ir::{ArrayId, ArrayKind, Count, Preamble, Program, Type, Var};
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Default)]
pub(super) struct Flags(u16);

impl Flags {
    pub fn has(self, flag: Flag) -> bool {
        self.0 & (1 << flag as u16) != 0
    }

    fn set(&mut self, flag: Flag, on: bool) {
        self.0 = self.0 & !(1 << flag as u16) | u16::from(on) << flag as u16;
    }

    /// The macros to define: these, and those of the preambles for this device.
    pub fn macros(self, program: &Program, device: &Device) -> Vec<String> {
        let kind = if device.is_gpu() { "gpu" } else { "cpu" };
        let applies = |preamble: &Preamble| {
            preamble
                .only
                .iter()
                .all(|only| only == kind || only == device.backend().target().name())
                && preamble.device.as_ref().is_none_or(|part| device.is_called(part))
        };
        let flags = Flag::ALL.into_iter().filter(|flag| self.has(*flag));
        let preambles = (0..program.preambles.len()).filter(|n| applies(&program.preambles[*n]));
        flags.map(|flag| flag.name().to_owned()).chain(preambles.map(preamble_flag)).collect()
    }
}

/// The bytes that a scalar parameter takes.
pub(super) fn scalar_bytes(ty: Type) -> usize {
    ty.bytes().next_power_of_two()
}

/// A launch that is being planned.
pub(super) struct Launch<'a> {
    pub program: &'a Program,
    pub launches: &'a Launches,
    pub serves: Serves,
    pub device: &'a Device,
    pub values: &'a [i64],
    pub stored: &'a dyn Fn(ArrayId) -> &'a Stored,
}

impl Launch<'_> {
    pub fn flags(&self, demands: &Demands, arrays: &[Stored]) -> Result<Flags> {
        let (limits, backend) = (self.device.limits(), self.device.backend());
        let entries = &self.launches.entries;
        let mut flags = Flags::default();
        // A CPU's compiler folds indices into addresses only if they are as wide as pointers.
        let is_faster =
            self.serves == Serves::Cpu && !self.device.is_gpu() && backend != Backend::Ispc;
        flags.set(Flag::Wide, self.needs_64_bits(demands, arrays)? || is_faster);
        flags.set(Flag::Unaligned, !self.is_aligned());
        flags.set(Flag::NoTasks, backend == Backend::Ispc);
        flags.set(Flag::PrivateBuffer, demands.needs_private_buffer(entries, limits));
        flags.set(Flag::GroupOffsets, demands.needs_parts(entries, flags, limits));
        limits.flag.into_iter().for_each(|flag| flags.set(flag, true));
        let Some(room) = limits.parameter_bytes else { return Ok(flags) };

        let needed = |flags| entries.iter().map(|entry| self.parameter_bytes(entry, flags)).max();
        let mut try_with = |added: &[Flag]| {
            added.iter().for_each(|flag| flags.set(*flag, true));
            if backend == Backend::OpenCl && !flags.has(Flag::Packed) {
                let so_far = flags;
                let mut pointers = entries.iter().flat_map(|entry| pointers(entry, so_far));
                flags.set(Flag::Offsets, pointers.any(|id| (self.stored)(id).offset != 0));
                flags.set(Flag::NoConstant, !entries.iter().all(|e| self.constants_fit(e, so_far)));
            } else {
                flags.set(Flag::Offsets, false);
            }
            (flags, needed(flags).unwrap_or(0))
        };
        let mut attempt = try_with(&[]);
        if attempt.1 > room {
            attempt = try_with(&[Flag::ByPointer]);
        }
        if attempt.1 > room && limits.tables {
            attempt = try_with(&[Flag::NoConstant, Flag::Packed]);
        }
        let ((flags, needed), device) = (attempt, self.device);
        if needed <= room {
            return Ok(flags);
        }
        let mut message = format!("its parameters take {needed} bytes, and {device} has {room}");
        if !limits.tables {
            message += " and no shared virtual memory to pass them through";
        }
        Err(Error::new(ErrorKind::Limit, message))
    }

    fn eval(&self, count: &Count) -> Option<i64> {
        count.eval(&|var| self.values[var.0 as usize])
    }

    /// Whether an index may not fit in 32 bits. It is an error if one may not fit in 64.
    fn needs_64_bits(&self, demands: &Demands, arrays: &[Stored]) -> Result<bool> {
        let value = |var: Var| demands.values[var.0 as usize].clone();
        let Some(computed) = self.launches.index_ranges.extremes(&value) else {
            return Err(self.overflow());
        };
        let fits = |range: &RangeInclusive<i64>| {
            [range.start(), range.end()].into_iter().all(|end| i32::try_from(*end).is_ok())
        };
        let are_narrow = fits(&computed) && demands.values.iter().all(fits);
        Ok(!are_narrow || self.longest(demands, arrays) >= i32::MAX as u64)
    }

    fn overflow(&self) -> Error {
        let Program { sizes, vars, .. } = self.program;
        let show = |size: &Var| format!("{} = {}", vars.name(*size), self.values[size.0 as usize]);
        let mut message = "index arithmetic does not fit in 64 bits".to_owned();
        if !sizes.is_empty() {
            message += &format!(" where {}", Vec::from_iter(sizes.iter().map(show)).join(" and "));
        }
        Error::new(ErrorKind::Limit, message)
    }

    /// A limit on every stride, length of storage and count of work items.
    fn longest(&self, demands: &Demands, arrays: &[Stored]) -> u64 {
        let counts = self.launches.scratch.iter().map(|scratch| &scratch.len);
        let counts = counts.map(|count| self.eval(count).map_or(u64::MAX, i64::unsigned_abs));
        let storage = arrays.iter().flat_map(|Stored { geometry, .. }| {
            let lanes = if let ElementType::Plain(ty) = geometry.element { ty.lanes() } else { 1 };
            let strides = geometry.axes.iter().map(|axis| axis.stride);
            strides.chain([geometry.len]).map(move |n| (n as u64).saturating_mul(lanes as u64))
        });
        let items = demands.total_items.iter().map(|items| *items as u64);
        counts.chain(storage).chain(items).fold(0, u64::max)
    }

    fn is_aligned(&self) -> bool {
        let Launches { alignment, multiples, .. } = self.launches;
        // The source relies on nothing about a field that lies among others.
        let counts = |id: &ArrayId| {
            self.program.array(*id).is_argument() && !self.program.array(*id).is_interleaved()
        };
        self.program
            .array_ids()
            .filter(counts)
            .all(|id| (self.stored)(id).offset.is_multiple_of((*alignment).max(1)))
            && multiples.iter().all(|(count, of)| self.eval(count).is_some_and(|n| n % of == 0))
    }

    fn constants_fit(&self, entry: &Entry, flags: Flags) -> bool {
        let bytes = entry.params.iter().filter_map(|param| match *param {
            Param::Array(id) if self.program.array(id).kind == ArrayKind::Constant => Some(id),
            Param::ByValue(id) if flags.has(Flag::ByPointer) => Some(id),
            _ => None,
        });
        let bytes: Vec<usize> = bytes.map(|id| (self.stored)(id).buffer_bytes).collect();
        let limits = self.device.limits();
        bytes.len() <= limits.constant_parameters
            && bytes.iter().sum::<usize>() <= limits.constant_bytes
    }

    fn parameter_bytes(&self, entry: &Entry, flags: Flags) -> usize {
        let mut total: usize = if flags.has(Flag::Packed) { 8 } else { 0 };
        for param in entry.params.iter().filter(|p| !(flags.has(Flag::Packed) && p.is_packed())) {
            let bytes = match *param {
                Param::ByValue(id) if !flags.has(Flag::ByPointer) => {
                    (self.stored)(id).geometry.bytes()
                }
                Param::Array(_) | Param::ByValue(_) | Param::Scratch(_) | Param::Faults => 8,
                Param::Scalar(scalar) => scalar_bytes(self.program.scalars[scalar].ty),
                Param::Size(_) | Param::Stride(..) if flags.has(Flag::Wide) => 8,
                Param::Size(_) | Param::Stride(..) | Param::FaultBase => 4,
            };
            total = total.next_multiple_of(1 << (bytes | 128).trailing_zeros()) + bytes;
        }
        let offsets = if flags.has(Flag::Offsets) { pointers(entry, flags).count() } else { 0 };
        let group_offsets = if flags.has(Flag::GroupOffsets) { 3 } else { 0 };
        let private_buffer = usize::from(flags.has(Flag::PrivateBuffer) && entry.movable_bytes > 0);
        total.next_multiple_of(8) + 8 * (offsets + private_buffer + group_offsets)
    }
}

/// The arrays that an entry takes by pointer.
pub(super) fn pointers(entry: &Entry, flags: Flags) -> impl Iterator<Item = ArrayId> {
    entry.params.iter().filter_map(move |param| match *param {
        Param::Array(id) => Some(id),
        Param::ByValue(id) if flags.has(Flag::ByPointer) => Some(id),
        _ => None,
    })
}

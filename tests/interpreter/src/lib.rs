//! Runs lowered code on the host, and stops at anything that a device would let pass in silence:
//! a race, an access out of bounds, misaligned or uninitialised, a barrier that not every work item
//! reaches, a name out of scope, an operand of the wrong type, or an index larger than the launch
//! description allows for.

#![forbid(unsafe_code)]

mod group;
mod memory;
mod subgroup;
mod team;

use group::{Group, Slot};
use kernel_compiler::code::{Generation, Stmt, SymbolKind};
use kernel_compiler::lower::Lowered;
use kernel_ir::reference::Value;
use kernel_ir::spec::{HostStep, Param};
use kernel_ir::{Array, ArrayKind, Bound, Count, LayoutStep, Placement, Program, Var};
use memory::Memory;

/// What an output holds where it was neither zeroed nor written.
const JUNK: u8 = 0xA5;

/// The defect that is none where the sizes are huge, since a launch refuses them.
pub const OVERFLOW: &str = "index arithmetic does not fit in 64 bits";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The kernel ran to its end, and recorded this fault first.
    Fault(String),
    /// The code is wrong, whatever it would have computed.
    Defect(String),
}

type Outcome<T> = Result<T, String>;

/// Which of its two scopes a `Native` statement runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Portable,
    Native,
    /// The same, with teams of subgroups.
    Teams,
}

impl Form {
    /// Those that differ for this code.
    pub fn of(lowered: &Lowered) -> &'static [Form] {
        let all = || lowered.module.entries.iter().flat_map(|entry| &entry.body);
        let has = |test: &dyn Fn(&Stmt) -> bool| all().any(|stmt| stmt.any(test));
        match has(&|stmt| matches!(stmt, Stmt::Native { .. })) {
            _ if has(&|stmt| matches!(stmt, Stmt::Team(_))) => {
                &[Form::Portable, Form::Native, Form::Teams]
            }
            true => &[Form::Portable, Form::Native],
            false => &[Form::Portable],
        }
    }

    fn has(self, generation: Generation) -> bool {
        self == Form::Teams || self == Form::Native && generation != Generation::Teams
    }
}

/// Takes its arguments and leaves its results as `kernel_ir::reference::evaluate` does: `arrays`
/// has the row-major bytes of each of the program's arrays, and an output's are replaced.
pub fn run(
    program: &Program,
    lowered: &Lowered,
    form: Form,
    sizes: &[i64],
    scalars: &[Value],
    arrays: &mut [Vec<u8>],
) -> Result<(), Failure> {
    let launches = &lowered.launches;
    let mut vars = vec![0; launches.vars.count() as usize];
    program.sizes.iter().zip(sizes).for_each(|(var, size)| vars[var.0 as usize] = *size);
    let size = |var: Var| vars[var.0 as usize];

    let stored: Vec<Stored> =
        program.arrays.iter().map(|array| Stored::new(array, &size)).collect();
    let mut memories = Vec::new();
    for (id, (stored, bytes)) in program.array_ids().zip(stored.iter().zip(&mut *arrays)) {
        let array = program.array(id);
        if array.kind == ArrayKind::Output {
            let fill = if launches.zeroed.contains(&id) { 0 } else { JUNK };
            *bytes = vec![fill; stored.offsets.len() * array.ty.bytes()];
        }
        let mut memory = Memory::new(stored.len);
        for (offset, bytes) in stored.offsets.iter().zip(bytes.chunks(array.ty.bytes())) {
            memory.cells[*offset].value = Some(Value::read(bytes, array.ty));
        }
        memories.push(memory);
    }
    for each in &launches.scratch {
        // A failed allocation would end the whole run.
        let len = each.len.eval(&size).filter(|len| *len < 1 << 28);
        let len = len.ok_or(Failure::Defect(OVERFLOW.into()))?;
        memories.push(Memory::new(len.max(0) as usize));
    }

    for (id, values) in &lowered.module.tables {
        let mut memory = Memory::new(values.len());
        for (cell, value) in memory.cells.iter_mut().zip(values) {
            cell.value = Some(Value::literal(*value, lowered.module.element(*id)));
        }
        memories.push(memory);
    }

    let lens = memories.iter().map(|memory| memory.cells.len() as i64);
    let strides = stored.iter().flat_map(|stored| stored.strides.iter().copied());
    let magnitude = sizes.iter().copied().chain(lens).chain(strides).max().unwrap_or(0);
    let divides =
        |(value, factor): &(Count, i64)| value.eval(&size).is_some_and(|n| n % factor == 0);
    let aligned = launches.multiples.iter().all(divides);
    let set = program.sizes.clone();
    let mut host = Host {
        lowered,
        form,
        scalars,
        stored: &stored,
        vars,
        set,
        memories,
        magnitude,
        aligned,
        fault: None,
    };
    host.steps(&launches.steps).map_err(Failure::Defect)?;

    for (id, (stored, bytes)) in program.array_ids().zip(stored.iter().zip(arrays)) {
        let ty = program.array(id).ty;
        for (offset, bytes) in stored.offsets.iter().zip(bytes.chunks_mut(ty.bytes())) {
            host.memories[id.0].cells[*offset]
                .value
                .iter()
                .for_each(|value| value.write(bytes, ty));
        }
    }
    host.fault.map_or(Ok(()), |at| Err(Failure::Fault(launches.faults[at as usize].clone())))
}

/// Where an argument's elements are.
#[derive(Default)]
struct Stored {
    /// For each element in row-major order.
    offsets: Vec<usize>,
    strides: Vec<i64>,
    len: usize,
}

impl Stored {
    fn new(array: &Array, size: &dyn Fn(Var) -> i64) -> Stored {
        if !array.is_argument() {
            return Stored::default();
        }
        let shape: Vec<Option<i64>> = array.shape.iter().map(|extent| extent.eval(size)).collect();
        let Placement { axes, len } =
            Placement::new(&shape, array.ty.bytes(), &array.layout).unwrap();
        let strides: Vec<i64> = match &array.layout[..] {
            [LayoutStep::Strides(fixed)] => fixed.iter().map(|s| s.eval(size).unwrap()).collect(),
            // Anything but the strides that the code might assume.
            [LayoutStep::AnyStrides] => axes.iter().map(|axis| 2 * axis.stride.unwrap()).collect(),
            _ => axes.iter().map(|axis| axis.stride.unwrap()).collect(),
        };
        let mut offsets = vec![0];
        for (logical, extent) in shape.iter().enumerate() {
            let along = |index: usize| -> usize {
                let own = axes.iter().zip(&strides).filter(|(axis, _)| axis.logical == logical);
                own.map(|(axis, stride)| axis.position_of(index) * *stride as usize).sum()
            };
            let along: Vec<usize> = (0..extent.unwrap() as usize).map(along).collect();
            offsets =
                offsets.iter().flat_map(|base| along.iter().map(move |at| base + at)).collect();
        }
        let len = offsets.iter().fold(len.unwrap() as usize, |len, offset| len.max(offset + 1));
        Stored { offsets, strides, len }
    }
}

struct Host<'a> {
    lowered: &'a Lowered,
    form: Form,
    scalars: &'a [Value],
    stored: &'a [Stored],
    vars: Vec<i64>,
    /// The sizes, and the variables of the loops that are running.
    set: Vec<Var>,
    /// The program's arrays, then the scratch arrays, then the tables.
    memories: Vec<Memory>,
    /// The largest size, stride or length.
    magnitude: i64,
    /// Whether the code may rely on its aligned global accesses.
    aligned: bool,
    fault: Option<u32>,
}

impl Host<'_> {
    fn bound(&self, bound: &Bound) -> Outcome<i64> {
        Ok(bound.eval(&|var| self.vars[var.0 as usize]).ok_or(OVERFLOW)?)
    }

    fn flag(&mut self, slot: usize) -> &mut Option<Value> {
        &mut self.memories[self.stored.len() + slot].cells[0].value
    }

    /// Says whether the loop round them is left.
    fn steps(&mut self, steps: &[HostStep]) -> Outcome<bool> {
        for step in steps {
            match step {
                HostStep::Launch(entry) => self.launch(*entry)?,
                HostStep::Repeat { var, start, end, descending, body } => {
                    let (start, end) = (self.bound(start)?, self.bound(end)?);
                    self.set.push(*var);
                    for value in start..end {
                        let value = if *descending { start + end - 1 - value } else { value };
                        self.vars[var.0 as usize] = value;
                        if self.steps(body)? {
                            break;
                        }
                    }
                    self.set.pop();
                }
                HostStep::Clear(slot) => *self.flag(*slot) = Some(Value::Bool(false)),
                HostStep::LeaveIf(slot) => {
                    if self.flag(*slot).as_ref().ok_or("the host reads an unset flag")?.is_true() {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    fn launch(&mut self, at: usize) -> Outcome<()> {
        let module = &self.lowered.module;
        let (spec, entry) = (&self.lowered.launches.entries[at], &module.entries[at]);
        let counts = spec.groups.iter().map(|bound| self.bound(bound));
        let counts = counts.collect::<Outcome<Vec<i64>>>()?;
        let items = self.bound(&spec.items)?;
        if items < 1 || counts.iter().any(|count| *count < 1) {
            return Ok(());
        }
        let mut slots = vec![Slot::Undeclared; module.symbols.len()];
        for (param, id) in spec.params.iter().zip(&entry.params) {
            slots[id.0] = match *param {
                Param::Array(array) | Param::ByValue(array) => Slot::Shared(array.0),
                Param::Scratch(at) => Slot::Shared(self.stored.len() + at),
                Param::Scalar(at) => Slot::Value(self.scalars[at].clone()),
                Param::Size(var) => Slot::Value(Value::Signed(self.vars[var.0 as usize])),
                Param::Stride(array, axis) => {
                    Slot::Value(Value::Signed(self.stored[array.0].strides[axis]))
                }
                Param::Faults | Param::FaultBase => Slot::Unset,
            };
        }
        let globals = self.memories.len();
        for (id, at) in module.tables.keys().zip(globals - module.tables.len()..) {
            slots[id.0] = Slot::Shared(at);
        }
        self.memories.iter_mut().for_each(Memory::forget_accesses);
        entry
            .locals
            .iter()
            .enumerate()
            .for_each(|(at, id)| slots[id.0] = Slot::Shared(globals + at));
        let mut slots = vec![slots; items as usize];
        let value = |var: Var| {
            // The range is empty for a loop that is not running.
            let value = self.vars[var.0 as usize];
            value..=value - i64::from(!self.set.contains(&var))
        };
        let computed = self.lowered.launches.index_ranges.extremes(&value);
        let computed = computed.ok_or(OVERFLOW)?;
        let parameters = self.set.iter().map(|var| self.vars[var.0 as usize]);
        let limits = parameters.chain([*computed.start(), *computed.end()]);
        let magnitude = limits.chain([self.magnitude]).map(i64::unsigned_abs).fold(0, u64::max);
        for number in 0..counts.iter().product() {
            for id in &entry.locals {
                let SymbolKind::Local(len) = module.symbol(*id).kind else {
                    return Err(format!("`{}` is not local", module.symbol(*id).name));
                };
                self.memories.push(Memory::new(len));
            }
            let items = slots.len();
            let mut group = Group {
                module,
                entry,
                memories: &mut self.memories,
                slots: &mut slots,
                number,
                position: Vec::from_iter(counts.iter().scan(number, |rest, count| {
                    Some(std::mem::replace(rest, *rest / count) % count)
                })),
                barriers: [0, 0],
                magnitude,
                aligned: self.aligned,
                batches: vec![vec![Vec::new()]; items],
                products: vec![vec![Vec::new()]; items],
                form: self.form,
                fault: &mut self.fault,
            };
            group.together(&entry.body)?;
            self.memories.truncate(globals);
        }
        Ok(())
    }
}

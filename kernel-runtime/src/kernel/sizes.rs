//! Reading a kernel's sizes off its arguments, and the checks that need no device.

use super::{Arg, is_written};
use crate::array::RawArray;
use crate::array::geometry::Geometry;
use crate::error::Result;
use crate::{Error, ErrorKind, Queue};
use kernel_ir::{Aff, Argument, Array, ArrayId, ArrayKind, Atom, LayoutStep, Program, Var};
use std::sync::Arc;

/// Arguments that agree with a program and with each other.
pub(super) struct Arguments<'a> {
    pub args: &'a [Arg<'a>],
    pub has_outputs: bool,
    /// The arrays that were passed: the arguments', then any outputs.
    pub arrays: Vec<(ArrayId, &'a RawArray)>,
    /// By the numbers of their variables.
    pub sizes: Vec<i64>,
}

fn shape_error(message: String) -> Error {
    Error::new(ErrorKind::Shape, message)
}

pub(super) fn overflow() -> Error {
    shape_error("the sizes are so large that their arithmetic overflows 64 bits".to_owned())
}

pub(super) fn outputs(program: &Program) -> impl Iterator<Item = ArrayId> {
    program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output)
}

impl<'a> Arguments<'a> {
    pub fn new(
        program: &Program,
        args: &'a [Arg<'a>],
        given: Option<&[&'a RawArray]>,
    ) -> Result<Arguments<'a>> {
        let output_count = outputs(program).count();
        if args.len() != program.arguments.len() || given.is_some_and(|g| g.len() != output_count) {
            let count = program.arguments.len();
            return Err(shape_error(format!(
                "it takes {count} arguments and {output_count} outputs"
            )));
        }
        let (mut arrays, mut passed) = (Vec::new(), Vec::new());
        for (position, pair) in program.arguments.iter().zip(args).enumerate() {
            match pair {
                (Argument::Array(id), Arg::Array(array)) => arrays.push((*id, *array)),
                (Argument::Size(var), Arg::Size(size)) => passed.push((*var, *size)),
                (Argument::Scalar(n), Arg::Scalar(bytes))
                    if bytes.len() == program.scalars[*n].ty.bytes() => {}
                _ => return Err(shape_error(format!("argument {position} has the wrong type"))),
            }
        }
        arrays.extend(outputs(program).zip(given.unwrap_or_default().iter().copied()));
        let shapes: Vec<_> = arrays.iter().map(|(id, array)| (*id, array.shape())).collect();
        let sizes = bind_sizes(program, &passed, &shapes)?;
        for (id, array) in &arrays {
            let declared = program.array(*id);
            check_storage(declared, &array.geometry, &sizes)
                .map_err(|error| error.at_argument(&declared.name))?;
        }
        Ok(Arguments { args, has_outputs: given.is_some(), arrays, sizes })
    }

    pub fn check_context(&self, program: &Program, queue: &Queue) -> Result<()> {
        for (id, array) in &self.arrays {
            if !Arc::ptr_eq(&array.queue().stream.space, &queue.stream.space) {
                let (there, here) = (array.queue().device(), queue.device());
                let message = format!(
                    "the array is in another context, on {there}, than the queue on {here}"
                );
                let error = Error::new(ErrorKind::Context, message);
                return Err(error.at_argument(&program.array(*id).name));
            }
        }
        Ok(())
    }
}

fn check_storage(declared: &Array, actual: &Geometry, sizes: &[i64]) -> Result<()> {
    if actual.element != declared.ty.into() {
        return Err(shape_error(format!("it holds `{}`, not `{}`", actual.element, declared.ty)));
    }
    let show = |geometry: &Geometry| match geometry.strides() {
        Some(strides) => format!("strides {strides:?}"),
        None => "split axes".to_owned(),
    };
    if declared.layout == [LayoutStep::AnyStrides] {
        if actual.strides().is_none() {
            return Err(shape_error("it has split axes, and the kernel needs strides".to_owned()));
        }
    } else if let needed = geometry(declared, sizes)?
        && !actual.places_like(&needed)
    {
        let (actual, needed) = (show(actual), show(&needed));
        return Err(shape_error(format!("it has {actual}, and the kernel needs {needed}")));
    }
    check_distinct(declared, actual)
}

fn check_distinct(declared: &Array, geometry: &Geometry) -> Result<()> {
    if is_written(declared.kind) && geometry.may_repeat() {
        let (shape, strides) = (&geometry.shape, geometry.strides().unwrap_or_default());
        let message = format!(
            "it is written, and strides {strides:?} may give two indices of shape {shape:?} one element"
        );
        return Err(Error::new(ErrorKind::Overlap, message));
    }
    Ok(())
}

/// The storage that an argument or output has at these sizes.
pub(super) fn geometry(array: &Array, sizes: &[i64]) -> Result<Geometry> {
    let size = |var: Var| sizes[var.0 as usize];
    let natural = |value: Option<i64>| {
        let value = value.ok_or_else(overflow)?;
        usize::try_from(value).map_err(|_| shape_error(format!("an extent or a stride is {value}")))
    };
    let shape = array.shape.iter().map(|n| natural(n.eval(&size))).collect::<Result<Vec<_>>>()?;
    if let (Some(field), [LayoutStep::AnyStrides]) = (&array.field, &array.layout[..]) {
        return Geometry::new(
            array.ty,
            &shape,
            &field.of.interleave(field.ty(), array.outer_rank(), &[]),
        );
    }
    let [LayoutStep::Strides(strides)] = &array.layout[..] else {
        return Geometry::new(array.ty, &shape, &array.layout);
    };
    let strides = strides.iter().map(|n| natural(n.eval(&size))).collect::<Result<Vec<_>>>()?;
    let geometry = Geometry::strided(array.ty, &shape, &strides)?;
    check_distinct(array, &geometry)?;
    Ok(geometry)
}

/// The sizes found so far.
struct Known<'a> {
    program: &'a Program,
    values: Vec<Option<i64>>,
    /// The array that each was read off.
    sources: Vec<Option<ArrayId>>,
}

impl Known<'_> {
    fn value(&self, var: Var) -> i64 {
        self.values[var.0 as usize].unwrap_or(0)
    }

    /// Solves `extent == actual` if one size in it is unknown. A remainder is found wrong later.
    fn solve(&mut self, extent: &Aff, actual: usize, source: ArrayId) -> bool {
        let is_unknown = |var: Var| self.values[var.0 as usize].is_none();
        let mut unknown = extent.terms().iter().filter(|(atom, _)| atom.any_var(is_unknown));
        let (Some(&(Atom::Var(var), factor)), None) = (unknown.next(), unknown.next()) else {
            return false;
        };
        let rest = extent.eval(&|var| self.value(var));
        let value = rest
            .and_then(|rest| i64::try_from(actual).ok()?.checked_sub(rest)?.checked_div(factor));
        self.values[var.0 as usize] = value.map(|value| value.max(0));
        self.sources[var.0 as usize] = Some(source);
        value.is_some()
    }

    /// " where K = 4 (from `u`)", for the sizes that `each_var` visits.
    fn show(&self, each_var: impl Fn(&mut dyn FnMut(Var))) -> String {
        let mut vars = std::collections::BTreeSet::new();
        each_var(&mut |var| _ = vars.insert(var));
        let show = |var: Var| {
            let source = self.sources[var.0 as usize].map(|id| &self.program.array(id).name);
            let source = source.map(|name| format!(" (from `{name}`)")).unwrap_or_default();
            format!("{} = {}{source}", self.program.vars.name(var), self.value(var))
        };
        let shown: Vec<String> = vars.into_iter().map(show).collect();
        if shown.is_empty() { String::new() } else { format!(" where {}", shown.join(" and ")) }
    }

    /// Checks an array's extents: against `actual`, or else that none is negative.
    fn check_shape(&self, array: &Array, actual: Option<&[usize]>) -> Result<()> {
        let extents = array.shape.iter().map(|extent| extent.eval(&|var| self.value(var)));
        let needed: Vec<i64> = extents.collect::<Option<_>>().ok_or_else(overflow)?;
        let problem = match actual {
            Some(actual)
                if actual.iter().map(|n| *n as i128).eq(needed.iter().map(|n| *n as i128)) =>
            {
                return Ok(());
            }
            Some(actual) => format!("its shape is {actual:?}"),
            None if needed.iter().all(|extent| *extent >= 0) => return Ok(()),
            None => "an extent cannot be negative".to_owned(),
        };
        let declared: Vec<String> =
            array.shape.iter().map(|n| n.show(&self.program.vars)).collect();
        let sizes = self.show(|visit| array.shape.iter().for_each(|extent| extent.each_var(visit)));
        let declared = declared.join(", ");
        Err(shape_error(if sizes.is_empty() {
            format!("{problem}, but it is declared [{declared}]")
        } else {
            format!("{problem}, but [{declared}] is {needed:?}{sizes}")
        }))
    }
}

/// The sizes by the numbers of their variables, from those passed and the shapes of some arrays.
///
/// It checks the shapes and the assumptions.
pub fn bind_sizes(
    program: &Program,
    passed: &[(Var, usize)],
    shapes: &[(ArrayId, &[usize])],
) -> Result<Vec<i64>> {
    bind(program, passed, shapes).map_err(|error| error.in_kernel(&program.name))
}

fn bind(
    program: &Program,
    passed: &[(Var, usize)],
    shapes: &[(ArrayId, &[usize])],
) -> Result<Vec<i64>> {
    let count = program.vars.count() as usize;
    let mut known = Known { program, values: vec![None; count], sources: vec![None; count] };
    for &(var, size) in passed {
        let size =
            i64::try_from(size).map_err(|_| overflow().at_argument(program.vars.name(var)))?;
        known.values[var.0 as usize] = Some(size);
    }
    let mut equations = Vec::new();
    for &(id, shape) in shapes {
        let extents = program.array(id).shape.iter().zip(shape);
        equations.extend(extents.filter_map(|(extent, n)| Some((extent.as_aff()?, *n, id))));
    }
    // A size that stands alone is the best witness, and gives the clearest message.
    equations.sort_by_key(|(extent, ..)| extent.as_var().is_none());
    let mut progress = true;
    while std::mem::take(&mut progress) {
        for (extent, actual, id) in &equations {
            progress |= known.solve(extent, *actual, *id);
        }
    }
    if let Some(var) = program.given_sizes().find(|var| known.values[var.0 as usize].is_none()) {
        let name = program.vars.name(var);
        return Err(shape_error(format!("the size `{name}` cannot be read off these arguments")));
    }

    let check = |id: ArrayId, actual| {
        let array = program.array(id);
        known.check_shape(array, actual).map_err(|error| error.at_argument(&array.name))
    };
    shapes.iter().try_for_each(|&(id, shape)| check(id, Some(shape)))?;
    for (cond, text) in &program.assumptions {
        if !cond.eval(&|var| known.value(var)).ok_or_else(overflow)? {
            let sizes = known.show(|visit| cond.each_var(visit));
            let message = format!("it assumes `{text}`, which is false{sizes}");
            return Err(Error::new(ErrorKind::Assumption, message));
        }
    }
    outputs(program).try_for_each(|id| check(id, None))?;
    let mut values = Vec::from_iter(known.values.iter().map(|value| value.unwrap_or(0)));
    program.derive_sizes(&mut values);
    Ok(values)
}

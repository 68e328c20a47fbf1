//! Directives that rearrange an array in memory and leave its subscripts alone.
//!
//! An argument's layout is in its Rust type, so it is settled once for all blocks. A temporary's
//! belongs to one schedule.

use super::arguments::{bind, expected, integer, integer_from, members, word};
use super::{Transformation, lookup, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::{Directive, Script, Value, ValueKind};
use crate::tree::Holds;
use kernel_ir::{Array, ArrayId, ArrayKind, LayoutStep, Program};

pub const SPLIT_ARRAY_DIM: Transformation = Transformation {
    name: "split_array_dim",
    usage: "split_array_dim(f, 0, 4)",
    args: 3..=3,
    options: &[],
    lists: &[0],
    apply: on_temporaries,
};

pub const SPLIT_ARRAY_AXIS: Transformation = Transformation {
    name: "split_array_axis",
    usage: "split_array_axis(a, 0, 4)",
    ..SPLIT_ARRAY_DIM
};

pub const ADD_PADDING: Transformation =
    Transformation { name: "add_padding", usage: "add_padding(f, 0, 64)", ..SPLIT_ARRAY_DIM };

pub const TAG_ARRAY_AXES: Transformation = Transformation {
    name: "tag_array_axes",
    usage: "tag_array_axes(a, [c, vec])",
    args: 2..=2,
    lists: &[0, 1],
    ..SPLIT_ARRAY_DIM
};

pub const FIND_PADDING_MULTIPLE: Transformation = Transformation {
    name: "find_padding_multiple",
    usage: "let p = find_padding_multiple(f, 0, 64)",
    args: 3..=3,
    options: &[],
    lists: &[],
    apply: |plan, directive| {
        let count = padding_multiple(&plan.arrays, &plan.constants, directive)?;
        bind(plan, directive, count);
        Ok(())
    },
};

const CHANGES: [&str; 4] =
    [SPLIT_ARRAY_DIM.name, SPLIT_ARRAY_AXIS.name, ADD_PADDING.name, TAG_ARRAY_AXES.name];

/// Gives the program's arguments the layouts that its blocks ask for.
pub fn settle_layouts(
    program: &mut Program,
    scripts: &[Script],
) -> std::result::Result<(), Vec<Diagnostic>> {
    let declared = program.arrays.clone();
    for script in scripts {
        let asked = argument_layouts(program, &declared, script).map_err(|error| vec![error])?;
        for ((array, asked), declared) in program.arrays.iter_mut().zip(asked).zip(&declared) {
            if array.layout == declared.layout {
                array.layout = asked.layout;
            } else if asked.layout != declared.layout && asked.layout != array.layout {
                let message =
                    format!("two `transforms` blocks give `{}` different layouts", array.name);
                return Err(vec![Diagnostic::error(script.span, message)
                    .help("a layout is part of the array's type: state it in one block, and it holds for both")]);
            }
        }
    }
    Ok(())
}

fn argument_layouts(program: &Program, declared: &[Array], script: &Script) -> Result<Vec<Array>> {
    let (mut arrays, mut constants) = (declared.to_vec(), program.constants.clone());
    let mut choices: Vec<&str> = Vec::new();
    // Faulty directives, and names that only a schedule makes, are reported with the schedule.
    for directive in script.directives.iter().filter(|directive| lookup(directive).is_ok()) {
        if let Some(name) = &directive.binding {
            if is_choice(&directive.args[0], &choices) {
                choices.push(&name.text);
            }
            let value = match directive.name.text.as_str() {
                "let" => integer(&constants, &directive.args[0]),
                _ => padding_multiple(&arrays, &constants, directive),
            };
            constants.extend(value.ok().map(|value| (name.text.clone(), value)));
        } else if CHANGES.contains(&directive.name.text.as_str()) {
            for name in members(&directive.args[0]) {
                for id in select::array(&arrays, name).unwrap_or_default() {
                    let array = &mut arrays[id.0];
                    if array.is_temporary() {
                        continue;
                    }
                    if let Some(amount) = directive.args.get(2).filter(|v| is_choice(v, &choices)) {
                        let message = format!("the layout of `{name}` cannot be tuned");
                        return Err(Diagnostic::error(amount.span, message)
                            .help("an argument's layout is part of its type: give one number"));
                    }
                    let step = step(array, declared_extents(array), &constants, directive)?;
                    array.layout.push(step);
                }
            }
        }
    }
    Ok(arrays)
}

/// Whether a number is a list of candidates, or is made from the names of such `choices`.
fn is_choice(value: &Value, choices: &[&str]) -> bool {
    match &value.kind {
        ValueKind::List(_) => true,
        ValueKind::Word(name) => choices.contains(&name.as_str()),
        ValueKind::Binary(_, operands) => operands.iter().any(|each| is_choice(each, choices)),
        _ => false,
    }
}

fn on_temporaries(plan: &mut Plan, directive: &Directive) -> Result<()> {
    for id in select::arrays(&plan.arrays, &directive.args[..1])? {
        if plan.arrays[id.0].is_temporary() {
            let step =
                step(&plan.arrays[id.0], vec![None; rank(plan, id)], &plan.constants, directive)?;
            plan.arrays[id.0].layout.push(step);
        }
    }
    Ok(())
}

/// How many subscripts the user sees a temporary as having.
fn rank(plan: &Plan, id: ArrayId) -> usize {
    let array = &plan.arrays[id.0];
    match (plan.buffers.get(&id).map(|buffer| &buffer.holds), array.kind) {
        (Some(Holds::Value { params, .. }), ArrayKind::Temporary { implicit }) => {
            params.len() - implicit
        }
        (Some(Holds::Copy(source) | Holds::Updates(source, _)), _) => {
            plan.arrays[source.0].shape.len()
        }
        (_, ArrayKind::Temporary { implicit }) => array.shape.len() - implicit,
        _ => array.shape.len(),
    }
}

fn declared_extents(array: &Array) -> Vec<Option<i64>> {
    array.shape.iter().map(kernel_ir::Bound::as_constant).collect()
}

/// The array's logical axes from the slowest in memory to the fastest; a split axis counts where
/// its low part is.
pub fn axes_in_memory(array: &Array) -> Vec<usize> {
    let mut axes: Vec<usize> = (0..array.shape.len()).collect();
    let mut order = axes.clone();
    for step in &array.layout {
        match step {
            LayoutStep::Split { axis, .. } if *axis < axes.len() => {
                axes.insert(*axis, axes[*axis]);
                order = order
                    .iter()
                    .flat_map(|at| match at.cmp(axis) {
                        std::cmp::Ordering::Less => *at..=*at,
                        std::cmp::Ordering::Equal => *at..=at + 1,
                        std::cmp::Ordering::Greater => at + 1..=at + 1,
                    })
                    .collect();
            }
            LayoutStep::Order(new) if new.len() == order.len() => order.clone_from(new),
            LayoutStep::Strides(strides) => {
                order.sort_by_key(|at| {
                    std::cmp::Reverse(strides[*at].as_constant().unwrap_or(i64::MAX))
                });
            }
            _ => {}
        }
    }
    let logical: Vec<usize> = order.into_iter().map(|at| axes[at]).collect();
    let is_last = |(at, axis): &(usize, &usize)| !logical[at + 1..].contains(axis);
    logical.iter().enumerate().filter(is_last).map(|(_, axis)| *axis).collect()
}

fn axis(array: &Array, rank: usize, constants: &[(String, i64)], value: &Value) -> Result<usize> {
    match integer_from(0, constants, value)? as usize {
        axis if axis < rank => Ok(axis),
        axis => Err(Diagnostic::error(value.span, format!("`{}` has no axis {axis}", array.name))
            .help(format!("it has {rank}, counted from 0"))),
    }
}

fn step(
    array: &Array,
    mut extents: Vec<Option<i64>>,
    constants: &[(String, i64)],
    directive: &Directive,
) -> Result<LayoutStep> {
    if array.field.is_some() || array.kind == ArrayKind::Table {
        let what = if array.field.is_some() { "a field of structs" } else { "a constant table" };
        let message = format!("`{}` is {what}, whose layout no directive changes", array.name);
        return Err(Diagnostic::error(directive.span, message));
    }
    for step in &array.layout {
        match step {
            LayoutStep::Split { axis, count } => {
                let outer = extents[*axis].map(|extent| (extent + count - 1) / count);
                extents.splice(axis..=axis, [outer, Some(*count)]);
            }
            LayoutStep::Strides(_) | LayoutStep::AnyStrides | LayoutStep::Interleaved { .. } => {
                let message = format!("the signature fixes the strides of `{}`", array.name);
                return Err(Diagnostic::error(directive.span, message));
            }
            LayoutStep::Pad { .. } | LayoutStep::Order(_) => {}
        }
    }
    if directive.name.text == TAG_ARRAY_AXES.name {
        return axis_order(array, &extents, &directive.args[1]).map(LayoutStep::Order);
    }
    let axis = axis(array, extents.len(), constants, &directive.args[1])?;
    let amount = integer_from(1, constants, &directive.args[2])?;
    if directive.name.text != ADD_PADDING.name {
        return Ok(LayoutStep::Split { axis, count: amount });
    }
    let element = array.ty.bytes() as i64;
    if amount % element != 0 {
        let message = format!("{amount} bytes is no whole number of `{}` elements", array.ty);
        return Err(Diagnostic::error(directive.args[2].span, message)
            .help(format!("alignments are in bytes: use a multiple of {element}")));
    }
    Ok(LayoutStep::Pad { axis, bytes: amount })
}

fn axis_order(array: &Array, extents: &[Option<i64>], list: &Value) -> Result<Vec<usize>> {
    const TAGS: &str = "`c`, `f`, `N0`, `N1`, …, `vec` or `sep`";
    let tags = members(list);
    if tags.len() != extents.len() {
        let message =
            format!("`{}` has {} axes here, and each needs a tag", array.name, extents.len());
        return Err(Diagnostic::error(list.span, message));
    }
    let mut ranked = Vec::new();
    for (axis, tag) in tags.iter().enumerate() {
        let unfit = |need: &str| {
            Diagnostic::error(tag.span, format!("a `{tag}` axis needs {need}"))
                .help("make one with `split_array_axis`")
        };
        let slowness = match word(tag, TAGS)? {
            "sep" if extents[axis].is_none() && !array.is_temporary() => {
                return Err(unfit("a length known at compile time"));
            }
            "vec"
                if !matches!(extents[axis], Some(2 | 3 | 4 | 8 | 16)) && !array.is_temporary() =>
            {
                return Err(unfit("a length of 2, 3, 4, 8 or 16"));
            }
            "sep" => (2, -(axis as i64)),
            "vec" => (0, 0),
            "c" | "C" => (1, (tags.len() - 1 - axis) as i64),
            "f" | "F" => (1, axis as i64),
            nested => match nested.strip_prefix('N').and_then(|level| level.parse().ok()) {
                Some(level) => (1, level),
                None => return Err(expected(tag, TAGS)),
            },
        };
        if ranked.iter().any(|(other, _)| *other == slowness) {
            return Err(Diagnostic::error(tag.span, "two axes are given the same place in memory"));
        }
        ranked.push((slowness, axis));
    }
    ranked.sort_unstable();
    Ok(ranked.into_iter().rev().map(|(_, axis)| axis).collect())
}

/// The least count of an axis's slices whose padding wastes at most a tenth.
fn padding_multiple(
    arrays: &[Array],
    constants: &[(String, i64)],
    directive: &Directive,
) -> Result<i64> {
    let array = &arrays[select::array(arrays, &directive.args[0])?[0].0];
    if array.is_temporary() {
        let message = format!("`{}` is a temporary, whose shape is not settled yet", array.name);
        return Err(Diagnostic::error(directive.args[0].span, message));
    }
    let axis = axis(array, array.shape.len(), constants, &directive.args[1])?;
    let alignment = i128::from(integer_from(1, constants, &directive.args[2])?);
    let extents = declared_extents(array);
    let faster = axes_in_memory(array).into_iter().skip_while(|other| *other != axis).skip(1);
    let mut faster = faster.map(|other| extents[other]);
    let Some(slice) =
        faster.try_fold(array.ty.bytes() as i64, |bytes, extent| bytes.checked_mul(extent?))
    else {
        let message =
            format!("the stride of axis {axis} of `{}` is not known at compile time", array.name);
        return Err(Diagnostic::error(directive.args[1].span, message));
    };
    // Bytes just below each multiple of the alignment are the first that can qualify.
    let slice = i128::from(slice.max(1));
    let fitting =
        (1..).map(|blocks: i128| (blocks * alignment * 10 + 11 * slice - 1) / (11 * slice));
    let wastes_little = |count: &i128| (-count * slice).rem_euclid(alignment) * 10 <= count * slice;
    Ok(fitting.map(|count| count.max(1)).find(wastes_little).unwrap_or(1) as i64)
}

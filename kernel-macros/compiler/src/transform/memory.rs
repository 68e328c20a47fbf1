//! Directives that say where an array lives and how it is reached.

use super::arguments::{members, space};
use super::{Transformation, no_effect, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::{Directive, Value};
use kernel_ir::{Array, ArrayId};

/// The most constant memory that every OpenCL device has, which is the fallback.
const MAX_BY_VALUE_BYTES: i64 = 64 * 1024;

pub const SET_TEMPORARY_ADDRESS_SPACE: Transformation = Transformation {
    name: "set_temporary_address_space",
    usage: "set_temporary_address_space(t, private)",
    args: 2..=2,
    options: &[],
    lists: &[0],
    apply: |plan, directive| {
        let space = space(&directive.args[1])?;
        let why =
            |array: &Array| (!array.is_temporary()).then_some("is an argument, not a temporary");
        for id in suitable(plan, &directive.args[..1], why)? {
            if plan.spaces.insert(id, (space, directive.span)).is_some_and(|old| old.0 == space) {
                no_effect(plan, directive, &format!("`{}` is already there", plan.name(id)));
            }
        }
        Ok(())
    },
};

pub const PASS_BY_VALUE: Transformation = Transformation {
    name: "pass_by_value",
    usage: "pass_by_value(D)",
    args: 1..=usize::MAX,
    options: &[],
    lists: &[0],
    apply: |plan, directive| {
        let ids = suitable(plan, &directive.args, by_value_obstacle)?;
        add_once(plan, directive, ids, |plan| &mut plan.by_value);
        Ok(())
    },
};

pub const STREAM_STORES: Transformation = Transformation {
    name: "stream_stores",
    usage: "stream_stores(out)",
    apply: |plan, directive| {
        let why = |array: &Array| {
            (array.is_read_only() || array.is_temporary())
                .then_some("is not an argument that the kernel writes")
        };
        let ids = suitable(plan, &directive.args, why)?;
        add_once(plan, directive, ids, |plan| &mut plan.streamed);
        Ok(())
    },
    ..PASS_BY_VALUE
};

pub const WARM_CACHE: Transformation = Transformation {
    name: "warm_cache",
    usage: "warm_cache(G)",
    apply: |plan, directive| {
        for id in suitable(plan, &directive.args, input_obstacle)? {
            match plan.warmed.iter().any(|(other, _)| *other == id) {
                true => repeated(plan, directive, id),
                false => plan.warmed.push((id, directive.span)),
            }
        }
        Ok(())
    },
    ..PASS_BY_VALUE
};

pub const SWIZZLE: Transformation = Transformation {
    name: "swizzle",
    usage: "swizzle(a_fetch)",
    apply: |plan, directive| {
        let why =
            |array: &Array| (!array.is_temporary()).then_some("is an argument, not a temporary");
        for id in suitable(plan, &directive.args, why)? {
            match plan.swizzled.iter().any(|(other, _)| *other == id) {
                true => repeated(plan, directive, id),
                false => plan.swizzled.push((id, directive.span)),
            }
        }
        Ok(())
    },
    ..PASS_BY_VALUE
};

pub fn constant_bytes(array: &Array) -> Option<i64> {
    let mut extents = array.shape.iter();
    extents
        .try_fold(array.ty.bytes() as i64, |bytes, extent| bytes.checked_mul(extent.as_constant()?))
}

pub fn input_obstacle(array: &Array) -> Option<&'static str> {
    if !array.is_read_only() {
        return Some("is not a read-only input");
    }
    if array.kind == kernel_ir::ArrayKind::Table {
        return Some("is a constant table");
    }
    if array.is_interleaved() {
        return Some("lies among the other fields of its structs");
    }
    let is_strided = array.layout.contains(&kernel_ir::LayoutStep::AnyStrides);
    is_strided.then_some("has strides that are only known at launch")
}

pub fn by_value_obstacle(array: &Array) -> Option<&'static str> {
    input_obstacle(array).or(match constant_bytes(array) {
        None => Some("has a size that is not known at compile time"),
        Some(0) => Some("is empty"),
        Some(bytes) if bytes > MAX_BY_VALUE_BYTES => Some("is larger than 64 KB"),
        Some(_) => None,
    })
}

fn suitable(
    plan: &Plan,
    values: &[Value],
    obstacle: impl Fn(&Array) -> Option<&'static str>,
) -> Result<Vec<ArrayId>> {
    let mut found = Vec::new();
    for value in values.iter().flat_map(members) {
        for id in select::array(&plan.arrays, value)? {
            if let Some(obstacle) = obstacle(&plan.arrays[id.0]) {
                return Err(Diagnostic::error(value.span, format!("`{value}` {obstacle}")));
            }
            found.push(id);
        }
    }
    Ok(found)
}

fn add_once(
    plan: &mut Plan,
    directive: &Directive,
    ids: Vec<ArrayId>,
    list: for<'p> fn(&'p mut Plan) -> &'p mut Vec<ArrayId>,
) {
    for id in ids {
        if list(plan).contains(&id) {
            repeated(plan, directive, id);
        } else {
            list(plan).push(id);
        }
    }
}

fn repeated(plan: &mut Plan, directive: &Directive, id: ArrayId) {
    no_effect(plan, directive, &format!("it was already asked for `{}`", plan.name(id)));
}

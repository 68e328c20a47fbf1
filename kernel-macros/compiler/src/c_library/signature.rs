//! The C function's parameters, and the header that declares them.

use crate::target::plain_name;
use kernel_ir::{
    Argument, Array, ArrayId, ArrayKind, Count, Field, FieldType, LayoutStep, Placement, Program,
    Scalar, Type, Var, argument_name,
};
use std::collections::BTreeSet;
use std::fmt::Write;

const SHARED: &str = "#include <stdbool.h>
#include <stdint.h>

#ifndef KERNEL_LIBRARY_TYPES
#define KERNEL_LIBRARY_TYPES
enum {
  KERNEL_OK = 0,
  KERNEL_ERROR_SIZE = 1,       // A size, an extent or a stride is negative or too large.
  KERNEL_ERROR_ASSUMPTION = 2, // An `assume` is false.
  KERNEL_ERROR_NULL = 3,       // An array that has elements is a null pointer.
  KERNEL_ERROR_OVERLAP = 4,    // A written array shares memory with another, or with itself.
  KERNEL_ERROR_MEMORY = 5,     // There is no memory for temporaries.
  KERNEL_ERROR_FAULT = 6       // A subscript was out of bounds or a divisor zero. It was skipped.
};
#ifdef __cplusplus
#include <complex>
typedef std::complex<float> kernel_c32;
typedef std::complex<double> kernel_c64;
#else
typedef float _Complex kernel_c32;
typedef double _Complex kernel_c64;
#endif
#endif
";

#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Array(ArrayId),
    /// Of an array that takes any.
    Strides(ArrayId),
    Scalar(usize),
    Size(Var),
}

/// The kernel's arguments, its outputs, and then the sizes that only shapes name.
pub fn parameters(program: &Program) -> Vec<Parameter> {
    let outputs = program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output);
    let unpassed = program.given_sizes().map(Argument::Size);
    let unpassed = unpassed.filter(|size| !program.arguments.contains(size));
    let all = program.arguments.iter().copied().chain(outputs.map(Argument::Array)).chain(unpassed);
    let each = all.flat_map(|argument| match argument {
        Argument::Array(id) if owner(program, id) != id => Vec::new(),
        Argument::Array(id) if program.array(id).layout == [LayoutStep::AnyStrides] => {
            vec![Parameter::Array(id), Parameter::Strides(id)]
        }
        Argument::Array(id) => vec![Parameter::Array(id)],
        Argument::Scalar(at) => vec![Parameter::Scalar(at)],
        Argument::Size(var) => vec![Parameter::Size(var)],
    });
    each.collect()
}

/// The array whose parameter this one lies in: for a field among others, the first of them.
pub fn owner(program: &Program, id: ArrayId) -> ArrayId {
    ArrayId(id.0 - interleaved(program.array(id)).map_or(0, |field| field.number))
}

pub fn interleaved(array: &Array) -> Option<&Field> {
    array.field.as_ref().filter(|field| !field.is_apart)
}

/// What the user calls the parameter of this array.
pub fn array_name(array: &Array) -> &str {
    if array.is_interleaved() { argument_name(&array.name) } else { &array.name }
}

fn lane_type(ty: Type) -> String {
    match ty.scalar() {
        Scalar::Bool => "bool".to_owned(),
        Scalar::F16 | Scalar::BF16 => "uint16_t".to_owned(),
        Scalar::F32 => "float".to_owned(),
        Scalar::F64 => "double".to_owned(),
        complex @ (Scalar::C32 | Scalar::C64) => format!("kernel_{}", complex.name()),
        signed if signed.is_signed() => format!("int{}_t", 8 * signed.bytes()),
        unsigned => format!("uint{}_t", 8 * unsigned.bytes()),
    }
}

pub fn placement(array: &Array) -> Placement<Count> {
    let shape = Vec::from_iter(array.shape.iter().cloned().map(Count::from));
    Placement::new(&shape, array.ty.bytes(), &array.layout).expect("the layout was checked")
}

impl Parameter {
    /// As the definition spells it, which no macro of the user's device code can disturb.
    pub fn own_name(self) -> String {
        match self {
            Parameter::Array(id) => format!("krl_array{}", id.0),
            Parameter::Strides(id) => format!("krl_strides{}", id.0),
            Parameter::Scalar(at) => format!("krl_value{at}"),
            Parameter::Size(var) => format!("krl_size{}", var.0),
        }
    }

    pub fn users_name(self, program: &Program) -> String {
        match self {
            Parameter::Array(id) => array_name(program.array(id)).to_owned(),
            Parameter::Strides(id) => format!("{}_strides", program.array(id).name),
            Parameter::Scalar(at) => program.scalars[at].name.clone(),
            Parameter::Size(var) => program.vars.name(var).to_owned(),
        }
    }

    /// With the space or the star that comes before a name.
    pub fn ty(self, program: &Program) -> String {
        match self {
            Parameter::Array(id) => {
                let array = program.array(id);
                format!(
                    "{}{} *",
                    if array.is_read_only() { "const " } else { "" },
                    if array.is_interleaved() { "void".to_owned() } else { lane_type(array.ty) }
                )
            }
            Parameter::Strides(_) => "const int64_t *".to_owned(),
            Parameter::Scalar(at) => match program.scalars[at].ty {
                ty if ty.lanes() > 1 => format!("const {} *", lane_type(ty)),
                ty => lane_type(ty) + " ",
            },
            Parameter::Size(_) => "int64_t ".to_owned(),
        }
    }

    fn description(self, program: &Program) -> String {
        match self {
            Parameter::Array(id) => describe(program, program.array(id)),
            Parameter::Strides(_) => "in elements, one for each axis".to_owned(),
            Parameter::Scalar(at) => program.scalars[at].ty.to_string(),
            Parameter::Size(_) => "a size".to_owned(),
        }
    }
}

fn describe(program: &Program, array: &Array) -> String {
    let list = |items: Vec<String>| items.join(", ");
    let vars = &program.vars;
    let role = match array.kind {
        ArrayKind::Output => "output",
        ArrayKind::InPlace => "changed in place",
        _ => "input",
    };
    if let Some(Field { of, .. }) = interleaved(array) {
        let shape = list(
            array.shape[..array.outer_rank()].iter().map(|extent| extent.show(vars)).collect(),
        );
        let order = if let LayoutStep::Order(_) = array.layout[0] { ", column-major" } else { "" };
        let field = |field: &FieldType| {
            let extents =
                String::from_iter(field.extents.iter().map(|extent| format!("[{extent}]")));
            format!("{} {}{extents} at {}", field.ty, &field.path[1..], field.offset)
        };
        let (name, bytes, fields) =
            (&of.name, of.bytes, list(of.fields.iter().map(field).collect()));
        return format!(
            "{role} [{name}; {shape}]{order}: C structs of {bytes} bytes, with {fields}"
        );
    }
    let layout = match &array.layout[..] {
        [] | [LayoutStep::AnyStrides] => String::new(),
        [LayoutStep::Strides(strides)] => {
            format!(", strides [{}]", list(strides.iter().map(|each| each.show(vars)).collect()))
        }
        _ => {
            let Placement { axes, len } = placement(array);
            let extents = list(axes.iter().map(|axis| axis.extent.show(vars)).collect());
            let strides = list(axes.iter().map(|axis| axis.stride.show(vars)).collect());
            format!(
                ", stored as [{extents}] with strides [{strides}] in {} elements",
                len.show(vars)
            )
        }
    };
    let shape = list(array.shape.iter().map(|extent| extent.show(vars)).collect());
    format!("{role} [{}{}{shape}]{layout}", array.ty, if shape.is_empty() { "" } else { "; " })
}

pub fn header(program: &Program, name: &str) -> String {
    let (all, mut taken, mut list) = (parameters(program), BTreeSet::new(), String::new());
    for (at, parameter) in all.iter().enumerate() {
        let mut own = plain_name(&parameter.users_name(program));
        while !taken.insert(own.clone()) {
            own += "_";
        }
        let (ty, comma) = (parameter.ty(program), if at + 1 < all.len() { "," } else { "" });
        let _ = write!(list, "\n    {ty}{own}{comma} // {}", parameter.description(program));
    }
    list += if all.is_empty() { "void" } else { "\n" };
    format!(
        "{SHARED}
#ifdef __cplusplus
extern \"C\" {{
#endif

// Runs the kernel on OpenMP's threads, and returns KERNEL_OK or an error. Arrays are row-major
// unless it says otherwise. Threads may call it at once.
int {name}({list});

// What this thread's last error was.
const char *{name}_error(void);

// Frees the memory for temporaries, which is otherwise kept for the next call.
void {name}_release(void);

#ifdef __cplusplus
}}
#endif
"
    )
}

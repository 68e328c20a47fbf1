//! Structs, as far as storage goes. A kernel sees an array of them as one array for each field.

use crate::{Aff, Array, LayoutStep, Type};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataType {
    Plain(Type),
    Array(usize, Box<DataType>),
    Struct(Arc<Structure>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub ty: DataType,
    /// In bytes.
    pub offset: usize,
}

impl DataType {
    pub fn bytes(&self) -> usize {
        match self {
            DataType::Plain(ty) => ty.bytes(),
            DataType::Array(len, element) => len.saturating_mul(element.bytes()),
            DataType::Struct(of) => of.bytes,
        }
    }

    fn alignment(&self) -> usize {
        match self {
            DataType::Plain(ty) => ty.scalar().real().bytes(),
            DataType::Array(_, element) => element.alignment(),
            DataType::Struct(of) => of.alignment,
        }
    }

    /// How many single values it holds.
    pub fn values(&self) -> usize {
        match self {
            DataType::Plain(_) => 1,
            DataType::Array(len, element) => len.saturating_mul(element.values()),
            DataType::Struct(of) => {
                of.members.iter().map(|member| member.ty.values()).fold(0, usize::saturating_add)
            }
        }
    }

    /// Adds the fields that lie in this. `axes` are (extent, stride in bytes).
    fn open(&self, path: String, offset: usize, axes: &[(usize, usize)], into: &mut Structure) {
        match self {
            DataType::Plain(whole) => {
                let (mut ty, mut axes) = (*whole, axes.to_vec());
                let mut steps = axes.iter().map(|axis| axis.1).chain([offset, into.bytes]);
                if steps.any(|step| step % whole.bytes() != 0) {
                    ty = Type::Scalar(whole.scalar().real());
                    axes.push((whole.bytes() / ty.bytes(), ty.bytes()));
                }
                let (extents, strides) =
                    axes.iter().map(|axis| (axis.0, axis.1 / ty.bytes())).unzip();
                into.fields.push(FieldType { path, ty, offset, extents, strides });
            }
            DataType::Array(len, element) => {
                element.open(path, offset, &[axes, &[(*len, element.bytes())]].concat(), into)
            }
            DataType::Struct(of) => {
                for Member { name, ty, offset: own } in &of.members {
                    ty.open(format!("{path}.{name}"), offset + own, axes, into);
                }
            }
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DataType::Plain(ty) => ty.fmt(f),
            DataType::Array(len, element) => write!(f, "[{element}; {len}]"),
            DataType::Struct(of) => f.write_str(&of.name),
        }
    }
}

/// A `#[repr(C)]` struct.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Structure {
    pub name: String,
    /// With all padding.
    pub bytes: usize,
    pub alignment: usize,
    pub members: Vec<Member>,
    /// The same, with the structs that are nested in it opened.
    pub fields: Vec<FieldType>,
}

/// A field that holds no struct. Its offset and its struct's size are multiples of its type's size:
/// a complex number or a vector that lies otherwise counts as an array of its parts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldType {
    /// `.inner.x`
    pub path: String,
    pub ty: Type,
    /// In bytes.
    pub offset: usize,
    /// Of the arrays that it is or lies in, outermost first.
    pub extents: Vec<usize>,
    /// In elements of `ty`.
    pub strides: Vec<usize>,
}

/// What makes an array, or a value, part of a struct argument. An argument's parts follow one
/// another, and each is named after it: `p.x`, or for one element of a value's array, `p.x.0`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub of: Arc<Structure>,
    /// How many parts come before it. For an array, its position in [`Structure::fields`].
    pub number: usize,
    /// Whether it is `#[layout(fields)]`.
    pub is_apart: bool,
}

/// Planes start at multiples of this, which is more than any vector needs.
const PLANE_ALIGNMENT: usize = 256;

/// Caches map addresses this far apart to one set.
const CACHE_WAY_BYTES: usize = 4096;

impl Structure {
    pub fn new(name: String, declared: impl Iterator<Item = (String, DataType)>) -> Structure {
        let (mut members, mut end, mut alignment) = (Vec::new(), 0_usize, 1);
        for (name, ty) in declared {
            let offset = end.next_multiple_of(ty.alignment());
            (end, alignment) = (offset + ty.bytes(), ty.alignment().max(alignment));
            members.push(Member { name, ty, offset });
        }
        let bytes = end.next_multiple_of(alignment);
        let mut whole =
            Structure { name, bytes, alignment, members: Vec::new(), fields: Vec::new() };
        for Member { name, ty, offset } in &members {
            ty.open(format!(".{name}"), *offset, &[], &mut whole);
        }
        Structure { members, ..whole }
    }

    /// The field that the value `p.x.0` of an argument lies in, and its subscripts there.
    pub fn locate(&self, value: &str) -> (usize, Vec<usize>) {
        let steps = || value.split('.').skip(1);
        let names = steps().filter(|step| step.parse::<usize>().is_err());
        let path = String::from_iter(names.flat_map(|name| [".", name]));
        let number = self.fields.iter().position(|field| field.path == path);
        (
            number.expect("the value is one of this struct's"),
            steps().filter_map(|step| step.parse().ok()).collect(),
        )
    }

    /// The array of each field, for an argument like `whole` whose elements are these structs.
    pub fn arrays(self: &Arc<Self>, whole: &Array, is_apart: bool) -> Vec<Array> {
        let array = |(number, field): (usize, &FieldType)| {
            let inner = field.extents.iter().map(|extent| Aff::from(*extent as i64).into());
            Array {
                name: format!("{}{}", whole.name, field.path),
                ty: field.ty,
                shape: whole.shape.iter().cloned().chain(inner).collect(),
                layout: if is_apart {
                    Vec::new()
                } else {
                    self.interleave(field, whole.shape.len(), &whole.layout)
                },
                field: Some(Field { of: self.clone(), number, is_apart }),
                ..whole.clone()
            }
        };
        self.fields.iter().enumerate().map(array).collect()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a struct holds nothing that postcard refuses")
    }

    pub fn from_bytes(bytes: &[u8]) -> Structure {
        postcard::from_bytes(bytes).expect("the macro has the runtime's version")
    }

    /// Where each field of `count` structs starts when they lie apart, and then the end, in bytes.
    /// `None` if that overflows.
    pub fn planes(&self, count: usize) -> Option<Vec<usize>> {
        let (mut starts, mut end) = (Vec::new(), 0_usize);
        for field in &self.fields {
            let alignment = num_integer::lcm(PLANE_ALIGNMENT, field.ty.bytes());
            let mut start = end.checked_next_multiple_of(alignment)?;
            if starts.last().is_some_and(|last| count > 0 && (start - last) % CACHE_WAY_BYTES == 0)
            {
                start = start.checked_add(alignment)?;
            }
            starts.push(start);
            end = count.checked_mul(field.count() * field.ty.bytes())?.checked_add(start)?;
        }
        starts.push(end);
        Some(starts)
    }

    /// The layout of a field, from that of the array of whole structs, which has `rank` axes.
    pub fn interleave(
        &self,
        field: &FieldType,
        rank: usize,
        whole: &[LayoutStep],
    ) -> Vec<LayoutStep> {
        let stride = (self.bytes / field.ty.bytes()) as i64;
        let inner: Vec<i64> = field.strides.iter().map(|stride| *stride as i64).collect();
        match whole {
            [LayoutStep::AnyStrides] => whole.to_vec(),
            [LayoutStep::Strides(outer)] => {
                let outer = outer.iter().map(|each| each.clone() * stride);
                vec![LayoutStep::Strides(outer.chain(inner.into_iter().map(Into::into)).collect())]
            }
            [LayoutStep::Order(outer)] => {
                let order = outer.iter().copied().chain(rank..rank + inner.len()).collect();
                vec![LayoutStep::Order(order), LayoutStep::Interleaved { stride, inner }]
            }
            _ => vec![LayoutStep::Interleaved { stride, inner }],
        }
    }
}

impl FieldType {
    /// The elements that one struct has of it.
    pub fn count(&self) -> usize {
        self.extents.iter().product()
    }

    /// Where each of those is in the struct, in bytes and in row-major order.
    pub fn offsets(&self) -> Vec<usize> {
        let axes = self.extents.iter().zip(&self.strides);
        axes.fold(vec![self.offset], |outer, (extent, stride)| {
            let row =
                |start: usize| (0..*extent).map(move |at| start + at * stride * self.ty.bytes());
            outer.into_iter().flat_map(row).collect()
        })
    }
}

impl Field {
    /// Of an array.
    pub fn ty(&self) -> &FieldType {
        &self.of.fields[self.number]
    }
}

/// The name of the argument that an array or a value is, or is part of.
pub fn argument_name(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

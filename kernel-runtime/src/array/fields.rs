//! An array of structs as the kernel sees it: one array for each field, all in one buffer.

use super::geometry::{Geometry, too_large};
use super::{RawArray, zeroed_vec};
use crate::Queue;
use crate::backend::Span;
use crate::error::Result;
use crate::storable::ElementType;
use crate::stream::Buffer;
use kernel_ir::{Field, FieldType, Structure};
use std::sync::Arc;

impl Geometry {
    /// Adds the fields, if it holds structs.
    pub(super) fn with_fields(mut self) -> Result<Geometry> {
        let (ElementType::Struct(of, is_apart), Some(strides)) = (&self.element, self.strides())
        else {
            return Ok(self);
        };
        let planes = of.planes(self.count).ok_or_else(|| too_large(&self.element, &self.shape))?;
        for (field, plane) in of.fields.iter().zip(planes) {
            let shape = [&self.shape[..], &field.extents].concat();
            let (offset, geometry) = match is_apart {
                true => (plane, Geometry::new(field.ty, &shape, &[])?),
                false => {
                    let outer = strides
                        .iter()
                        .map(|stride| stride.saturating_mul(of.bytes / field.ty.bytes()));
                    let strides = Vec::from_iter(outer.chain(field.strides.iter().copied()));
                    (field.offset, Geometry::strided(field.ty, &shape, &strides)?)
                }
            };
            self.fields.push((if self.count == 0 { 0 } else { offset }, geometry.into()));
        }
        Ok(self)
    }

    /// The struct, if each of its fields lies in a plane of its own.
    pub fn apart(&self) -> Option<&Structure> {
        match &self.element {
            ElementType::Struct(of, true) => Some(of),
            _ => None,
        }
    }

    /// If it is that of `field`: where it starts, and the bytes of all the structs.
    pub fn within(&self, field: &Field) -> Result<(usize, usize)> {
        if self.count == 0 {
            return Ok((0, 0));
        }
        let (of, offset) = (&field.of, field.ty().offset);
        let found = match field.is_apart {
            true => of
                .planes(self.count / field.ty().count())
                .map(|all| (all[field.number], all[of.fields.len()])),
            false => {
                (offset + self.bytes()).checked_next_multiple_of(of.bytes).map(|all| (offset, all))
            }
        };
        found.ok_or_else(|| too_large(&self.element, &self.shape))
    }
}

impl RawArray {
    /// One field of its structs.
    pub fn field(&self, number: usize) -> RawArray {
        let (offset, geometry) = &self.geometry.fields[number];
        let mut field = RawArray::on(self.queue(), self.buffer.clone(), geometry.clone());
        field.offset = self.offset + offset;
        // An array that has left its guard has no fields that work either.
        field.home = self.check_home().err().map(|_| Default::default());
        field
    }

    /// A new array, with whatever the memory held. A `field` lies among whole structs, which are
    /// those of the `previous` field if there is one.
    pub(crate) fn allocate_part(
        queue: &Queue,
        geometry: Arc<Geometry>,
        field: Option<&Field>,
        previous: Option<&RawArray>,
    ) -> Result<RawArray> {
        let Some(field) = field else { return RawArray::allocate(queue, geometry) };
        let (offset, bytes) = geometry.within(field)?;
        let buffer = match previous.filter(|_| field.number > 0) {
            Some(previous) => previous.buffer.clone(),
            None => Buffer::new(&queue.stream, queue.stream.allocate(bytes)?),
        };
        let mut array = RawArray::on(queue, buffer, geometry);
        array.offset = offset;
        Ok(array)
    }

    /// The structs that it is the first field of.
    pub(crate) fn into_structs(self, element: ElementType) -> RawArray {
        let ElementType::Struct(of, is_apart) = &element else { return self };
        let first = &of.fields[0];
        let rank = self.shape().len() - first.extents.len();
        let outer = self.geometry.axes[..rank].iter();
        let strides = Vec::from_iter(outer.map(|axis| axis.stride / (of.bytes / first.ty.bytes())));
        let geometry = match is_apart {
            true => Geometry::new(element.clone(), &self.shape()[..rank], &[]),
            false => Geometry::strided(element.clone(), &self.shape()[..rank], &strides),
        };
        let geometry = geometry.expect("the structs have been allocated");
        RawArray::on(self.queue(), self.buffer.clone(), geometry.into())
    }

    /// The whole structs that it is an interleaved `field` of, and the byte at which they start.
    pub(crate) fn span_of_structs(&self, field: &Field) -> Result<(usize, Span<'_>)> {
        let (offset, bytes) = self.geometry.within(field)?;
        Ok((self.offset - offset, self.buffer.memory.span(self.offset - offset, bytes)))
    }

    /// Gathers whole structs from `start` on out of their planes.
    pub(super) fn read_apart(&self, of: &Structure, start: usize, to: &mut [u8]) -> Result<()> {
        for (number, field) in of.fields.iter().enumerate() {
            let mut plane = zeroed_vec(to.len() / of.bytes * field.count() * field.ty.bytes())?;
            self.field(number).read_quietly(start * field.count(), &mut plane)?;
            for (at, value) in places(of, field, to.len()).zip(plane.chunks_exact(field.ty.bytes()))
            {
                to[at..at + value.len()].copy_from_slice(value);
            }
        }
        Ok(())
    }

    /// Calls `write` with each field, and its elements out of these whole structs.
    pub(super) fn write_apart(
        &self,
        of: &Structure,
        from: &[u8],
        write: impl Fn(RawArray, &FieldType, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for (number, field) in of.fields.iter().enumerate() {
            let mut plane = zeroed_vec(from.len() / of.bytes * field.count() * field.ty.bytes())?;
            for (at, value) in
                places(of, field, from.len()).zip(plane.chunks_exact_mut(field.ty.bytes()))
            {
                value.copy_from_slice(&from[at..at + value.len()]);
            }
            write(self.field(number), field, &plane)?;
        }
        Ok(())
    }
}

/// Where each element of a field is, in this many bytes of whole structs.
fn places(of: &Structure, field: &FieldType, bytes: usize) -> impl Iterator<Item = usize> {
    let (offsets, size) = (field.offsets(), of.bytes);
    (0..bytes / size * offsets.len())
        .map(move |at| at / offsets.len() * size + offsets[at % offsets.len()])
}

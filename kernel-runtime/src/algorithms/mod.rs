//! Sorting on any queue, written as kernels. Needs the feature `algorithms`.
//!
//! ```
//! use kernel_runtime::{Array, Dyn, Queue, algorithms};
//!
//! let queue = Queue::new()?;
//! let mut keys = Array::<_, (Dyn,)>::from_slice(&queue, [3], &[2.5f32, -1.0, 2.5])?;
//! let mut values = Array::<_, (Dyn,)>::from_slice(&queue, [3], &[0, 1, 2])?;
//! algorithms::sort_pairs(&queue, &mut keys, &mut values)?;
//! assert_eq!(values.to_vec()?, [1, 0, 2]);
//! # Ok::<(), kernel_runtime::Error>(())
//! ```

mod moves;
mod radix_cpu;
mod radix_gpu;

use crate::array::{RawArray, raw};
use crate::error::Result;
use crate::kernel::{Arg, Kernel, scalar};
use crate::{Array, Element, Error, ErrorKind, Extent, Instance, Queue, Schedules};
use kernel_ir::{Scalar, Type};
use moves::{Gather, Narrow, Positions, Starts, Widen};

/// An integer or a float, of any width.
#[diagnostic::on_unimplemented(message = "`{Self}` is no integer or float, so it cannot be a key")]
pub trait Key: Element {}

macro_rules! keys {
    ($($key:ty),*) => { $(impl Key for $key {})* };
}

keys!(i8, i16, i32, i64, u8, u16, u32, u64, half::f16, half::bf16, f32, f64);

const WORD: Type = Type::Scalar(Scalar::U32);

/// Sorts the keys into ascending order, without waiting.
///
/// Floats go in the order of [`f64::total_cmp`]. It takes as much memory again, and up to 2³² - 1 keys.
pub fn sort<K: Key, N: Extent>(queue: &Queue, keys: &mut Array<K, (N,)>) -> Result<()> {
    sort_words(queue, raw(keys), None)
}

/// As [`sort`], and moves each value with its key. Equal keys keep their order.
pub fn sort_pairs<K: Key, V: Element, N: Extent, M: Extent>(
    queue: &Queue,
    keys: &mut Array<K, (N,)>,
    values: &mut Array<V, (M,)>,
) -> Result<()> {
    let (count, bytes) = (keys.len(), V::TYPE.bytes());
    if values.len() != count {
        let message = format!("there are {count} keys, and {} values", values.len());
        return Err(Error::new(ErrorKind::Shape, message).at_argument("values"));
    }
    let is_words = V::TYPE.scalar().bytes() >= WORD.bytes();
    if is_words && bytes == WORD.bytes() {
        return sort_words(queue, raw(keys), Some(&raw(values).retyped(WORD, &[count])?));
    }
    let order = only(Positions::kernel().launch(queue, &[Arg::Size(count)])?);
    sort_words(queue, raw(keys), Some(&order))?;
    let (part, gather) = match is_words {
        true => (WORD, Gather::<u32>::kernel()),
        false => (Type::Scalar(Scalar::U8), Gather::<u8>::kernel()),
    };
    let rows = raw(values).retyped(part, &[count, bytes / part.bytes()])?;
    rows.copy_from(&only(gather.launch(queue, &[Arg::Array(&rows), Arg::Array(&order)])?))
}

fn only(mut outputs: Vec<RawArray>) -> RawArray {
    outputs.remove(0)
}

fn sort_words(queue: &Queue, keys: &RawArray, values: Option<&RawArray>) -> Result<()> {
    let (count, ty) = (keys.count(), keys.ty().scalar());
    if u32::try_from(count).is_err() {
        let message = format!("a sort takes at most {} keys, and there are {count}", u32::MAX);
        return Err(Error::new(ErrorKind::Limit, message).at_argument("keys"));
    }
    let bits = |unsigned| keys.retyped(Type::Scalar(unsigned), &[count]);
    let (narrow, widen, restore) = match ty.bytes() {
        1 => (bits(Scalar::U8)?, Widen::<u8>::kernel(), Narrow::<u8>::kernel()),
        2 => (bits(Scalar::U16)?, Widen::<u16>::kernel(), Narrow::<u16>::kernel()),
        4 => return passes(queue, ty, &bits(Scalar::U32)?, values),
        _ => return passes(queue, ty, &bits(Scalar::U64)?, values),
    };
    let wide = only(widen.launch(queue, &[Arg::Array(&narrow)])?);
    passes(queue, ty, &wide, values)?;
    restore.launch_into(queue, &[Arg::Array(&wide)], &[&narrow])
}

/// What counts the digits, and what moves the keys.
fn kernels(queue: &Queue, is_wide: bool, has_values: bool) -> [&'static Kernel; 2] {
    macro_rules! of {
        ($module:ident) => {{
            use $module::*;
            match (is_wide, has_values) {
                (false, false) => [Count32::kernel(), Scatter32::<0>::kernel()],
                (false, true) => [Count32::kernel(), Scatter32::<1>::kernel()],
                (true, false) => [Count64::kernel(), Scatter64::<0>::kernel()],
                (true, true) => [Count64::kernel(), Scatter64::<1>::kernel()],
            }
        }};
    }
    if queue.choice.schedules == Schedules::Gpu { of!(radix_gpu) } else { of!(radix_cpu) }
}

/// `keys` holds the bits of numbers of type `ty`. Each pass sorts by one more of their bytes.
fn passes(queue: &Queue, ty: Scalar, keys: &RawArray, values: Option<&RawArray>) -> Result<()> {
    let [count, scatter] = kernels(queue, ty.bytes() == 8, values.is_some());
    // Flipping the sign, and the rest of a negative float, gives an unsigned number in the same order.
    let sign = if ty.is_unsigned() { 0 } else { 1u64 << (8 * ty.bytes() - 1) };
    let rest = if ty.is_float() { sign - 1 } else { 0 };
    let masks = [sign, rest].map(u64::to_le_bytes);
    let [sign, rest] = masks.each_ref().map(|mask| Arg::Scalar(&mask[..keys.ty().bytes()]));

    let none = RawArray::zeros(queue, WORD, &[0], &[])?;
    let own = [keys, values.unwrap_or(&none)];
    let [spare_keys, spare_values] =
        own.map(|array| RawArray::allocate(queue, array.geometry.clone()));
    let (mut from, mut to) = (own, [&spare_keys?, &spare_values?]);
    for shift in (0..8 * ty.bytes() as u32).step_by(8) {
        let ([keys, values], [sorted_keys, sorted_values]) =
            (from.map(Arg::Array), to.map(Arg::Array));
        let counts = only(count.launch(queue, &[keys, scalar(&shift), sign, rest])?);
        let starts = only(Starts::kernel().launch(queue, &[Arg::Array(&counts)])?);
        let args = [
            keys,
            values,
            Arg::Array(&starts),
            scalar(&shift),
            sign,
            rest,
            sorted_keys,
            sorted_values,
        ];
        scatter.launch_into(queue, &args, &[])?;
        (from, to) = (to, from);
    }
    match ty.bytes() % 2 {
        0 => Ok(()),
        _ => own.into_iter().zip(from).try_for_each(|(own, sorted)| own.copy_from(sorted)),
    }
}

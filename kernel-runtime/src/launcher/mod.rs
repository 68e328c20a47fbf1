//! The `kernel!` macro, and what its launchers call besides a launch.

mod any_order;
mod auto_test;
mod random_data;
mod reference;

pub use auto_test::{TestReport, tolerance};
pub use random_data::RandomData;

use crate::__private::{ElementType, Kernel, RawArray, typed};
use crate::{Array, Layout, Shape, Storable};

/// Compiles array kernels, and defines a launcher for each.
///
/// ```
/// use kernel_runtime::{Array, Queue, kernel};
///
/// kernel! {
///     /// `a + s * b`, element by element.
///     pub kernel Triad(a: [f32; n], b: [f32; n], s: f32) -> (out: [f32; n]);
///     domain { [i]: 0 <= i < n };
///     out[i] = a[i] + s * b[i];
/// }
///
/// let queue = Queue::new()?;
/// let a = Array::from_slice(&queue, [2], &[1.0, 2.0])?;
/// let b = Array::from_slice(&queue, [2], &[10.0, 20.0])?;
/// assert_eq!(Triad::launch(&queue, &a, &b, 0.5)?.to_vec()?, [6.0, 12.0]);
/// # Ok::<(), kernel_runtime::Error>(())
/// ```
///
/// A launcher is a struct with these associated items:
///
/// | Item | Does |
/// |---|---|
/// | `launch(&queue, args…)` | checks, allocates the outputs and enqueues |
/// | `launch_into(&queue, args…, &mut outputs…)` | the same, allocating nothing |
/// | `reference(&queue, args…)` | evaluates the untransformed kernel on the host |
/// | `auto_test(&queue, scalars and sizes…)` | compares the two on random data: a [`TestReport`] |
/// | `tune(&queue, args…)` | times the candidate schedules and remembers the fastest |
/// | `scratch_bytes(&queue, args…)` | the device memory that temporaries take |
/// | `OPENCL_SOURCE`, `CUDA_SOURCE`, `ISPC_SOURCE` | the GPU schedule's source |
/// | `C_SOURCE` | the CPU schedule's source |
/// | `C_HEADER`, `C_LIBRARY` | the whole kernel as one C function |
/// | `GPU_SCRIPT`, `CPU_SCRIPT` | the directives, whether written or chosen |
/// | `REPORT` | loops, barriers, memory, operation counts and strides |
///
/// `auto_test` takes the launch's scalars and sizes in their order, then the sizes that only
/// shapes name.
///
/// The macro's warnings appear as uses of a deprecated item. `#[allow(deprecated)]` on the kernel
/// silences them.
#[macro_export]
macro_rules! kernel {
    ($($text:tt)*) => {
        $crate::__private::compile! { $crate $($text)* }
    };
}

/// A kernel with one choice from each of its instance lists.
///
/// Only [`kernel!`] implements it. Code that is generic over a kernel's instances needs the bound
/// `where Lap<T, N>: Instance`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an instance of its kernel",
    label = "not compiled for these arguments",
    note = "add them to the `in [...]` lists of the kernel's signature",
    note = "generic code needs the bound `where {Self}: kernel_runtime::Instance`"
)]
pub trait Instance {
    #[doc(hidden)]
    fn kernel() -> &'static Kernel;
}

/// The next output, with its type.
pub fn output<T: Storable, S: Shape, L: Layout>(
    outputs: &mut std::vec::IntoIter<RawArray>,
) -> Array<T, S, L> {
    let element = T::element_type(L::IS_APART);
    let first = outputs.next().expect("a launch returns every output");
    if let ElementType::Struct(of, _) = &element {
        outputs.take(of.fields.len() - 1).for_each(drop);
    }
    typed(first.into_structs(element))
}

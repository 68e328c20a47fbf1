//! Compiling a kernel from text while the program runs, with the feature `jit`.
//!
//! ```
//! use kernel_runtime::{Array, Dyn, Queue, jit};
//!
//! let queue = Queue::host()?;
//! let text = "kernel Scale(a: [f32; n], by: f32) -> (b: [f32; n]);
//!             domain { [i]: 0 <= i < n };
//!             b[i] = by * a[i];";
//! let scale = jit::Kernel::compile(&queue, text)?;
//!
//! let a = Array::<f32, (Dyn,)>::from_slice(&queue, [2], &[1.0, 2.0])?;
//! let mut outputs = scale.launch(&queue, [(&a).into(), 3.0_f32.into()])?;
//! let b: Array<f32, (Dyn,)> = outputs.take("b")?;
//! assert_eq!(b.to_vec()?, [3.0, 6.0]);
//! # Ok::<(), kernel_runtime::Error>(())
//! ```

use crate::array::geometry::Geometry;
use crate::array::{RawArray, raw, typed};
use crate::error::Result;
use crate::kernel::{self, Arg, fitted};
use crate::storable::ElementType;
use crate::{Array, Error, ErrorKind, Layout, Queue, Shape, Storable, Tuning, shape};
use kernel_compiler::jit::Built;
use kernel_ir::{Argument as Declared, ArrayKind, Field, LayoutStep, Program, Type, argument_name};

/// A kernel that passed the checks of [`kernel!`](crate::kernel). Any number of threads may use it.
///
/// It is scheduled for one device, and compiled again at its first launch on another.
#[derive(Debug)]
pub struct Kernel {
    kernel: kernel::Kernel,
    report: String,
    warnings: Vec<String>,
}

/// One argument, from `&array`, `&mut array`, a number, a struct or a `usize`.
#[derive(Debug)]
pub struct Argument<'a>(Given<'a>);

#[derive(Debug)]
enum Given<'a> {
    /// With the `fields` of its structs, if it holds those.
    Array {
        array: &'a RawArray,
        fields: Vec<RawArray>,
        is_mutable: bool,
    },
    Value(ElementType, Vec<u8>),
    Size(usize),
}

/// The arrays that a launch allocated.
#[derive(Debug)]
pub struct Outputs(Vec<(String, RawArray)>);

impl Kernel {
    /// Compiles what would stand between the macro's braces, for the queue's device.
    ///
    /// The result is the text's last kernel, which must have one instance. A mistake is an error of
    /// the kind [`Compile`](ErrorKind::Compile) that shows its line. So is device code of the
    /// text's own, which needs [`compile_unchecked`](Kernel::compile_unchecked).
    pub fn compile(queue: &Queue, text: &str) -> Result<Kernel> {
        Kernel::new(queue, text, false)
    }

    /// As [`compile`](Kernel::compile), for a text with a `preamble`, `#include` or `extern fn`.
    ///
    /// # Safety
    /// That device code must access no memory but its own, and must not change the meaning of the
    /// generated code.
    #[allow(unsafe_code)]
    pub unsafe fn compile_unchecked(queue: &Queue, text: &str) -> Result<Kernel> {
        Kernel::new(queue, text, true)
    }

    fn new(queue: &Queue, text: &str, is_trusted: bool) -> Result<Kernel> {
        let (origin, is_unchecked) = kernel_compiler::jit::read(text).map_err(Error::compiling)?;
        if is_unchecked && !is_trusted {
            let message =
                "the text has device code that cannot be checked: use `compile_unchecked`";
            return Err(Error::new(ErrorKind::Compile, message));
        }
        let request = fitted::request(origin.into(), Vec::new(), queue);
        let Built { spec, report, warnings } = fitted::compile(&request, None)?;
        Ok(Kernel { kernel: kernel::Kernel::made_for(request, spec), report, warnings })
    }

    /// What a launcher's `REPORT` says, for the device that it was compiled for.
    pub fn report(&self) -> &str {
        &self.report
    }

    /// What the macro would have warned of, each with its line.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Checks the arguments, allocates the outputs and enqueues the kernel, without waiting.
    pub fn launch<'a>(
        &self,
        queue: &Queue,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Outputs> {
        let given = Vec::from_iter(arguments);
        self.kernel.launch(queue, &self.check(&given, false)?).map(|arrays| self.outputs(arrays))
    }

    /// Like `launch`, but into the caller's outputs, which follow the arguments.
    pub fn launch_into<'a>(
        &self,
        queue: &Queue,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<()> {
        let given = Vec::from_iter(arguments);
        let mut args = self.check(&given, true)?;
        let outputs = args.drain(self.program().arguments.len()..).filter_map(|arg| match arg {
            Arg::Array(array) => Some(array),
            _ => None,
        });
        let outputs = Vec::from_iter(outputs);
        self.kernel.launch_into(queue, &args, &outputs)
    }

    /// Like `launch`, but evaluates the untransformed kernel on the host, slowly, and waits.
    pub fn reference<'a>(
        &self,
        queue: &Queue,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Outputs> {
        let given = Vec::from_iter(arguments);
        self.kernel.reference(queue, &self.check(&given, false)?).map(|arrays| self.outputs(arrays))
    }

    /// Searches for the fastest schedule on these arguments, which it leaves as they were, and
    /// remembers it for later launches.
    pub fn tune<'a>(
        &self,
        queue: &Queue,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Tuning> {
        self.kernel.tune(queue, &self.check(&Vec::from_iter(arguments), false)?)
    }

    /// The kernel with no checks of types. No part of it is stable.
    #[doc(hidden)]
    pub fn into_untyped(self) -> kernel::Kernel {
        self.kernel
    }

    fn program(&self) -> &Program {
        &self.kernel.spec().program
    }

    fn outputs(&self, arrays: Vec<RawArray>) -> Outputs {
        let declared = self.program().arrays.iter().filter(|array| array.kind == ArrayKind::Output);
        let whole = |(declared, array): (&kernel_ir::Array, RawArray)| match &declared.field {
            Some(field) if field.number > 0 => None,
            field => Some((
                argument_name(&declared.name).to_owned(),
                array.into_structs(element(declared.ty, field)),
            )),
        };
        Outputs(declared.zip(arrays).filter_map(whole).collect())
    }

    /// Checks what Rust checks for a launcher. The launch itself checks shapes and element types.
    fn check<'a>(&self, given: &'a [Argument], with_outputs: bool) -> Result<Vec<Arg<'a>>> {
        let program = self.program();
        let is_output = |id: &_| with_outputs && program.array(*id).kind == ArrayKind::Output;
        let outputs = program.array_ids().filter(is_output).map(Declared::Array);
        let declared = Vec::from_iter(program.arguments.iter().copied().chain(outputs));
        let name = |declared: &Declared| match *declared {
            Declared::Array(id) => argument_name(&program.array(id).name),
            Declared::Scalar(at) => argument_name(&program.scalars[at].name),
            Declared::Size(var) => program.vars.name(var),
        };
        // A struct has a part for each field.
        let declared = Vec::from_iter(declared.chunk_by(|a, b| name(a) == name(b)));
        let error = |message| Error::new(ErrorKind::Shape, message).in_kernel(&program.name);
        if given.len() != declared.len() {
            let names = Vec::from_iter(declared.iter().map(|parts| name(&parts[0]))).join(", ");
            return Err(error(format!("it takes ({names}), and the list has {}", given.len())));
        }
        let mut args = Vec::new();
        for (parts, Argument(given)) in declared.into_iter().zip(given) {
            given
                .pass(program, parts, &mut args)
                .map_err(|message| error(message).at_argument(name(&parts[0])))?;
        }
        Ok(args)
    }
}

/// What the argument holds, of which a value or an array of this type is the whole or a `field`.
fn element(ty: Type, field: &Option<Field>) -> ElementType {
    field.as_ref().map_or(ty.into(), |field| ElementType::Struct(field.of.clone(), field.is_apart))
}

fn mismatch(held: &ElementType, wanted: &ElementType) -> String {
    match (describe(held), describe(wanted)) {
        (held, wanted) if held == wanted => {
            format!("the text and Rust each have a struct {held}, and their fields differ")
        }
        (held, wanted) => format!("it holds {held}, not {wanted}"),
    }
}

fn describe(element: &ElementType) -> String {
    let layout =
        if let ElementType::Struct(_, true) = element { " with `layout::Fields`" } else { "" };
    format!("`{element}`{layout}")
}

impl Given<'_> {
    fn array(array: &RawArray, is_mutable: bool) -> Given<'_> {
        let fields = (0..array.geometry.fields.len()).map(|number| array.field(number)).collect();
        Given::Array { array, fields, is_mutable }
    }

    /// Adds an argument for each of the `parts` that it is given for, or says why it does not fit.
    fn pass<'a>(
        &'a self,
        program: &Program,
        parts: &[Declared],
        args: &mut Vec<Arg<'a>>,
    ) -> std::result::Result<(), String> {
        let value_type = |at: usize| element(program.scalars[at].ty, &program.scalars[at].field);
        let wanted = match (parts[0], self) {
            (Declared::Array(id), Given::Array { array, fields, is_mutable })
                if *is_mutable || program.array(id).is_read_only() =>
            {
                let (held, wanted) = (
                    &array.geometry.element,
                    element(program.array(id).ty, &program.array(id).field),
                );
                if *held != wanted {
                    return Err(mismatch(held, &wanted));
                }
                args.extend(
                    fields.iter().chain(fields.is_empty().then_some(*array)).map(Arg::Array),
                );
                return Ok(());
            }
            (Declared::Scalar(first), Given::Value(ty, bytes)) if *ty == value_type(first) => {
                for scalar in &program.scalars[first..first + parts.len()] {
                    let start = scalar.field.as_ref().map_or(0, |Field { of, .. }| {
                        let (number, subscripts) = of.locate(&scalar.name);
                        let field = &of.fields[number];
                        let steps =
                            subscripts.iter().zip(&field.strides).map(|(at, stride)| at * stride);
                        field.offset + steps.sum::<usize>() * field.ty.bytes()
                    });
                    args.push(Arg::Scalar(&bytes[start..start + scalar.ty.bytes()]));
                }
                return Ok(());
            }
            (Declared::Size(_), Given::Size(size)) => {
                args.push(Arg::Size(*size));
                return Ok(());
            }
            (Declared::Array(id), _) if program.array(id).is_read_only() => "&Array".to_owned(),
            (Declared::Array(_), _) => "&mut Array".to_owned(),
            (Declared::Scalar(at), _) => value_type(at).to_string(),
            (Declared::Size(_), _) => "usize".to_owned(),
        };
        let found = match self {
            Given::Array { is_mutable: true, .. } => "&mut Array".to_owned(),
            Given::Array { .. } => "&Array".to_owned(),
            Given::Value(ty, _) => ty.to_string(),
            Given::Size(_) => "usize".to_owned(),
        };
        Err(format!("expected `{wanted}`, found `{found}`"))
    }
}

impl Outputs {
    /// Moves an output out, if this type describes it.
    pub fn take<T: Storable, S: Shape, L: Layout>(&mut self, name: &str) -> Result<Array<T, S, L>> {
        let error = |message| Error::new(ErrorKind::Shape, message).at_argument(name);
        let Some(at) = self.0.iter().position(|(own, _)| own == name) else {
            let left = Vec::from_iter(self.0.iter().map(|(own, _)| own.as_str())).join(", ");
            return Err(error(format!("it is not among the outputs that are left: ({left})")));
        };
        let (array, steps) = (&self.0[at].1, L::steps(S::FIXED.len()));
        let (held, wanted) = (&array.geometry.element, T::element_type(L::IS_APART));
        if *held != wanted {
            return Err(error(mismatch(held, &wanted)));
        }
        shape::check::<S>(array.shape()).map_err(|error| error.at_argument(name))?;
        let is_described = match steps == [LayoutStep::AnyStrides] {
            true => array.geometry.strides().is_some(),
            false => array.geometry.places_like(&Geometry::new(wanted, array.shape(), &steps)?),
        };
        if !is_described {
            return Err(error(format!("its layout is not `{}`", std::any::type_name::<L>())));
        }
        Ok(typed(self.0.remove(at).1))
    }
}

impl<'a, T, S, L> From<&'a Array<T, S, L>> for Argument<'a> {
    fn from(array: &'a Array<T, S, L>) -> Self {
        Argument(Given::array(raw(array), false))
    }
}

impl<'a, T, S, L> From<&'a mut Array<T, S, L>> for Argument<'a> {
    fn from(array: &'a mut Array<T, S, L>) -> Self {
        Argument(Given::array(raw(array), true))
    }
}

impl<T: Storable> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        let bytes = T::encoded(&[value]).expect("there is memory for one value").into_owned();
        Argument(Given::Value(T::element_type(false), bytes))
    }
}

impl From<usize> for Argument<'_> {
    fn from(size: usize) -> Self {
        Argument(Given::Size(size))
    }
}

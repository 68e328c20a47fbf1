use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed. The queue that it was made on still works.
#[derive(Clone)]
#[non_exhaustive]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    kernel: Option<String>,
    argument: Option<String>,
    line: Option<usize>,
}

/// The classes of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The device that was asked for, or its driver, is not there.
    NoDevice,
    /// Shapes, strides, lengths or sizes disagree, or are too large to count.
    Shape,
    /// The sizes break one of the kernel's `assume`s.
    Assumption,
    /// An array is on another device or in another context.
    Context,
    /// An array that the kernel writes shares memory with another, or with itself.
    Overlap,
    /// The schedule needs more of something than the device has.
    Limit,
    /// The device or its back end lacks a feature.
    Unsupported,
    /// Memory ran out.
    Allocation,
    /// The device's compiler refused the source. The message holds its log.
    Build,
    /// A running kernel met a subscript out of bounds or a zero divisor.
    Fault,
    /// A result differs from the one it was checked against.
    Mismatch,
    /// The driver failed in some other way.
    Driver,
    /// A kernel's text was refused while the program ran. The message shows the line.
    Compile,
    /// A tuning file cannot be read or written.
    File,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details { kind, message, kernel: None, argument: None, line: None }))
    }

    #[cfg(feature = "jit")]
    pub(crate) fn compiling(failure: kernel_compiler::jit::Failure) -> Error {
        let mut error = Error::new(ErrorKind::Compile, failure.message);
        error.0.line = failure.line;
        error
    }

    pub(crate) fn in_kernel(mut self, name: impl Into<String>) -> Error {
        self.0.kernel.get_or_insert_with(|| name.into());
        self
    }

    pub(crate) fn at_argument(mut self, name: impl Into<String>) -> Error {
        self.0.argument.get_or_insert_with(|| name.into());
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the kernel at fault, if there is one.
    pub fn kernel(&self) -> Option<&str> {
        self.0.kernel.as_deref()
    }

    /// The name of the argument at fault, if there is one.
    pub fn argument(&self) -> Option<&str> {
        self.0.argument.as_deref()
    }

    /// The line of the first mistake in a kernel's text, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kernel(), self.argument()) {
            (Some(kernel), Some(name)) => write!(f, "kernel `{kernel}`, argument `{name}`: ")?,
            (Some(kernel), None) => write!(f, "kernel `{kernel}`: ")?,
            (None, Some(name)) => write!(f, "argument `{name}`: ")?,
            (None, None) => {}
        }
        f.write_str(&self.0.message)
    }
}

// `main` and `unwrap` print this form, so a build log must keep its lines.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

//! How much the front end takes on. Each limit is far above any real kernel, and passing one is an
//! error that names it.

/// Brackets, blocks, prefix operators and `else if`s inside one another.
pub const NESTING: usize = 128;
/// Operations between an expression's root and a leaf, with rules and functions expanded. A sum of
/// `n` terms is `n` deep.
pub const EXPRESSION_DEPTH: usize = 1024;
/// Operations in one statement, with its functions expanded.
pub const STATEMENT_SIZE: usize = 100_000;
/// Operations in one kernel, with its functions expanded.
pub const KERNEL_SIZE: usize = 1_000_000;
/// Indices round one expression, and axes of one array.
pub const INDICES: usize = 32;
/// Single values in one struct.
pub const STRUCT_VALUES: usize = 1024;
/// Bytes in one table: the constant memory that every OpenCL device has.
pub const TABLE_BYTES: usize = 64 << 10;
/// Combinations of a kernel's instance lists.
pub const INSTANCES: usize = 256;
/// Files that one macro call includes, each time counted.
pub const INCLUDES: usize = 256;
/// A thread with this much stack can compile any kernel within the limits.
pub const STACK_BYTES: usize = 128 << 20;

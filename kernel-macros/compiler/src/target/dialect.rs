//! What one target spells differently from another.

use super::library::Library;
use super::text::Text;
use super::{Printer, Target};
use crate::code::{Entry, Expr, For, Id, SymbolKind};
use kernel_ir::Scalar;

pub struct Words {
    pub target: Target,
    /// The language, for messages.
    pub title: &'static str,
    /// `i8`, `i16`, `i32`, `i64`, then the unsigned types.
    pub integers: [&'static str; 8],
    /// What ends a literal of 64 bits: an integer, and a float.
    pub long_suffix: &'static str,
    pub double_suffix: &'static str,
    /// What starts the definition of a library function.
    pub function: &'static str,
    /// What starts the definition of a constant table.
    pub table: &'static str,
    /// Whether a program can define `+` on its own structs.
    pub overloads_operators: bool,
}

/// How a target holds a vector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VectorForm {
    /// A type with its own arithmetic. Its `bool` lanes are 32-bit integers, 0 or -1.
    Native,
    /// A struct of as many native vectors as it takes, on the CPU that the source is built for.
    Parts,
    /// A struct that the target defines, with lanes `x`, `y`, `z` and `w`.
    Builtin,
    /// A struct of ours, with lanes `s0`, `s1`, …
    Struct,
}

pub trait Dialect {
    fn words(&self) -> &'static Words;

    fn library(&self) -> &'static Library;

    fn entry(&self, printer: &mut Printer, entry: &Entry);

    fn vector_form(&self, scalar: Scalar, lanes: u8) -> VectorForm;

    /// What follows a native vector to select a lane.
    fn native_lane(&self, lane: usize) -> String {
        format!("[{lane}]")
    }

    /// Whether a vector of three lanes has the size of four, so that arrays hold its scalars.
    fn pads_three_lanes(&self) -> bool {
        false
    }

    /// Whether the library moves a vector to or from such an array whole, not lane by lane.
    fn moves_vectors(&self, array: SymbolKind, aligned: bool) -> bool;

    /// What precedes the type of an array's elements, with its space.
    fn address_space(&self, _array: SymbolKind) -> &'static str {
        ""
    }

    /// What follows the type of an array's elements to make the type of its name.
    fn pointer(&self) -> &'static str {
        "*"
    }

    /// What precedes the type of a value that is worked out from `inputs` alone.
    fn qualifier(&self, _printer: &mut Printer, _value: Id, _inputs: &[&Expr]) -> &'static str {
        ""
    }

    /// What precedes the offset of a store.
    fn store_offset_cast(&self, _printer: &Printer, _offset: &Expr) -> &'static str {
        ""
    }

    /// Whether a CPU's array can be declared to start a cache line.
    fn aligns_arrays(&self) -> bool {
        false
    }

    /// Asks for all of a loop's `count` iterations in one body or, with 1, for one at a time.
    fn unroll(&self, count: i128) -> String {
        if count == 1 { "#pragma unroll 1" } else { "#pragma unroll" }.into()
    }

    /// Declares an array of a group, whose length is not a constant.
    fn sized_array(&self, element: &str, name: &str, len: &str) -> String {
        format!("{element} {name}[{len}]")
    }

    /// Opens the block that runs once for each work item, where a group is one thread.
    fn open_items(&self, printer: &mut Printer, item: &str, count: &str) {
        printer.open(&format!("for (kr_index {item} = 0; {item} < {count}; ++{item})"));
    }

    /// Asks for a loop that holds a barrier to be unrolled.
    fn unroll_rounds(&self, printer: &mut Printer, count: i128) {
        printer.line(&self.unroll(count));
    }

    /// The first value of a loop that not every work item may reach.
    fn own_start(&self, _printer: &mut Printer, first: Text) -> Text {
        first
    }

    /// Starts the body of a loop.
    fn start_round(&self, _printer: &mut Printer, _each: &For) {}

    /// Ends the body of a loop that holds a barrier and does not end in one.
    fn end_round(&self, _printer: &mut Printer) {}

    /// The statement at which a group's work items wait, where they run at once.
    fn barrier(&self, _global: bool) -> &'static str {
        ""
    }
}

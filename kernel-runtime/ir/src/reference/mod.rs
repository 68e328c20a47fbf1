//! The oracle: evaluates an untransformed [`Program`] on host data.
//!
//! It shares nothing with scheduling or lowering, so that agreeing with it means something.

mod arithmetic;
mod machine;
mod prepare;
mod random;
mod reductions;
mod table;
mod value;

pub use arithmetic::{apply, combine, identity, update};
pub use value::{Value, integer_range};

use crate::{ArrayId, Program, Var};
use machine::{Contents, Machine, Memory};
use prepare::Preparer;

/// The first thing that went wrong. As on a device, the rest of the kernel still ran, unless a
/// corrupt bound [overran](crate::DataRead::OVERRUN) an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A checked subscript was outside this array.
    Subscript(ArrayId),
    /// An integer divisor was zero.
    Division,
    /// This bound from data was beyond [its limit](crate::DataRead::LIMIT).
    Bound(Var),
    /// Two iterations of a `unique` store wrote one element of this array.
    Repeated(ArrayId),
    /// The operator of a `reduce` gave different results for two groupings of three terms.
    NotAssociative,
    /// Its identity changed a value.
    NotIdentity,
    /// A `while` reached [its limit](crate::Loop::ENDLESS).
    NeverEnded,
    /// Index arithmetic did not fit in 64 bits.
    Overflow,
    /// A subscript that the compiler took as proved was outside this array.
    Unproved(ArrayId),
    /// The kernel calls this foreign function, which only a device has. Nothing ran.
    Foreign(usize),
}

/// Runs the program. `sizes` and `scalars` follow the program's lists of them, and the sizes must
/// satisfy its facts.
///
/// `arrays` has an entry for each of the program's arrays. An argument's holds its elements in
/// row-major order, whatever its layout on a device. An output's is resized and zeroed first, a
/// table's is filled in, and a temporary's is left alone.
///
/// Returns the floating-point operations done. A rule that holds a reduction counts once for each
/// list of arguments, as in a sum-factorised schedule.
pub fn evaluate(
    program: &Program,
    sizes: &[i64],
    scalars: &[Value],
    arrays: &mut [Vec<u8>],
) -> Result<u64, Fault> {
    let mut preparer = Preparer::new(program, scalars);
    let statements = program.statements.iter().filter(|statement| !statement.is_gbarrier());
    let statements: Vec<_> = statements.map(|statement| preparer.instruction(statement)).collect();
    if let Some(function) = preparer.foreign {
        return Err(Fault::Foreign(function));
    }

    let mut vars = vec![0; program.vars.count() as usize];
    for (var, size) in program.sizes.iter().zip(sizes) {
        vars[var.0 as usize] = *size;
    }
    let mut memories = Vec::new();
    for (array, bytes) in program.arrays.iter().zip(arrays) {
        let shape = array.shape.iter().map(|extent| extent.eval(&|var| vars[var.0 as usize]));
        let shape: Box<[i64]> = shape.collect::<Option<_>>().ok_or(Fault::Overflow)?;
        if array.kind == crate::ArrayKind::Output {
            let len =
                shape.iter().rev().try_fold(array.ty.bytes() as i64, |n, e| n.checked_mul(*e));
            *bytes = vec![0; len.ok_or(Fault::Overflow)? as usize];
        }
        if array.kind == crate::ArrayKind::Table {
            bytes.clone_from(&array.contents);
        }
        let contents = match array.is_temporary() {
            true => Contents::Temporary(Default::default()),
            false => Contents::Argument(bytes),
        };
        memories.push(Memory { ty: array.ty, shape, contents, stores: 0 });
    }

    let mut machine = Machine {
        rules: &preparer.rules,
        memos: preparer.rules.iter().map(|_| Default::default()).collect(),
        arrays: memories,
        vars: &mut vars,
        stack: Vec::new(),
        fault: None,
        reads_bounds: false,
        overran: false,
        flops: 0,
        leaving: false,
        claims: statements.iter().map(|_| Default::default()).collect(),
        runs: (0..preparer.reductions).map(|_| Default::default()).collect(),
        operands: Vec::new(),
    };
    machine.block(&statements.iter().collect::<Vec<_>>(), 0);
    machine.fault.map_or(Ok(machine.flops), Err)
}

//! Runs the reference evaluator on a launch's arguments.

use crate::__private::{Arg, Kernel, RawArray};
use crate::backend::stack;
use crate::{Error, ErrorKind, Queue};
use kernel_ir::reference::{Fault, Value, evaluate};
use kernel_ir::{Argument, ArrayKind, DataRead, Program};

/// Enough for the deepest expression that the compiler accepts.
const STACK_BYTES: usize = 24 << 20;

impl Kernel {
    /// What [`Kernel::launch`] means. After a fault, no argument has changed.
    pub fn reference(&self, queue: &Queue, args: &[Arg]) -> Result<Vec<RawArray>, Error> {
        let program = &self.spec().program;
        let sizes = self.sizes(args)?;
        let mut arrays = vec![Vec::new(); program.arrays.len()];
        let mut scalars = vec![Value::Bool(false); program.scalars.len()];
        let mut written = Vec::new();
        for pair in program.arguments.iter().zip(args) {
            match pair {
                (Argument::Array(id), Arg::Array(array)) => {
                    arrays[id.0] = array.to_bytes()?;
                    if program.array(*id).kind == ArrayKind::InPlace {
                        written.push((*id, *array));
                    }
                }
                (Argument::Scalar(at), Arg::Scalar(bytes)) => {
                    scalars[*at] = Value::read(bytes, program.scalars[*at].ty);
                }
                _ => {}
            }
        }
        let ids = || program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output);
        let outputs = self.allocate_all(queue, ids(), &sizes)?;
        run(program, &sizes, &scalars, &mut arrays)?;
        for (id, array) in written.into_iter().chain(ids().zip(&outputs)) {
            array.write_bytes(&arrays[id.0])?;
        }
        Ok(outputs)
    }
}

/// Gives the floating-point operations done. `sizes` has a value for each variable.
pub(super) fn run(
    program: &Program,
    sizes: &[i64],
    scalars: &[Value],
    arrays: &mut [Vec<u8>],
) -> Result<u64, Error> {
    let sizes: Vec<i64> = program.sizes.iter().map(|size| sizes[size.0 as usize]).collect();
    let result = stack::on_own(STACK_BYTES, || evaluate(program, &sizes, scalars, arrays));
    let result = result.and_then(|result| result.map_err(|fault| describe(program, fault)));
    result.map_err(|error| error.in_kernel(&program.name))
}

fn describe(program: &Program, fault: Fault) -> Error {
    match fault {
        Fault::Subscript(id) | Fault::Unproved(id) => {
            let name = &program.array(id).name;
            let missed =
                if let Fault::Unproved(_) = fault { ", which the compiler missed" } else { "" };
            let message = format!("a subscript of `{name}` was out of bounds{missed}");
            Error::new(ErrorKind::Fault, message).at_argument(name)
        }
        Fault::Division => Error::new(ErrorKind::Fault, "an integer divisor was zero"),
        Fault::Bound(var) => {
            Error::new(ErrorKind::Fault, DataRead::beyond_limit(program.vars.name(var)))
        }
        Fault::Repeated(id) => {
            let name = &program.array(id).name;
            let message = format!("a `unique` store wrote one element of `{name}` twice");
            Error::new(ErrorKind::Fault, message).at_argument(name)
        }
        Fault::NotAssociative => {
            let message = "the operator of a `reduce` is not associative: for three of its terms, \
                           `combine(combine(a, b), c)` differs from `combine(a, combine(b, c))`";
            Error::new(ErrorKind::Fault, message)
        }
        Fault::NotIdentity => {
            let message = "the identity of a `reduce` changes a value that it is combined with";
            Error::new(ErrorKind::Fault, message)
        }
        Fault::NeverEnded => Error::new(ErrorKind::Fault, kernel_ir::Loop::NEVER_ENDED),
        Fault::Overflow => Error::new(ErrorKind::Limit, "index arithmetic does not fit in 64 bits"),
        Fault::Foreign(at) => {
            let name = &program.foreign[at].name;
            let message = format!("the reference cannot call `{name}`, which is device code");
            Error::new(ErrorKind::Unsupported, message)
        }
    }
}

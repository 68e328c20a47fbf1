//! Runs a kernel through the whole pipeline on real back ends.

use crate::data::{Data, Results};
use kernel_ir::Program;
use kernel_ir::reference::Value;
use kernel_runtime::ErrorKind;
use test_support::Case;

/// Panics if a target disagrees with the reference, or if Oclgrind logs anything.
pub fn check(source: &str, program: &Program, samples: &[(Data, Results)]) {
    let mut case = Case::new(source);
    for (data, expected) in samples {
        for (var, size) in program.sizes.iter().zip(&data.sizes) {
            case = case.size(program.vars.name(*var), *size as usize);
        }
        for (scalar, value) in program.scalars.iter().zip(&data.scalars) {
            case = case.scalar(&scalar.name, value.to_i128() as i32);
        }
        let arguments = program.arrays.iter().zip(&data.arrays);
        for (array, bytes) in arguments.filter(|(array, _)| !array.is_temporary()) {
            let element = |bytes| Value::read(bytes, array.ty).to_i128() as i32;
            case = case.array(&array.name, &bytes.chunks(4).map(element).collect::<Vec<_>>());
        }
        match expected {
            Some(_) => drop(case.run()),
            None => case.fails(ErrorKind::Fault, ""),
        }
    }
}

//! Lowered code gives the reference's results in the interpreter, and has the form that is fast.

mod cpu;
mod defects;
mod indices;
mod teams;
mod values;
mod vectors;

use code_interpreter::{Failure, Form};
use kernel_compiler::code::{Expr, ExprKind, Stmt};
use kernel_compiler::diagnostics::Diagnostic;
use kernel_compiler::driver::{self, Job, Schedule};
use kernel_compiler::lower::Lowered;
use kernel_compiler::script::DeviceKind;
use kernel_compiler::workers::Workers;
use kernel_compiler::{sema, transform};
use kernel_ir::reference::{self, Value};
use kernel_ir::spec::Serves;
use kernel_ir::{Program, Var};

struct Kernel {
    program: Program,
    lowered: Lowered,
}

fn scheduled(text: &str, kind: DeviceKind) -> Result<(Program, Schedule), Vec<Diagnostic>> {
    let (mut program, scripts) = sema::programs(text)?.remove(0);
    transform::settle_layouts(&mut program, &scripts)?;
    let serves = if kind == DeviceKind::Cpu { Serves::Cpu } else { Serves::Gpu };
    let job = Job { program: &program, script: scripts.first(), serves };
    let outcome = driver::schedule(&Workers::alone(), job);
    let schedule = outcome.map_err(|mut refusals| refusals.remove(0).errors)?.schedules.remove(0);
    Ok((program, schedule))
}

fn compile(text: &str, kind: DeviceKind) -> Result<Kernel, Vec<Diagnostic>> {
    let (program, Schedule { lowered, .. }) = scheduled(text, kind)?;
    Ok(Kernel { program, lowered })
}

#[track_caller]
fn gpu(text: &str) -> Kernel {
    compile(text, DeviceKind::Gpu).unwrap()
}

#[track_caller]
fn cpu(text: &str) -> Kernel {
    compile(text, DeviceKind::Cpu).unwrap()
}

impl Kernel {
    fn size<'a>(&'a self, sizes: &'a [i64]) -> impl Fn(Var) -> i64 + 'a {
        |var| sizes[self.program.sizes.iter().position(|size| *size == var).unwrap()]
    }

    /// Small integers from -3 to 9, so that float sums are exact in any order.
    fn inputs(&self, sizes: &[i64]) -> Vec<Vec<u8>> {
        let fill = |(seed, array): (i64, &kernel_ir::Array)| {
            let extents = array.shape.iter().map(|extent| extent.eval(&self.size(sizes)).unwrap());
            let len = if !array.is_argument() { 0 } else { extents.product::<i64>() as usize };
            let mut bytes = vec![0; len * array.ty.bytes()];
            for (at, place) in (0..).zip(bytes.chunks_mut(array.ty.bytes())) {
                Value::Signed((at * at + 5 * at * seed + at / 7) % 13 - 3)
                    .cast(array.ty)
                    .write(place, array.ty);
            }
            bytes
        };
        (1..).zip(&self.program.arrays).map(fill).collect()
    }

    fn interpret(&self, sizes: &[i64], arrays: &mut [Vec<u8>]) -> Result<(), Failure> {
        let newest = *Form::of(&self.lowered).last().unwrap();
        code_interpreter::run(&self.program, &self.lowered, newest, sizes, &[], arrays)
    }

    /// Asserts that the results are the reference's, and gives the fault if both record one.
    #[track_caller]
    fn outcome(&self, sizes: &[i64]) -> Option<String> {
        let (mut expected, mut got) = (self.inputs(sizes), self.inputs(sizes));
        let fault = reference::evaluate(&self.program, sizes, &[], &mut expected).err();
        let outcome = match (self.interpret(sizes, &mut got), fault) {
            (Ok(()), None) => None,
            (Err(Failure::Fault(clause)), Some(_)) => Some(clause),
            other => panic!("{other:?} with sizes {sizes:?}"),
        };
        for (array, (got, expected)) in self.program.arrays.iter().zip(got.iter().zip(&expected)) {
            let values = |bytes: &[u8]| -> Vec<Value> {
                bytes.chunks(array.ty.bytes()).map(|bytes| Value::read(bytes, array.ty)).collect()
            };
            assert_eq!(values(got), values(expected), "`{}` with sizes {sizes:?}", array.name);
        }
        outcome
    }

    #[track_caller]
    fn agrees(&self, sizes: &[i64]) {
        assert_eq!(self.outcome(sizes), None);
    }

    fn statements(&self) -> Vec<&Stmt> {
        let mut all = Vec::new();
        for stmt in self.lowered.module.entries.iter().flat_map(|entry| &entry.body) {
            stmt.walk(&mut |stmt| all.push(stmt));
        }
        all
    }

    fn exprs(&self) -> Vec<&Expr> {
        let mut all = Vec::new();
        for expr in self.statements().into_iter().flat_map(Stmt::exprs).flatten() {
            expr.walk(&mut |expr| all.push(expr));
        }
        all
    }

    fn operations(&self, wanted: kernel_ir::Op) -> usize {
        self.exprs()
            .iter()
            .filter(|e| matches!(e.kind, ExprKind::Op(op, _) if op == wanted))
            .count()
    }

    /// The lanes of each load from an array, and whether it is aligned.
    fn loads(&self, array: &str) -> Vec<(usize, bool)> {
        let load = |expr: &Expr| match &expr.kind {
            ExprKind::Load(place) if self.lowered.module.symbol(place.array).name == array => {
                Some((expr.ty.value().lanes(), place.aligned))
            }
            _ => None,
        };
        self.exprs().into_iter().filter_map(load).collect()
    }
}

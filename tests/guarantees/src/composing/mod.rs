//! Tests what the verifier cannot see: that calls, fusion, batches and derivatives keep a kernel's meaning.

mod calls;
mod derivatives;
mod smooth;

use crate::trial::{Depth, Failure, Verdict, trial};
use fastrand::Rng;
use kernel_compiler::{compose, sema};
use kernel_ir::reference::{Fault, Value, evaluate};
use kernel_ir::{ArrayKind, Program};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How often each check has compared something.
#[derive(Debug, Default)]
pub struct Composed(pub BTreeMap<&'static str, usize>);

/// Sizes and arguments, by name. A value is an array of one element.
#[derive(Clone, Default)]
struct Named {
    sizes: BTreeMap<String, i64>,
    data: BTreeMap<String, Vec<u8>>,
}

type Checked = Result<(), String>;

impl Composed {
    /// An error has the kernels' text. With `schedules`, one of them is also scheduled and interpreted.
    pub fn check(&mut self, seed: u64, schedules: bool) -> Checked {
        let rng = &mut Rng::with_seed(seed);
        let (source, checked) = match seed % 3 {
            0 => calls::check(rng, self),
            _ => derivatives::check(rng, self),
        };
        let scheduled = || match trial(&source, Depth::default()) {
            Ok(Verdict::Accepted(_)) => Ok(()),
            Ok(other) => Err(format!("its automatic schedule failed: {other:?}")),
            Err(Failure(why)) => Err(why),
        };
        let checked = checked.and_then(|()| if schedules { scheduled() } else { Ok(()) });
        if schedules {
            self.note("schedules");
        }
        checked.map_err(|why| format!("seed {seed}: {why}\n{source}"))
    }

    pub fn count(&self, check: &str) -> usize {
        self.0.get(check).copied().unwrap_or(0)
    }

    fn note(&mut self, check: &'static str) {
        *self.0.entry(check).or_default() += 1;
    }
}

fn programs(source: &str) -> Result<BTreeMap<String, Program>, String> {
    let all = sema::programs(source).map_err(|errors| format!("refused: {}", errors[0].message))?;
    Ok(all.into_iter().map(|(program, _)| (program.name.clone(), program)).collect())
}

/// A panic is a failure like any other.
fn with_programs(
    source: &str,
    check: impl FnOnce(BTreeMap<String, Program>) -> Checked,
) -> Checked {
    let outcome = catch_unwind(AssertUnwindSafe(|| programs(source).and_then(check)));
    outcome.unwrap_or_else(|panic| Err(Failure::of_panic(&*panic).0))
}

/// With every intermediate fused that can be. `None` if there is none.
fn fused(program: &Program) -> Result<Option<Program>, String> {
    let (mut copy, all) = (program.clone(), compose::fusible(program));
    for each in &all {
        compose::fuse(&mut copy, &each.name).map_err(|why| format!("`{}`: {why}", each.name))?;
    }
    Ok((!all.is_empty()).then_some(copy))
}

impl Named {
    /// The outputs, and the arguments that are changed in place.
    fn run(&self, program: &Program) -> Result<BTreeMap<String, Vec<u8>>, Fault> {
        let given = program.given_sizes().map(|size| self.sizes[program.vars.name(size)]);
        let sizes = program.all_sizes(&Vec::from_iter(given));
        let scalars =
            program.scalars.iter().map(|each| Value::read(&self.data[&each.name], each.ty));
        let arrays = program.arrays.iter().map(|array| match array.kind {
            ArrayKind::Input | ArrayKind::Constant | ArrayKind::InPlace => {
                self.data[&array.name].clone()
            }
            _ => Vec::new(),
        });
        let mut arrays = Vec::from_iter(arrays);
        evaluate(program, &sizes, &Vec::from_iter(scalars), &mut arrays)?;
        let results = program.arrays.iter().zip(arrays);
        let results = results
            .filter(|(array, _)| matches!(array.kind, ArrayKind::Output | ArrayKind::InPlace));
        Ok(results.map(|(array, bytes)| (array.name.clone(), bytes)).collect())
    }
}

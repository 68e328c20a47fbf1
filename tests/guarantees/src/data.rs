//! Sizes and integer data for a program, and what the reference makes of them.

use fastrand::Rng;
use kernel_compiler::analysis::work_sites;
use kernel_ir::reference::{self, Fault, Value};
use kernel_ir::{Aff, Array, ArrayKind, Expr, Loop, Program, Var};

/// Sizes large enough to fill wide tiles are tried where a run takes no more accesses than this.
const MAX_LARGE_STEPS: i64 = 3000;

#[derive(Clone, Debug)]
pub struct Data {
    /// In the order of the program's sizes.
    pub sizes: Vec<i64>,
    pub scalars: Vec<Value>,
    /// Row-major, for each of the program's arrays; empty for a temporary.
    pub arrays: Vec<Vec<u8>>,
}

/// The arrays after a run, or `None` if the kernel recorded a fault.
pub type Results = Option<Vec<Vec<u8>>>;

impl Data {
    /// Several draws, from sizes that fill tiles to sizes of zero.
    pub fn assorted(program: &Program) -> Vec<Data> {
        let mut rng = Rng::with_seed(1);
        let mut draw = |choices: &[i64]| {
            (0..200).find_map(|_| {
                let sizes = program.sizes.iter().map(|_| choices[rng.usize(..choices.len())]);
                Data::with_sizes(program, sizes.collect(), &mut rng)
            })
        };
        let large = [70, 37, 19].into_iter().find(|size| steps(program, *size) <= MAX_LARGE_STEPS);
        let large = large
            .filter(|_| !program.sizes.is_empty())
            .map(|size| [size - 3, size - 2, size - 1, size]);
        let small = [&[4, 5, 6, 7, 8, 9][..], &[1, 2, 3, 4, 5], &[0, 1, 4]];
        let small = small.into_iter().take(if program.sizes.is_empty() { 2 } else { 3 });
        small.chain(large.as_ref().map(|sizes| &sizes[..])).filter_map(&mut draw).collect()
    }

    /// `None` if the sizes break an assumption.
    pub fn with_sizes(program: &Program, sizes: Vec<i64>, rng: &mut Rng) -> Option<Data> {
        let scalars = program.scalars.iter().map(|each| Value::Signed(3).cast(each.ty)).collect();
        let mut data = Data { sizes, scalars, arrays: Vec::new() };
        program.facts().eval(&|var| data.size(program, var))?.then_some(())?;
        // Subscripts are mostly within the shortest axis, so that most runs have no fault.
        let arguments = program.arrays.iter().filter(|array| !array.is_temporary());
        let shortest = arguments.flat_map(|array| data.shape(program, array)).min().unwrap_or(1);
        let subscripts = if rng.u8(..6) == 0 { -1..9 } else { 0..shortest.max(1) as i64 };
        for array in &program.arrays {
            let count = data.shape(program, array).iter().product::<usize>();
            let mut bytes =
                vec![0; if array.is_temporary() { 0 } else { count * array.ty.bytes() }];
            for element in
                bytes.chunks_mut(array.ty.bytes()).filter(|_| array.kind != ArrayKind::Output)
            {
                let value = match array.name.starts_with("ix") {
                    true => rng.i64(subscripts.clone()),
                    false => rng.i64(-9..20),
                };
                Value::Signed(value).cast(array.ty).write(element, array.ty);
            }
            data.arrays.push(bytes);
        }
        Some(data)
    }

    pub fn size(&self, program: &Program, var: Var) -> i64 {
        program.sizes.iter().position(|size| *size == var).map_or(0, |at| self.sizes[at])
    }

    pub fn shape(&self, program: &Program, array: &Array) -> Vec<usize> {
        let extents = array.shape.iter().map(|extent| extent.eval(&|var| self.size(program, var)));
        extents.map(|extent| extent.expect("small sizes").max(0) as usize).collect()
    }

    pub fn expected(&self, program: &Program) -> Results {
        let mut arrays = self.arrays.clone();
        match reference::evaluate(program, &self.sizes, &self.scalars, &mut arrays) {
            Ok(_) => Some(arrays),
            Err(Fault::Subscript(_) | Fault::Division | Fault::Bound(_)) => None,
            Err(fault) => panic!("the reference met {fault:?}"),
        }
    }

    /// How results differ from those expected, if they do.
    pub fn difference(
        &self,
        program: &Program,
        expected: &Results,
        got: &Results,
    ) -> Option<String> {
        let what = match (expected, got) {
            (None, None) => return None,
            (None, Some(_)) => "a fault went unreported".to_owned(),
            (Some(_), None) => "a fault was reported that the kernel does not have".to_owned(),
            (Some(expected), Some(got)) => {
                let at = (0..expected.len()).find(|at| expected[*at] != got[*at])?;
                format!("the result is wrong in `{}`", program.arrays[at].name)
            }
        };
        let sizes = program.sizes.iter().zip(&self.sizes);
        let show = |(var, value): (&Var, &i64)| {
            format!("{} = {value}", Aff::from(*var).show(&program.vars))
        };
        Some(format!("{what} ({})", sizes.map(show).collect::<Vec<_>>().join(", ")))
    }
}

/// Roughly how many accesses the program makes when every size is `size`.
fn steps(program: &Program, size: i64) -> i64 {
    let length = |each: &Loop| match (each.start.as_constant(), each.end.as_constant()) {
        (Some(start), Some(end)) => (end - start).max(1),
        _ => size,
    };
    let mut total = 0i64;
    for statement in &program.statements {
        let mut work = statement.work.clone();
        work.exprs_mut().into_iter().for_each(Expr::inline_rules);
        for site in work_sites(&work) {
            let loops = statement.domain.loops.iter().chain(site.loops);
            total = total.saturating_add(loops.map(length).fold(1, i64::saturating_mul));
        }
    }
    let elements =
        |array: &Array| array.shape.iter().filter_map(|n| n.eval(&|_| size)).product::<i64>();
    total.saturating_add(program.arrays.iter().map(elements).sum())
}

//! A workload at one size: the arrays that its kernel's signature asks for, and their contents.

use crate::arithmetic::{self, Sizes};
use crate::values::{self, Fill, Operand};
use crate::workloads::{Suite, Workload};
use anyhow::{Context, Result, ensure};
use kernel_ir::reference::{Value, evaluate};
use kernel_ir::{Array, ArrayKind, Program, Scalar, Type, Var};
use std::cell::OnceCell;

/// The value of every scalar argument, as nearly as its type allows.
pub const ALPHA: f64 = 1.5;

/// The most that the sizes of a problem for the reference evaluator multiply to.
const EVALUATED_POINTS: usize = 2048;
/// The same for its arrays, which may have a size on several axes.
const EVALUATED_BYTES: usize = 1 << 20;

/// The bytes of a scalar argument.
pub fn alpha(ty: Type) -> Vec<u8> {
    let (part, mut bytes) = (ty.scalar().real(), vec![0; ty.bytes()]);
    bytes.chunks_mut(part.bytes()).for_each(|to| values::encode(ALPHA, part, to));
    bytes
}

pub struct Problem {
    /// The kernel's sizes, and the workload's own names.
    pub sizes: Sizes,
    /// Those that are changed in place too.
    pub inputs: Vec<(Operand, Fill)>,
    pub outputs: Vec<Operand>,
    pub flops: usize,
}

/// A problem's inputs as bytes. Each is made when first asked for.
pub struct Inputs<'a> {
    pub problem: &'a Problem,
    made: Vec<OnceCell<Vec<u8>>>,
}

/// A small problem, and the outputs that the reference gives for it.
pub struct Sample {
    pub problem: Problem,
    pub outputs: Vec<Vec<f64>>,
}

impl Problem {
    /// `given` defines sizes ahead of the workload. One that neither defines is `k`, if there is one.
    pub fn new(
        workload: &Workload,
        program: &Program,
        k: Option<usize>,
        given: &str,
    ) -> Result<Problem> {
        let mut sizes = Sizes::from_iter(k.map(|k| ("k".into(), k)));
        arithmetic::define(&mut sizes, given)?;
        arithmetic::define(&mut sizes, &workload.sizes)?;
        let value = |size: Var| {
            let name = program.vars.name(size);
            let value = sizes.get(name).or(sizes.get("k")).map(|value| *value as i64);
            value.with_context(|| format!("the size `{name}` has no value"))
        };
        let given = program.given_sizes().map(value).collect::<Result<Vec<_>>>()?;
        for (size, value) in program.sizes.iter().zip(program.all_sizes(&given)) {
            sizes.insert(program.vars.name(*size).into(), value as usize);
        }
        let operand = |array: &Array| -> Result<Operand> {
            let size = |var: Var| sizes[program.vars.name(var)] as i64;
            let extents = array.shape.iter().map(|extent| extent.eval(&size)?.try_into().ok());
            let shape = extents.collect::<Option<Vec<usize>>>().filter(|shape| {
                let bytes = shape.iter().try_fold(array.ty.bytes(), |a, b| a.checked_mul(*b));
                bytes.is_some_and(|bytes| bytes < 1 << 48)
            });
            let context = || format!("`{}` has a negative extent, or is too large", array.name);
            Ok(Operand {
                name: array.name.clone(),
                ty: array.ty,
                shape: shape.with_context(context)?,
            })
        };
        let fill = |array: &Array| -> Result<Fill> {
            let name = &array.name;
            if let Some((_, formula)) = workload.fills.iter().find(|fill| fill.0 == *name) {
                return Ok(Fill::Formula(arithmetic::function(formula, &["i", "h"], &sizes)?));
            }
            ensure!(
                array.ty.scalar().real().is_float(),
                "`{name}` is not real, so it needs a fill"
            );
            Ok(match workload.suite {
                Suite::Files => Fill::Repeating,
                suite if suite.is_signed() => Fill::Signed,
                _ => Fill::Unit,
            })
        };
        let visible = program.arrays.iter().filter(|array| array.is_argument());
        let (outputs, inputs): (Vec<_>, Vec<_>) =
            visible.partition(|array| array.kind == ArrayKind::Output);
        for (name, _) in &workload.fills {
            ensure!(
                inputs.iter().any(|array| array.name == *name),
                "there is no input `{name}` to fill"
            );
        }
        Ok(Problem {
            inputs: inputs
                .into_iter()
                .map(|x| Ok((operand(x)?, fill(x)?)))
                .collect::<Result<_>>()?,
            outputs: outputs.into_iter().map(operand).collect::<Result<_>>()?,
            flops: arithmetic::count(&workload.flops, &sizes)?,
            sizes,
        })
    }

    /// Of two square matrices.
    pub fn product(ty: Scalar, edge: usize) -> Problem {
        let matrix =
            |name: &str| Operand { name: name.into(), ty: Type::Scalar(ty), shape: vec![edge; 2] };
        Problem {
            sizes: Sizes::new(),
            inputs: vec![(matrix("a"), Fill::Unit), (matrix("b"), Fill::Unit)],
            outputs: vec![matrix("c")],
            flops: 2 * edge.pow(3),
        }
    }

    /// The number of elements, or the length of an edge: what the OpenCL peers call `K`.
    pub fn size(&self) -> usize {
        self.sizes["k"]
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.inputs.iter().map(|input| &input.0).chain(&self.outputs)
    }

    /// Each input read once and each output written once.
    pub fn bytes(&self) -> usize {
        self.operands().map(Operand::bytes).sum()
    }

    /// The type of its result, which is taken for that of its arithmetic.
    pub fn ty(&self) -> Scalar {
        self.outputs.iter().chain(self.operands()).next().map_or(Scalar::F32, Operand::part)
    }
}

impl<'a> Inputs<'a> {
    pub fn new(problem: &'a Problem) -> Inputs<'a> {
        Inputs { problem, made: problem.inputs.iter().map(|_| OnceCell::new()).collect() }
    }

    pub fn bytes(&self, position: usize) -> Result<&[u8]> {
        let ((operand, fill), made) = (&self.problem.inputs[position], &self.made[position]);
        if let Some(bytes) = made.get() {
            return Ok(bytes);
        }
        let bytes = operand.filled(fill, position, operand.len())?;
        Ok(made.get_or_init(|| bytes))
    }
}

impl Sample {
    /// Whole tiles first, then sizes that end in a part of one. A file has one, of its own sizes made small.
    pub fn of(workload: &Workload, program: &Program) -> Result<Vec<Sample>> {
        let Some(formula) = workload.reference else {
            let sample = Sample::evaluated(workload, program)?;
            let warn =
                |why: &String| eprintln!("{} is not checked at small sizes: {why}", workload.name);
            return Ok(Vec::from_iter(sample.inspect_err(warn).ok()));
        };
        let sample = |sizes: &String| {
            let problem = Problem::new(workload, program, None, sizes)?;
            let inputs = Inputs::new(&problem);
            let values = problem.inputs.iter().enumerate();
            let values = values.map(|(at, (operand, _))| Ok(operand.decode(inputs.bytes(at)?)));
            let outputs = formula(&problem, &values.collect::<Result<Vec<_>>>()?);
            ensure!(outputs.len() == problem.outputs.len(), "the reference has other outputs");
            Ok(Sample { problem, outputs })
        };
        workload.samples.iter().map(sample).collect()
    }

    /// By the reference evaluator. The inner error says why there is none.
    fn evaluated(workload: &Workload, program: &Program) -> Result<Result<Sample, String>> {
        let definitions = workload.sizes.split(',').filter_map(|each| each.split_once('='));
        let numbers =
            definitions.filter_map(|(name, n)| Some((name, n.trim().parse::<usize>().ok()?)));
        let numbers = Vec::from_iter(numbers);
        // The remainder is kept, so that the device builds the same form of the source.
        let small = |most: usize| numbers.iter().map(move |(_, n)| *n.min(&(most + n % 4)));
        let fits = |most: &usize| small(*most).fold(1, usize::saturating_mul) <= EVALUATED_POINTS;
        let at = |most: usize| {
            let given =
                numbers.iter().zip(small(most)).map(|((name, _), n)| format!("{name} = {n},"));
            Problem::new(workload, program, None, &String::from_iter(given))
        };
        let is_light =
            |most: &usize| at(*most).is_ok_and(|problem| problem.bytes() <= EVALUATED_BYTES);
        let mut limits = (1..=EVALUATED_POINTS / 16).rev().map(|n| 4 * n).filter(fits);
        let problem = at(limits.find(is_light).unwrap_or(4))?;
        let size = |var: Var| problem.sizes[program.vars.name(var)] as i64;
        if program.facts().eval(&size) != Some(true) {
            return Ok(Err(format!("its assumptions fail at {:?}", problem.sizes)));
        }
        let (inputs, mut arrays) = (Inputs::new(&problem), vec![Vec::new(); program.arrays.len()]);
        let position = |name: &str| {
            let found = program.arrays.iter().position(|a| a.name == name && a.is_argument());
            found.expect("operands are named after arguments")
        };
        for (at, (operand, _)) in problem.inputs.iter().enumerate() {
            arrays[position(&operand.name)] = inputs.bytes(at)?.to_vec();
        }
        let sizes = Vec::from_iter(program.sizes.iter().map(|var| size(*var)));
        let scalars =
            Vec::from_iter(program.scalars.iter().map(|x| Value::read(&alpha(x.ty), x.ty)));
        if let Err(fault) = evaluate(program, &sizes, &scalars, &mut arrays) {
            return Ok(Err(format!("the reference faults at {:?}: {fault:?}", problem.sizes)));
        }
        let outputs = problem.outputs.iter().map(|x| x.decode(&arrays[position(&x.name)]));
        let outputs = Vec::from_iter(outputs);
        let is_finite = outputs.iter().flatten().all(|value| value.is_finite());
        Ok(is_finite
            .then_some(Sample { problem, outputs })
            .ok_or("the reference is not finite".into()))
    }
}

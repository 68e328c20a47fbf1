//! The automatic scheduler has no cliff on operators that nobody tuned it for.

use kernel_compiler::pipeline::compile_text;
use kernel_guarantees::{Depth, Operator, Verdict, trial};
use kernel_ir::Machine;
use kernel_ir::spec::{Serves, Spec};
use kernel_ir::usage::preferred;

/// How many times its floor an estimate may be.
const FAR: f64 = 12.0;

/// `OPERATOR_SEEDS=1000..2000` tries others.
fn seeds(usual: impl Iterator<Item = u64>) -> Vec<u64> {
    let Ok(range) = std::env::var("OPERATOR_SEEDS") else { return usual.collect() };
    let (first, end) = range.split_once("..").expect("a range, such as 0..1000");
    (first.parse::<u64>().unwrap()..end.parse().unwrap()).collect()
}

/// The estimate of the variant that a launch would take, over the time that the operator's own bytes and
/// multiply-adds need.
fn times_the_floor(operator: &Operator, spec: &Spec, machine: &Machine) -> f64 {
    let program = &spec.program;
    let mut sizes = vec![0; program.vars.count() as usize];
    for var in &program.sizes {
        let mut given = operator.sizes.iter();
        sizes[var.0 as usize] = given.find(|size| size.0 == program.vars.name(*var)).unwrap().1;
    }
    let arrays = || program.arrays.iter().filter(|array| array.is_argument());
    let bytes = arrays().map(|array| {
        let extents =
            array.shape.iter().map(|n| n.eval(&|var| sizes[var.0 as usize]).unwrap() as f64);
        extents.product::<f64>() * array.ty.bytes() as f64
    });
    let element = arrays().map(|array| array.ty.bytes() as i64).max().unwrap();
    let (serves, lanes) = match machine.is_gpu {
        true => (Serves::Gpu, machine.subgroup_items * 4 / element),
        false => (Serves::Cpu, machine.vector_bytes / element),
    };
    let rate = (machine.processors * machine.instructions_per_cycle * lanes) as f64;
    let floor =
        (bytes.sum::<f64>() / machine.memory_bytes_per_cycle as f64).max(operator.steps / rate);
    let own = spec.variants.iter().filter(|variant| variant.serves == serves);
    let estimates = own.map(|variant| variant.estimate.as_ref().expect("it fell back"));
    let cycles = Vec::from_iter(estimates.map(|estimate| estimate.time(machine, &sizes).cycles));
    cycles[preferred(cycles.iter().copied()).unwrap()] / (floor + machine.launch_cycles as f64)
}

#[test]
fn none_falls_back_or_is_estimated_far_above_its_floor() {
    let mut failures = Vec::new();
    for seed in seeds(0..54) {
        let operator = Operator::draw(seed);
        let Operator { family, text, sizes, .. } = &operator;
        let compiled =
            compile_text(text).unwrap_or_else(|errors| panic!("{errors:?} for\n{text}")).remove(0);
        assert!(compiled.warnings.is_empty(), "{:?} for\n{text}", compiled.warnings);
        assert!(!compiled.report.contains("parallel loops alone"), "{}", compiled.report);
        let ratios = [Machine::HOPPER, Machine::AVX512]
            .map(|machine| times_the_floor(&operator, &compiled.spec, &machine));
        println!(
            "seed {seed}, {family}: {:.1} times the floor on a GPU, {:.1} on a CPU",
            ratios[0], ratios[1]
        );
        if ratios.iter().any(|ratio| *ratio > FAR) {
            failures.push(format!("// seed {seed}: {ratios:.1?} at {sizes:?}\n{text}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn every_variant_gives_the_references_result() {
    // Two of each family. Seed 14 takes minutes to interpret, and 32 is of its family.
    for seed in seeds((0..14).chain(15..18).chain([32])) {
        let text = Operator::draw(seed).text;
        let verdict = trial(&text, Depth::default());
        assert!(
            matches!(verdict, Ok(Verdict::Accepted(_))),
            "seed {seed}: {verdict:?} for\n{text}"
        );
    }
}

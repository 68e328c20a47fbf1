//! Tangents match finite differences, and the two modes agree on inner products.

use super::smooth::{self, FLOATS};
use super::{Checked, Composed, Named, fused, programs, with_programs};
use fastrand::Rng;
use kernel_ir::{Argument, ArrayKind, Program};

pub fn check(rng: &mut Rng, tally: &mut Composed) -> (String, Checked) {
    let mut wrt = Vec::from_iter(FLOATS.into_iter().filter(|_| rng.u8(..3) > 0));
    wrt.extend(wrt.is_empty().then_some("a"));
    let (list, is_twice) = (wrt.join(", "), rng.u8(..8) == 0);
    // A derivative of a derivative is checked as that of any other kernel is.
    let kernel = match is_twice {
        true => {
            format!("kernel F = vjp(G, wrt = [{}]);\nkernel G", FLOATS[rng.usize(..FLOATS.len())])
        }
        false => "kernel F".into(),
    };
    let mut derived = [("Reverse", "vjp"), ("Forward", "jvp")];
    derived.rotate_left(usize::from(rng.u8(..4) == 0));
    let derived =
        derived.map(|(name, mode)| format!("kernel {name} = {mode}(F, wrt = [{list}]);\n"));
    let mut bodies = std::iter::repeat_with(|| smooth::kernel(rng));
    let is_fit = |body: &String| {
        programs(&format!("kernel F{body}")).is_ok()
            && programs(&format!("{kernel}{body}"))
                .map_or(true, |all| all["F"].square_roots.is_empty())
    };
    let body = bodies.find(is_fit).unwrap_or_default();
    let source = format!("{}{kernel}{body}", derived.concat());
    let checked = with_programs(&source, |all| {
        let (primal, forward, reverse) = (&all["F"], &all["Forward"], &all["Reverse"]);
        if !reverse.square_roots.is_empty() {
            tally.note("checkpoints");
        }
        compare(rng, tally, &wrt, [primal, forward, reverse])
    });
    (source, checked)
}

fn floats(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|each| f64::from_le_bytes(*each)).collect()
}

fn bytes(values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    values.into_iter().flat_map(f64::to_le_bytes).collect()
}

fn name(program: &Program, argument: &Argument) -> String {
    kernel_compiler::sema::argument_name(program, *argument).to_owned()
}

/// Gives data to the arguments that have none.
fn fill(named: &mut Named, program: &Program, rng: &mut Rng) {
    let n = named.sizes["n"] as i32;
    for argument in &program.arguments {
        let size = |var| named.sizes[program.vars.name(var)];
        let length = match *argument {
            Argument::Array(id) => {
                let extents =
                    program.array(id).shape.iter().filter_map(|extent| extent.eval(&size));
                extents.product::<i64>() as usize * program.array(id).ty.bytes()
            }
            Argument::Scalar(at) => program.scalars[at].ty.bytes(),
            Argument::Size(_) => continue,
        };
        let name = name(program, argument);
        let mut whole = |end: i32| Vec::from_iter((0..length / 4).map(|_| rng.i32(0..end)));
        let data = match &*name {
            "ix" => whole(n).into_iter().flat_map(i32::to_le_bytes).collect(),
            "rows" => {
                let mut starts = whole(n + 3);
                starts.sort_unstable();
                starts.into_iter().flat_map(i32::to_le_bytes).collect()
            }
            _ => bytes((0..length / 8).map(|_| 2.0 * rng.f64() - 1.0)),
        };
        named.data.entry(name).or_insert(data);
    }
}

/// The outputs as one vector.
fn outputs(named: &Named, program: &Program) -> Result<Vec<f64>, String> {
    let results = named.run(program).map_err(|fault| format!("`{}`: {fault:?}", program.name))?;
    let arrays = program.arrays.iter().filter(|array| array.kind == ArrayKind::Output);
    Ok(arrays.flat_map(|array| floats(&results[&array.name])).collect())
}

/// A NaN if there is one.
fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    largest(a.iter().zip(b).map(|(a, b)| a - b))
}

fn compare(
    rng: &mut Rng,
    tally: &mut Composed,
    wrt: &[&str],
    [primal, forward, reverse]: [&Program; 3],
) -> Checked {
    let sizes = [("n", rng.i64(1..5)), ("m", rng.i64(1..4)), ("p", rng.i64(0..11))];
    let mut named =
        Named { sizes: sizes.map(|(name, size)| (name.into(), size)).into(), ..Named::default() };
    fill(&mut named, primal, rng);
    // The two modes may give one name to different things.
    let [mut with_tangents, mut with_cotangents] = [named.clone(), named.clone()];
    fill(&mut with_tangents, forward, rng);
    fill(&mut with_cotangents, reverse, rng);
    let added = |named: &Named, program: &Program| {
        let own = program.arguments[primal.arguments.len()..].iter();
        Vec::from_iter(own.map(|argument| floats(&named.data[&name(program, argument)])))
    };
    let (tangents, cotangents) = (added(&with_tangents, forward), added(&with_cotangents, reverse));
    let difference = |step: f64| -> Result<Vec<f64>, String> {
        let at = |step: f64| {
            let mut moved = named.clone();
            for (name, tangent) in wrt.iter().zip(&tangents) {
                let values = floats(&named.data[*name]).into_iter().zip(tangent);
                moved.data.insert(name.to_string(), bytes(values.map(|(x, dx)| x + step * dx)));
            }
            outputs(&moved, primal)
        };
        Ok(at(step)?.into_iter().zip(at(-step)?).map(|(a, b)| (a - b) / (2.0 * step)).collect())
    };
    let (coarse, fine) = (difference(2e-6)?, difference(3e-7)?);
    let scale = 1.0 + largest(fine.iter().copied());
    // Otherwise it is at a kink, or chaotic.
    if !(distance(&coarse, &fine) < 1e-6 * scale && scale < 1e6) {
        tally.note("not smooth");
        return Ok(());
    }
    let (pushed, pulled) = (outputs(&with_tangents, forward)?, outputs(&with_cotangents, reverse)?);
    if pushed.len() != fine.len() || !distance(&pushed, &fine).lt(&(1e-5 * scale)) {
        return Err(format!(
            "at {sizes:?} the tangents are {pushed:?}, and the differences {fine:?}"
        ));
    }
    let dot = |a: &[f64], b: &[Vec<f64>]| a.iter().zip(b.concat()).map(|(a, b)| a * b).sum::<f64>();
    let (ahead, back) = (dot(&pushed, &cotangents), dot(&pulled, &tangents));
    if !(ahead - back).abs().lt(&(1e-9 * (scale + largest(pulled.iter().copied())))) {
        return Err(format!(
            "at {sizes:?} the inner products are {ahead} forward, and {back} in reverse"
        ));
    }
    tally.note(if scale > 1.0 { "derivatives" } else { "zero derivatives" });
    for (program, named, expected) in
        [(forward, &with_tangents, pushed), (reverse, &with_cotangents, pulled)]
    {
        if let Some(fused) = fused(program)? {
            let got = outputs(named, &fused)?;
            if !distance(&got, &expected).lt(&(1e-11 * (1.0 + largest(expected.iter().copied())))) {
                return Err(format!(
                    "at {sizes:?} `{}` gives {expected:?}, but {got:?} once fused",
                    program.name
                ));
            }
            tally.note("fusions");
        }
    }
    Ok(())
}

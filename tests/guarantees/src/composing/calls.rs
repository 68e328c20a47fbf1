//! A call of any random kernel equals its text in place, and a batch equals each member.

use super::{Checked, Composed, Named, fused, with_programs};
use crate::data::Data;
use fastrand::Rng;
use kernel_compiler::sema::{self, argument_name};
use kernel_ir::{Argument, Array, ArrayKind, Program};
use kernel_runtime::__private::worst_error;
use std::collections::BTreeMap;

pub fn check(rng: &mut Rng, tally: &mut Composed) -> (String, Checked) {
    let (text, callee) = loop {
        let text = crate::kernels::draw(rng).kernel.to_string();
        if let Ok(mut all) = sema::programs(&text)
            && let (callee, _) = all.remove(0)
            && callee.arguments.iter().any(|each| matches!(each, Argument::Array(_)))
            && callee.arrays.iter().all(|array| !array.name.contains('.'))
        {
            break (text, callee);
        }
    };
    let over = callee.arguments.iter().filter(|argument| match argument {
        Argument::Array(id) => !callee.array(*id).is_read_only() || rng.bool(),
        Argument::Scalar(_) => rng.bool(),
        Argument::Size(_) => false,
    });
    let mut over = Vec::from_iter(over.map(|argument| argument_name(&callee, *argument)));
    let first = callee.arrays.iter().find(|array| array.kind != ArrayKind::Output);
    over.extend(first.filter(|_| over.is_empty()).map(|array| &*array.name));
    let batch = format!("kernel Many = batch({}, over = [{}]);\n", callee.name, over.join(", "));
    let mut callers = [caller(&callee, rng), batch];
    callers.rotate_left(rng.usize(..2));
    let source = callers.concat() + &text;
    let checked = with_programs(&source, |all| {
        for data in Data::assorted(&callee).into_iter().take(3) {
            compare(tally, &named(&callee, &data), &callee, &all["Caller"])?;
            compare_batch(tally, &data, &over, &callee, &all["Many"])?;
        }
        Ok(())
    });
    (source, checked)
}

fn outputs(program: &Program) -> impl Iterator<Item = &Array> {
    program.arrays.iter().filter(|array| array.kind == ArrayKind::Output)
}

/// Has the callee's signature. It calls twice, so that the second call finds its outputs not zero, or
/// else takes them in temporaries and copies those.
fn caller(callee: &Program, rng: &mut Rng) -> String {
    let shape =
        |array: &Array| Vec::from_iter(array.shape.iter().map(|extent| extent.show(&callee.vars)));
    let declare = |array: &Array| {
        let mutable = if array.kind == ArrayKind::InPlace { "mut " } else { "" };
        format!("{}: {mutable}[{}; {}]", array.name, array.ty, shape(array).join(", "))
    };
    let inputs = callee.arguments.iter().map(|argument| match *argument {
        Argument::Array(id) => declare(callee.array(id)),
        Argument::Scalar(at) => format!("{}: {}", callee.scalars[at].name, callee.scalars[at].ty),
        Argument::Size(size) => format!("{}: usize", callee.vars.name(size)),
    });
    let (inputs, results) =
        (Vec::from_iter(inputs).join(", "), Vec::from_iter(outputs(callee).map(declare)));
    let args = Vec::from_iter(callee.arguments.iter().map(|each| argument_name(callee, *each)));
    let call = format!("{}({});\n", callee.name, args.join(", "));
    let names = |prefix: &str| {
        Vec::from_iter(outputs(callee).map(|array| format!("{prefix}{}", array.name))).join(", ")
    };
    let is_pure = callee.arrays.iter().all(|array| array.kind != ArrayKind::InPlace);
    let body = match rng.bool() {
        _ if results.is_empty() => call,
        true => format!("({}) = {call}", names("")).repeat(1 + usize::from(is_pure)),
        false => {
            outputs(callee).fold(format!("let ({}) = {call}", names("held_")), |body, array| {
                let axes = Vec::from_iter(
                    (0..array.shape.len()).map(|axis| format!("{}_{axis}", array.name)),
                );
                let bounds = axes.iter().zip(shape(array)).map(|(axis, extent)| {
                    format!("domain {{ [{axis}]: 0 <= {axis} < {extent} }};\n")
                });
                let at =
                    if axes.is_empty() { String::new() } else { format!("[{}]", axes.join(", ")) };
                format!("{body}{}{1}{at} = held_{1}{at};\n", String::from_iter(bounds), array.name)
            })
        }
    };
    format!("kernel Caller({inputs}) -> ({});\n{body}", results.join(", "))
}

fn named(program: &Program, data: &Data) -> Named {
    let sizes = program
        .sizes
        .iter()
        .zip(&data.sizes)
        .map(|(var, size)| (program.vars.name(*var).into(), *size));
    let arrays = program.arrays.iter().zip(&data.arrays).filter(|pair| !pair.0.is_temporary());
    let arrays = arrays.map(|(array, bytes)| (array.name.clone(), bytes.clone()));
    let scalars = program.scalars.iter().zip(&data.scalars).map(|(scalar, value)| {
        let mut bytes = vec![0; scalar.ty.bytes()];
        value.write(&mut bytes, scalar.ty);
        (scalar.name.clone(), bytes)
    });
    Named { sizes: sizes.collect(), data: arrays.chain(scalars).collect() }
}

fn expect(
    named: &Named,
    program: &Program,
    expected: &BTreeMap<String, Vec<u8>>,
    how: &str,
) -> Checked {
    let got = named.run(program).map_err(|fault| format!("`{}`{how}: {fault:?}", program.name))?;
    for array in
        program.arrays.iter().filter(|array| !array.is_temporary() && got.contains_key(&array.name))
    {
        let (got, expected) = (&got[&array.name], &expected[&array.name]);
        if got.len() != expected.len() || worst_error(array.ty, got, expected) > 0.0 {
            return Err(format!(
                "`{}` of `{}`{how} differs at {:?}",
                array.name, program.name, named.sizes
            ));
        }
    }
    Ok(())
}

fn compare(tally: &mut Composed, named: &Named, callee: &Program, caller: &Program) -> Checked {
    let Ok(expected) = named.run(callee) else {
        return named.run(caller).map_or(Ok(()), |_| Err("the call lost a fault".into()));
    };
    expect(named, caller, &expected, "")?;
    tally.note("calls");
    if let Some(fused) = fused(caller)? {
        expect(named, &fused, &expected, ", fused,")?;
        tally.note("fusions");
    }
    Ok(())
}

fn compare_batch(
    tally: &mut Composed,
    data: &Data,
    over: &[&str],
    callee: &Program,
    batch: &Program,
) -> Checked {
    let (mut all, mut expected) = (named(callee, data), BTreeMap::<String, Vec<u8>>::new());
    all.sizes.insert("batch_size".into(), 2);
    all.data.retain(|name, _| !over.contains(&&**name));
    for round in [11, 12] {
        let Some(own) = Data::with_sizes(callee, data.sizes.clone(), round) else { return Ok(()) };
        let (mut member, own) = (named(callee, data), named(callee, &own));
        for name in over {
            member.data.insert(name.to_string(), own.data[*name].clone());
            all.data.entry(name.to_string()).or_default().extend(&own.data[*name]);
        }
        let Ok(results) = member.run(callee) else { return Ok(()) };
        results
            .into_iter()
            .for_each(|(name, bytes)| expected.entry(name).or_default().extend(bytes));
    }
    expect(&all, batch, &expected, "")?;
    tally.note("batches");
    fused(batch)?.map_or(Ok(()), |fused| expect(&all, &fused, &expected, ", fused,"))
}

//! Kernels compiled from text.

use crate::*;
use kernel_runtime::jit::Kernel;
use kernel_runtime::layout::ColumnMajor;
use kernel_runtime::{Const, Schedules};

const SHIFT: &str = "kernel Shift(a: mut [i32; n], by: i32, m: usize) -> (sums: [i64; m]);
domain { [i, j]: 0 <= i < n and 0 <= j < m };
a[i] += by;
sums[j] = j + sum(i, a[i] as i64);";

fn assert_shifts(kernel: &Kernel, queue: &Queue) -> Outcome {
    let mut a = vector(queue, &[1, 2, 3])?;
    let mut outputs = kernel.launch(queue, [(&mut a).into(), 10.into(), 2_usize.into()])?;
    let mut sums: Vector<i64> = outputs.take("sums")?;
    assert_eq!((a.to_vec()?, sums.to_vec()?), (vec![11, 12, 13], vec![36, 37]));
    kernel.launch_into(queue, [(&mut a).into(), 1.into(), 2_usize.into(), (&mut sums).into()])?;
    assert_eq!(sums.to_vec()?, [39, 40]);
    Ok(())
}

#[test]
fn a_text_runs_on_the_device_that_it_was_compiled_for_and_on_others() -> Outcome {
    let host = Queue::host()?;
    let kernel = Kernel::compile(&host, SHIFT)?;
    assert!(kernel.report().contains("Shift on CPUs") && !kernel.report().contains("on GPUs"));
    on_each_backend(|queue| assert_shifts(&kernel, queue))?;
    assert_shifts(&kernel, &host.with_schedules(Schedules::Gpu))?;

    let mut a = vector(&host, &[1, 2])?;
    let mut outputs = kernel.reference(&host, [(&mut a).into(), 1.into(), 1_usize.into()])?;
    assert_eq!(
        outputs.take::<i64, (Dyn,), kernel_runtime::layout::RowMajor>("sums")?.to_vec()?,
        [5]
    );
    Ok(())
}

#[test]
fn arguments_and_outputs_of_the_wrong_type_are_refused() -> Outcome {
    let queue = &Queue::host()?;
    let (kernel, mut a) = (Kernel::compile(queue, SHIFT)?, vector(queue, &[1])?);
    let shape = ErrorKind::Shape;
    assert_fails(kernel.launch(queue, [(&mut a).into()]), shape, &["(a, by, m)", "has 1"]);
    let shared = kernel.launch(queue, [(&a).into(), 1.into(), 1_usize.into()]);
    assert_fails(shared, shape, &["`a`", "expected `&mut Array`"]);
    let float = kernel.launch(queue, [(&mut a).into(), 1.0_f32.into(), 1_usize.into()]);
    assert_fails(float, shape, &["`by`", "expected `i32`, found `f32`"]);
    let mut floats = Vector::<f32>::zeros(queue, [1])?;
    let elements = kernel.launch(queue, [(&mut floats).into(), 1.into(), 1_usize.into()]);
    assert_fails(elements, shape, &["`a`", "`f32`"]);
    assert_eq!(a.to_vec()?, [1]);

    let text = "kernel Grid(n: usize) -> (#[layout(F)] g: [i32; 2, n]);
        domain { [i, j]: 0 <= i < 2 and 0 <= j < n }; g[i, j] = (10 * i + j) as i32;";
    let mut outputs = Kernel::compile(queue, text)?.launch(queue, [2_usize.into()])?;
    type Grid<T, Rows, L = ColumnMajor> = Outcome<Array<T, (Rows, Dyn), L>>;
    assert_fails(outputs.take("h") as Grid<i32, Dyn>, shape, &["`h`", "(g)"]);
    assert_fails(outputs.take("g") as Grid<u32, Dyn>, shape, &["`i32`, not `u32`"]);
    assert_fails(outputs.take("g") as Grid<i32, Const<3>>, shape, &["`g`"]);
    assert_fails(outputs.take("g") as Outcome<Vector<i32>>, shape, &["`g`"]);
    assert_fails(outputs.take("g") as Outcome<Array<i32, (Dyn, Dyn)>>, shape, &["RowMajor"]);
    assert_eq!((outputs.take("g") as Grid<i32, Const<2>>)?.to_vec()?, [0, 1, 10, 11]);
    Ok(())
}

#[test]
fn a_mistake_is_a_value_that_shows_its_line() -> Outcome {
    let queue = &Queue::host()?;
    let refused = |text: &str, line, words: &[&str]| {
        let error = assert_fails(Kernel::compile(queue, text), ErrorKind::Compile, words);
        assert_eq!(error.line(), line, "{error}");
    };
    let misspelt = SHIFT.replace("+= by", "+= bye");
    let shown = "line 3, column 9\n3 | a[i] += bye;\n  |         ^^^\n";
    refused(&misspelt, Some(3), &["`bye`", shown, "did you mean `by`?"]);
    refused(&format!("\u{feff}{}", misspelt.replace('\n', "\r\n")), Some(3), &[shown]);
    refused(&SHIFT.replace("a[i] += by", "a[i + 1] += by"), Some(3), &["a[i + 1]"]);
    refused(&SHIFT.replace("+= by;", "+= (by;"), Some(3), &["unclosed"]);
    refused("", Some(1), &["a kernel's signature"]);
    refused(&SHIFT.replace("Shift", "Shift<N in [1, 2]>"), Some(1), &["2 instances"]);
    refused(&format!("#[specialise(by)] {SHIFT}"), Some(1), &["`by` is not a size"]);
    refused(&format!("preamble \"int x;\"; {SHIFT}"), None, &["compile_unchecked"]);

    let racing = "kernel Prefix(a: mut [i32; n]); domain { [i]: 1 <= i < n };
        a[i] += a[i - 1];
        transforms { tag_inames(i: g.0); }";
    refused(racing, Some(3), &["tag_inames"]);
    let idle = Kernel::compile(
        queue,
        &racing.replace("tag_inames(i: g.0)", "extract_subst(r, a[i - 1])"),
    )?;
    assert!(idle.warnings()[0].contains("no effect") && idle.warnings()[0].contains("line 3"));

    let deep = format!("{SHIFT}\nlet x = {}1{};", "(".repeat(1 << 20), ")".repeat(1 << 20));
    refused(&deep, Some(5), &["128 levels"]);
    refused(&SHIFT.replace("j < m", "j < 4611686018427387904 * 4 * m"), Some(2), &["64 bits"]);
    Ok(())
}

#[test]
fn many_threads_compile_and_launch_at_once() -> Outcome {
    let queue = &Queue::host()?;
    let shared = &Kernel::compile(queue, &format!("#[specialise(m)] {SHIFT}"))?;
    let own = |number: i32| {
        let text = format!("kernel Own() -> (x: i32); x = {};", number % 3);
        let x: Array<i32, ()> = Kernel::compile(queue, &text)?.launch(queue, [])?.take("x")?;
        assert_eq!(x.to_scalar()?, number % 3);
        assert_shifts(shared, queue)
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..12).map(|number| scope.spawn(move || own(number))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn the_disk_cache_follows_the_text_and_its_files_and_survives_damage() -> Outcome {
    if role().is_none() {
        let cache = tempfile::tempdir().unwrap();
        run_child("cached", &[("KERNEL_CACHE_DIR", cache.path().as_ref())]);
        return Ok(());
    }
    let (queue, root) = (&Queue::host()?, std::env::var("KERNEL_CACHE_DIR").unwrap());
    let included = format!("{root}/value.kernel");
    let value = |number: i32| {
        std::fs::write(&included, format!("const VALUE = {number};")).unwrap();
        let text = format!("include!({included:?}); kernel Own() -> (x: i32); x = VALUE;");
        let x: Array<i32, ()> = Kernel::compile(queue, &text)?.launch(queue, [])?.take("x")?;
        x.to_scalar()
    };
    let entries = || {
        let all = std::fs::read_dir(format!("{root}/kernel-runtime")).unwrap().flatten();
        let own = all.filter(|entry| entry.file_name().to_string_lossy().starts_with("kernel-"));
        Vec::from_iter(
            own.map(|entry| (entry.path(), entry.metadata().unwrap().modified().unwrap())),
        )
    };
    assert_eq!((value(1)?, value(2)?, entries().len()), (1, 2, 2));
    let before = entries();
    assert_eq!((value(1)?, entries()), (1, before.clone()));
    before.iter().for_each(|(path, _)| std::fs::write(path, "damaged").unwrap());
    assert_eq!(value(2)?, 2);
    Ok(())
}

kernel! {
    struct Spring { id: u8, rest: [f32; 2], k: f64 }
}

#[test]
fn a_text_takes_structs_that_it_declares_as_rust_has_them() -> Outcome {
    let text = "struct Spring { id: u8, rest: [f32; 2], k: f64 }
        kernel Stiffen(all: [Spring; n], by: Spring) -> (out: [Spring; n]);
        domain { [i]: 0 <= i < n };
        out[i] = all[i] * by;";
    let (queue, spring) = (&Queue::host()?, Spring { id: 2, rest: [3.0, 4.0], k: 5.0 });
    let (kernel, all) = (Kernel::compile(queue, text)?, Vector::from_slice(queue, [1], &[spring])?);
    let out: Vector<Spring> = kernel.launch(queue, [(&all).into(), spring.into()])?.take("out")?;
    assert_eq!(out.to_vec()?, [Spring { id: 4, rest: [9.0, 16.0], k: 25.0 }]);

    let other = Kernel::compile(queue, &text.replace("k: f64", "k: i64"))?;
    assert_fails(
        other.launch(queue, [(&all).into(), spring.into()]),
        ErrorKind::Shape,
        &["`all`", "fields differ"],
    );
    Ok(())
}

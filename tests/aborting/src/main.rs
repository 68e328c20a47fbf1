//! `./test.sh aborting` runs this, since Cargo's own tests always unwind.

// A stale entry would be a warning. The file is of version 1, which every release must read.
#![deny(warnings)]

use kernel_runtime::{Array, Dyn, Error, Instance, Queue, kernel};

type Vector = Array<i32, (Dyn,)>;

kernel! {
    #[tuned("tuned.toml")]
    #[specialise(p)]
    kernel Window(a: [i32; n + p], p: usize) -> (b: [i32; n]);
    domain { [i, k]: 0 <= i < n and 0 <= k < p };
    b[i] = sum(k, a[i + k]);
}

fn window(queue: &Queue, p: usize) -> Result<(), Error> {
    let a = Vector::from_slice(queue, [300 + p], &vec![2; 300 + p])?;
    assert_eq!(Window::launch(queue, &a, p)?.to_vec()?, [2 * p as i32; 300]);
    Ok(())
}

#[cfg(feature = "jit")]
fn with_the_compiler(queue: &Queue) -> Result<(), Error> {
    use kernel_runtime::jit::Kernel;
    let heading = "kernel Large(a: mut [i32; n]);\ndomain { [i]: 0 <= i < n };\n";
    let doubling =
        String::from_iter((0..30).map(|n| format!("fn f{}(x) {{ f{n}(x) * f{n}(x) }} ", n + 1)));
    let past_limits = [
        ("a[i] = 1;\ndomain { [j]: 0 <= j < 4611686018427387904 * 4 * n };".to_owned(), "64 bits"),
        (format!("fn f0(x) {{ x }} {doubling}\na[i] = f30(a[i]);"), "limit"),
        ("a[i] = 1;\ntransforms { split_iname(i, 1073741824); split_iname(i_outer, 1073741824); \
             split_iname(i_outer_outer, 1073741824); }".to_owned(), "64 bits"),
    ];
    for (body, words) in past_limits {
        let error = Kernel::compile(queue, &format!("{heading}{body}")).unwrap_err();
        assert!(error.to_string().contains(words) && error.line() == Some(4), "{error}");
    }
    let kernel = Kernel::compile(queue, &format!("{heading}a[i] += 1;"))?;
    let mut a = Vector::zeros(queue, [2])?;
    kernel
        .tune(&queue.with_tuning_time(std::time::Duration::from_millis(500)), [(&mut a).into()])?;
    kernel.launch(queue, [(&mut a).into()])?;
    assert_eq!(a.to_vec()?, [1, 1]);
    Ok(())
}

fn main() -> Result<(), Error> {
    if cfg!(panic = "unwind") {
        panic!("run it with `./test.sh aborting`");
    }
    let queue = &Queue::host()?;
    let spec = Window::kernel().spec();
    assert_eq!(
        spec.variants[spec.tuned[0].variant].script,
        "split_iname(i, 100, outer_tag = g.0);\n"
    );
    #[cfg(not(feature = "jit"))]
    window(&queue.with_candidate(Window::kernel().candidates(queue) - 1), 3)?;
    std::thread::scope(|scope| {
        let threads = [1, 2, 2].map(|p| scope.spawn(move || window(queue, p)));
        #[cfg(feature = "jit")]
        with_the_compiler(queue)?;
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

//! `#[specialise]` gives the same results with the feature `jit` and without.

use crate::*;

macro_rules! powers {
    ($offset:expr, $ty:ty) => {
        kernel! {
            include!("kernels/twice.kernel");

            /// `p` is an `i64` in arithmetic, so the sum of bytes does not wrap.
            #[specialise(p, m)]
            kernel Powers(p: usize, x: [u8; n, m], scale: $ty) -> (y: [$ty; n, p]);
            domain [p] -> { [i, k, j]: 0 <= i < n and 0 <= k < p and 0 <= j < m };
            y[i, k] = scale * $offset * twice(sum(j, x[i, j] + p)) + k;
        }
    };
}
powers!(1 + 1, i64);

#[test]
fn each_value_gives_what_the_general_kernel_means() -> Outcome {
    on_each_backend(|queue| {
        for p in [3, 0, 1, 3] {
            let x = Array::from_slice(queue, [2, 2], &[255, 254, 1, 2])?;
            let row =
                |total: i64| (0..p as i64).map(move |k| 5 * 2 * 2 * (total + 2 * p as i64) + k);
            let mut y = Powers::launch(queue, p, &x, 5)?;
            assert_eq!(y.to_vec()?, Vec::from_iter(row(509).chain(row(3))));
            Powers::launch_into(queue, p, &x, 0, &mut y)?;
            assert_eq!(y.to_vec()?, Vec::from_iter((0..p as i64).chain(0..p as i64)));
            assert_fails(
                Powers::launch_into(queue, p + 1, &x, 0, &mut y),
                ErrorKind::Shape,
                &["`y`"],
            );
        }
        Ok(())
    })
}

kernel! {
    #[specialise(p)]
    kernel Last(a: [i32; n], p: usize) -> (b: [i32; n]);
    domain { [i]: 0 <= i < n };
    b[i] = if p > 0 { a[i] / p as i32 } else { -1 };
}

kernel! {
    kernel Powered(x: [f64; p]) -> (y: f64);
    domain { [i]: 0 <= i < p };
    y = sum(i, x[i] * x[i] * p);

    #[specialise(p)]
    kernel Slope = vjp(Powered, wrt = [x]);
}

#[test]
fn a_derived_kernel_is_specialised_through_its_source() -> Outcome {
    use kernel_runtime::__private::{Arg, raw};
    use kernel_runtime::Instance;
    let queue = &Queue::host()?;
    let (x, one) =
        (Array::from_slice(queue, [3], &[1.0, 2.0, 3.0])?, Array::from_slice(queue, [], &[1.0])?);
    assert_eq!(Slope::launch(queue, &x, &one)?.to_vec()?, [6.0, 12.0, 18.0]);
    let script = Slope::kernel().script(queue, &[Arg::Array(raw(&x)), Arg::Array(raw(&one))])?;
    let is_general = Slope::kernel().spec().variants.iter().any(|each| each.script == script);
    assert_eq!(is_general, !cfg!(feature = "jit"), "{script}");
    Ok(())
}

/// The disk cache shows what was compiled.
#[test]
fn each_value_is_compiled_once_with_the_feature_and_never_without() -> Outcome {
    if role().is_none() {
        let cache = tempfile::tempdir().unwrap();
        run_child("counted", &[("KERNEL_CACHE_DIR", cache.path().as_ref())]);
        return Ok(());
    }
    let queue = &Queue::host()?;
    for (p, len, expected) in [(2, 1, 6), (3, 1, 4), (2, 100, 6), (3, 7, 4)] {
        let b = Last::launch(queue, &vector(queue, &vec![12; len])?, p)?;
        assert_eq!(b.to_vec()?, vec![expected; len]);
    }
    let folder = std::env::var("KERNEL_CACHE_DIR").unwrap() + "/kernel-runtime";
    let names = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let compiled = names.filter(|name| name.to_string_lossy().starts_with("kernel-")).count();
    assert_eq!(compiled, if cfg!(feature = "jit") { 2 } else { 0 });
    assert_eq!(Last::launch(queue, &vector(queue, &[12])?, 0)?.to_vec()?, [-1]);
    Ok(())
}

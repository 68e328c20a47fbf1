//! The Rust that `kernel!` makes: its signatures, and the places where it can stand.

#![forbid(unsafe_code)]
#![deny(warnings)]

use kernel_runtime::{Array, Const, Dyn, Element, Error, ErrorKind, Instance, Queue, kernel};
use test_support::{each_queue, on_every_queue};

kernel! {
    kernel Axpy(y: mut [f64; n], x: [f64; n], a: f64) -> (before: [f64; n], total: f64);
    domain { [i]: 0 <= i < n };
    before[i] = y[i];
    y[i] += a * x[i];
    total = sum(i, y[i]);
}

#[test]
fn arguments_are_taken_and_returned_as_the_signature_says() {
    on_every_queue::<Axpy>(|queue| {
        let x = Array::from_slice(queue, [2], &[1.0, 2.0])?;
        for run in [Axpy::launch, Axpy::reference] {
            let mut y = Array::from_slice(queue, [2], &[10.0, 20.0])?;
            let (mut before, mut total) = run(queue, &mut y, &x, 2.0)?;
            assert_eq!((before.to_vec()?, total.to_vec()?), (vec![10.0, 20.0], vec![36.0]));
            Axpy::launch_into(queue, &mut y, &x, -1.0, &mut before, &mut total)?;
            assert_eq!((before.to_vec()?, y.to_vec()?), (vec![12.0, 24.0], vec![11.0, 22.0]));
        }
        Ok(())
    });
}

#[test]
fn the_reference_checks_shapes_like_a_launch() {
    each_queue(|queue| {
        let (mut y, x) = (Array::zeros(queue, [2])?, Array::zeros(queue, [3])?);
        let error = Axpy::reference(queue, &mut y, &x, 1.0).unwrap_err();
        assert_eq!((error.kind(), error.kernel()), (ErrorKind::Shape, Some("Axpy")));
        assert_eq!(
            error.to_string(),
            Axpy::launch(queue, &mut y, &x, 1.0).unwrap_err().to_string()
        );
        Ok(())
    });
}

kernel! {
    kernel Trace<T in [i32, f64], N in [2, 3]>(a: [T; N, N], scale: T) -> (trace: T);
    domain { [i]: 0 <= i < N };
    trace = scale * sum(i, a[i, i]);
    transforms {}

    kernel Ends<N in [1, 3]>() -> (ends: [i32; N + 1]);
    ends[0] = 1; ends[N] = 2;
    transforms {}
}

fn trace<T: Element + From<i16>, const N: usize>(queue: &Queue) -> Result<Vec<T>, Error>
where
    Trace<T, N>: Instance,
{
    let data: Vec<T> = (0..(N * N) as i16).map(T::from).collect();
    let a: Array<T, (Const<N>, Const<N>)> = Array::from_slice(queue, [N, N], &data)?;
    Trace::<T, N>::launch(queue, &a, T::from(10))?.to_vec()
}

#[test]
fn instances_serve_generic_callers() {
    each_queue(|queue| {
        assert_eq!((trace::<i32, 2>(queue)?, trace::<f64, 3>(queue)?), (vec![30], vec![120.0]));
        Ok(())
    });
    assert!(Trace::<f64, 2>::OPENCL_SOURCE.contains("double"));
    assert!(!Trace::<i32, 2>::OPENCL_SOURCE.contains("double"));
}

#[test]
fn an_instance_may_compute_its_extents() {
    each_queue(|queue| {
        let ends: Array<i32, (Const<4>,)> = Ends::<3>::launch(queue)?;
        assert_eq!(ends.to_vec()?, [1, 0, 0, 2]);
        assert_eq!(Ends::<1>::launch(queue)?.to_vec()?, [1, 2]);
        Ok(())
    });
}

macro_rules! scaling {
    ($visibility:vis $name:ident, $ty:ty, $by:expr, $tile:literal) => {
        kernel_runtime::kernel! {
            $visibility kernel $name(a: [$ty; n]) -> (out: [$ty; n]);
            domain { [i]: 0 <= i < n };
            scaled(x) := a[x] * $by;
            out[i] = scaled(i);
            transforms { split_iname(i, $tile, outer_tag = g.0, inner_tag = l.0); }
        }
    };
}

// This file denies warnings, so it builds only if ours is allowed and Rust never sees its name.
kernel! {
    #[allow(truncated_division, unreachable_pub, reason = "the half is meant to vanish")]
    pub(in crate::launcher) kernel Halved(v: f32) -> (x: f32);
    x = 1 / 2 * v;
}

mod inner {
    scaling!(pub(super) Triple, i32, 1 + 2, 4);
}

#[test]
fn kernels_stand_in_macros_modules_and_functions() {
    scaling!(Double, i32, 2, 4);
    each_queue(|queue| {
        let a = Array::from_slice(queue, [2], &[1, 5])?;
        assert_eq!(Double::launch(queue, &inner::Triple::launch(queue, &a)?)?.to_vec()?, [6, 30]);
        Ok(())
    });
}

/// A constant, static or unit struct would turn a parameter of its name into a pattern.
#[expect(dead_code, non_camel_case_types, non_upper_case_globals)]
mod hostile {
    const K: u8 = 0;
    static queue: u8 = 0;
    struct outputs;
    struct Result;
    struct Ok;
    struct usize;
    struct i32;
    struct str;
    mod core {}
    mod kernel_runtime {}

    ::kernel_runtime::kernel! {
        pub kernel KERNEL(queue: [i32; K], outputs: i32, r#type: i32, None: i32, K: usize)
            -> (KERNEL: [i32; K]);
        domain { [i]: 0 <= i < K };
        KERNEL[i] = queue[i] + outputs + r#type + None;
        transforms {}
    }
}

#[test]
fn the_callers_names_collide_with_none_of_ours() {
    each_queue(|queue| {
        let a: Array<_, (Dyn,)> = Array::from_slice(queue, [1], &[1])?;
        assert_eq!(hostile::KERNEL::launch(queue, &a, 20, 300, 4000, 1)?.to_vec()?, [4321]);
        Ok(())
    });
}

kernel! {
    #[cfg(any())]
    kernel Chosen() -> (which: i32);
    which = not_declared;

    #[cfg(test)]
    kernel Chosen() -> (which: i32);
    which = 2;
    transforms {}
}

#[test]
fn cfg_picks_among_kernels() {
    each_queue(|queue| Chosen::launch(queue)?.to_vec().map(|which| assert_eq!(which, [2])));
}

kernel! {
    #[allow(deprecated)]
    kernel Tuned(a: mut [i32; n]);
    domain { [i]: 0 <= i < n };
    a[i] += 1;
    transforms gpu { split_iname(i, [4, 8], outer_tag = g.0, inner_tag = l.0); }
    transforms cpu { split_iname(i, 16, outer_tag = g.0); }
}

#[test]
fn tuning_leaves_the_arguments_as_they_were() {
    each_queue(|queue| {
        let queue = &queue.with_schedules(kernel_runtime::Schedules::Gpu);
        let mut a = Array::from_slice(queue, [20], &[5; 20])?;
        assert_eq!(Tuned::tune(queue, &mut a)?.candidates.len(), 2);
        Tuned::launch(queue, &mut a)?;
        assert_eq!(a.to_vec()?, [6; 20]);
        Ok(())
    });
}

#[test]
fn the_constants_hold_each_kind_of_schedule() {
    assert!(Tuned::GPU_SCRIPT.contains("split_iname(i, 4,"), "{}", Tuned::GPU_SCRIPT);
    assert!(Tuned::CPU_SCRIPT.contains("split_iname(i, 16,"), "{}", Tuned::CPU_SCRIPT);
    assert!(Tuned::REPORT.contains("Tuned on GPUs") && Tuned::REPORT.contains("Tuned on CPUs"));
    assert!(Tuned::OPENCL_SOURCE.contains("get_local_id"));
    assert!(Tuned::CUDA_SOURCE.contains("threadIdx"));
    assert!(Tuned::C_SOURCE.contains("int64_t"));
    assert!(Tuned::ISPC_SOURCE.contains("uniform"));
}

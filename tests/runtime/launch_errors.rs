//! Each of these is refused before anything is written.

use crate::*;
use kernel_runtime::layout::Strided;

kernel! {
    kernel Fours(a: mut [i32; n]);
    domain { [i]: 0 <= i < n };
    assume n % 4 == 0;
    a[i] = 1;
    transforms {}

    kernel Rows(starts: [i32; K + 1], u: [i32; K], v: mut [i32; 2 * K]);
    domain { [i]: 0 <= i < K };
    v[2 * i] = starts[i + 1] + u[i];
    transforms {}

    kernel OneGroup(first: mut [i32; 1], a: mut [i32; n]);
    domain { [i]: 0 <= i < n };
    first[0] = 1;
    gbarrier;
    a[i] = 1;
    transforms { tag_inames(i: l.0); }

    kernel Staged(a: mut [i32; 40000000]);
    domain { [i, j]: 0 <= i, j < 40000000 };
    let copy[i] = a[i];
    a[j] = copy[39999999 - j];
    transforms { set_temporary_address_space(copy, local); }

    kernel Cube(n: usize) -> (a: [f64; n, n, n]);
    transforms {}

    kernel Shorter(n: usize) -> (a: [i32; n - 2]);
    transforms {}

    kernel Pitched(#[layout(strides(m + 1, 1))] a: mut [i32; n, m]);
    domain { [i, j]: 0 <= i < n and 0 <= j < m };
    a[i, j] = 1;
    transforms {}

    kernel AnyStrides(#[layout(any)] a: mut [i32; n]);
    domain { [i]: 0 <= i < n };
    a[i] = i;
    transforms { tag_inames(i: g.0); }
}

#[test]
fn a_false_assumption_is_quoted_with_its_sizes() -> Outcome {
    on_each_backend(|queue| {
        Fours::launch(queue, &mut vector(queue, &[0; 8])?)?;
        let mut a = vector(queue, &[0; 6])?;
        let error =
            assert_fails(Fours::launch(queue, &mut a), ErrorKind::Assumption, &["n % 4", "n = 6"]);
        assert_eq!(error.kernel(), Some("Fours"));
        assert_eq!(a.to_vec()?, [0; 6]);
        Ok(())
    })
}

#[test]
fn a_size_that_differs_between_arrays_names_both() -> Outcome {
    on_each_backend(|queue| {
        let (starts, u) = (vector(queue, &[0, 1, 2])?, vector(queue, &[10, 20])?);
        let mut v = vector(queue, &[0; 5])?;
        let result = Rows::launch(queue, &starts, &u, &mut v);
        let error =
            assert_fails(result, ErrorKind::Shape, &["[5]", "[2*K] is [4]", "K = 2 (from `u`)"]);
        assert_eq!((error.kernel(), error.argument()), (Some("Rows"), Some("v")));
        assert_eq!(v.to_vec()?, [0; 5]);

        Rows::launch(queue, &starts, &u, &mut *v.view_mut(0, [4])?)?;
        assert_eq!(v.to_vec()?, [11, 0, 22, 0, 0]);
        let error =
            assert_fails(Twice::launch_into(queue, &u, &mut v), ErrorKind::Shape, &["n = 2"]);
        assert_eq!(error.argument(), Some("b"));
        Ok(())
    })
}

#[test]
fn an_array_from_another_context_is_refused() -> Outcome {
    let (opencl, host) = (Queue::opencl()?, Queue::host()?);
    for (here, there) in [(&opencl, &host), (&host, &opencl)] {
        assert_works(here)?;
        let result = Twice::launch(here, &vector(there, &[1, 2, 3])?);
        let error = assert_fails(result, ErrorKind::Context, &[there.device().name()]);
        assert_eq!(error.argument(), Some("a"));
    }
    Ok(())
}

#[test]
fn too_many_work_items_in_a_later_launch_stop_the_first() -> Outcome {
    let queue = Queue::opencl()?;
    let device =
        kernel_runtime::opencl3::device::Device::new(queue.opencl_context()?.default_device());
    let most = format!("has {}", device.max_work_group_size().unwrap());
    let (mut first, mut a) = (Array::zeros(&queue, [1])?, Array::zeros(&queue, [100_000])?);
    let result = OneGroup::launch(&queue, &mut first, &mut a);
    assert_fails(result, ErrorKind::Limit, &["100000 work items", &most]);
    assert_eq!(first.to_vec()?, [0]);
    assert_works(&queue)
}

#[test]
fn too_much_local_memory_is_named() -> Outcome {
    on_each_backend(|queue| {
        let result = Staged::launch(queue, &mut Array::zeros(queue, [40_000_000])?);
        assert_fails(result, ErrorKind::Limit, &["160000000 bytes of local memory", " has "]);
        Ok(())
    })
}

#[test]
fn sizes_that_overflow_or_go_negative_are_refused() -> Outcome {
    on_each_backend(|queue| {
        for n in [1 << 20, 1 << 40, usize::MAX] {
            assert_fails(Cube::launch(queue, n), ErrorKind::Shape, &["Cube", "overflows"]);
        }
        assert_fails(
            Vector::<f64>::zeros(queue, [usize::MAX / 4]),
            ErrorKind::Shape,
            &["overflows"],
        );
        assert_fails(Shorter::launch(queue, 1), ErrorKind::Shape, &["negative", "n = 1"]);
        Ok(())
    })
}

#[test]
fn wrong_or_repeating_strides_are_refused() -> Outcome {
    on_each_backend(|queue| {
        let mut dense = Array::<_, _, Strided>::zeros(queue, [2, 3])?;
        assert_fails(Pitched::launch(queue, &mut dense), ErrorKind::Shape, &["[3, 1]", "[4, 1]"]);
        let mut one = Array::zeros_with_strides(queue, [4], [0])?;
        assert_fails(AnyStrides::launch(queue, &mut one), ErrorKind::Overlap, &["`a`", "[0]"]);
        Ok(())
    })
}

#[test]
fn a_view_swapped_out_of_its_borrow_cannot_alias_an_input() -> Outcome {
    on_each_backend(|queue| {
        let mut a = vector(queue, &[1, 2, 3, 4])?;
        let mut alias = std::mem::replace(&mut *a.view_mut(2, [2])?, vector(queue, &[])?);
        let result = Twice::launch_into(queue, &*a.view(1, [2])?, &mut alias);
        assert_fails(result, ErrorKind::Overlap, &["`b`", "`a`"]);
        Twice::launch_into(queue, &*a.view(0, [2])?, &mut alias)?;
        assert_eq!(a.to_vec()?, [1, 2, 2, 4]);
        Ok(())
    })
}

//! Arrays on the user's own memory.

use crate::*;
use kernel_runtime::layout::ColumnMajor;
use kernel_runtime::num_complex::Complex;
use kernel_runtime::{Backend, Const};

kernel! {
    kernel Axpy(alpha: f32, x: [f32; n], y: mut [f32; n]);
    domain { [i]: 0 <= i < n };
    y[i] += alpha * x[i];

    kernel Tally(counts: mut [u8; m], z: mut [c32; m], v: mut [f32x4; m], odd: mut [bool; m], n: usize);
    domain { [i, j]: 0 <= i < n and 0 <= j < m };
    atomic counts[j] += (i % 2) as u8;
    z[j] *= 1j;
    v[j] += v[j];
    odd[j] = !odd[j];
    transforms {}

    kernel RowNumbers(#[layout(F)] a: mut [i32; 2, n]);
    domain { [i, j]: 0 <= i < 2 and 0 <= j < n };
    a[i, j] += 10 * i as i32;
    transforms {}
}

#[test]
fn slices_of_any_alignment_hold_the_results_and_their_neighbours_stay() -> Outcome {
    on_each_backend(|queue| {
        let x = Vec::from_iter((0..1100).map(|i| i as f32));
        for (start, len) in [(0, 1024), (1, 1001), (4, 1024), (7, 0), (33, 3)] {
            let (mut y, before) = (vec![1.0_f32; 1100], queue.allocations());
            let lent_x = Array::borrowed(queue, [len], &x[2 * start..][..len])?;
            let mut lent_y = Array::borrowed_mut(queue, [len], &mut y[start..][..len])?;
            Axpy::launch(queue, 2.0, &lent_x, &mut lent_y)?;
            Axpy::launch(queue, 1.0, &lent_x, &mut lent_y)?;
            drop(lent_y);
            let is_lent = |i: usize| (start..start + len).contains(&i);
            let expected = (0..1100).map(|i| if is_lent(i) { 1 + 3 * (i + start) } else { 1 });
            assert!(y.iter().zip(expected).all(|(got, want)| *got == want as f32), "from {start}");
            if len > 0 && !queue.device().is_gpu() {
                assert_eq!(queue.allocations(), before, "something was copied");
            }
        }
        Ok(())
    })
}

#[test]
fn elements_that_are_aligned_below_their_size_work() -> Outcome {
    #[repr(C, align(16))]
    struct Odd {
        first: u32,
        z: [Complex<f32>; 3],
        v: [[f32; 4]; 3],
        counts: [u8; 5],
        odd: [bool; 3],
    }
    on_each_backend(|queue| {
        let (z, v) = ([Complex::new(1.0, 2.0); 3], [[1.0, 2.0, 3.0, 4.0]; 3]);
        let mut all = Odd { first: 9, z, v, counts: [7; 5], odd: [true, false, true] };
        Tally::launch(
            queue,
            &mut *Array::borrowed_mut(queue, [3], &mut all.counts[1..4])?,
            &mut *Array::borrowed_mut(queue, [3], &mut all.z)?,
            &mut *Array::borrowed_mut(queue, [3], &mut all.v)?,
            &mut *Array::borrowed_mut(queue, [3], &mut all.odd)?,
            10,
        )?;
        assert_eq!((all.first, all.counts, all.odd), (9, [7, 12, 12, 12, 7], [false, true, false]));
        assert_eq!((all.z, all.v), ([Complex::new(-2.0, 1.0); 3], [[2.0, 4.0, 6.0, 8.0]; 3]));
        Ok(())
    })
}

#[test]
fn a_guard_does_all_that_an_array_does() -> Outcome {
    on_each_backend(|queue| {
        let (mut data, mut rows) = ([0; 6], [1, 2, 3, 4, 5, 6]);
        assert_fails(
            Vector::borrowed(queue, [7], &data),
            ErrorKind::Shape,
            &["7 elements", "has 6"],
        );
        let mut lent = Vector::borrowed_mut(queue, [6], &mut data)?;
        lent.fill(5)?;
        lent.write(0, &[1])?;
        Increment::launch(queue, &mut *lent.view_mut(4, [2])?, 1)?;
        lent.strided_view_mut::<(Dyn,)>(1, [2], [2])?.copy_from(&vector(queue, &[8, 9])?)?;
        assert_eq!(lent.try_clone()?.to_vec()?, [1, 8, 5, 9, 6, 6]);
        lent.finish()?;
        assert_eq!(data, [1, 8, 5, 9, 6, 6]);

        let mut lent =
            Array::<_, (Const<2>, Dyn), ColumnMajor>::borrowed_mut(queue, [2, 3], &mut rows)?;
        RowNumbers::launch(queue, &mut lent)?;
        drop(lent);
        assert_eq!(rows, [1, 2, 3, 14, 15, 16]);

        let (table, at) = (vector(queue, &[1])?, vector(queue, &[0, 0, 0, 0, 0, 1])?);
        let mut lent = Array::borrowed_mut(queue, [6], &mut data)?;
        Gather::launch_into(queue, &table, &at, &mut lent)?;
        assert_fails(lent.finish(), ErrorKind::Fault, &["`table`"]);
        Gather::launch_into(queue, &table, &at, &mut *Array::borrowed_mut(queue, [6], &mut data)?)?;
        assert_fails(queue.finish(), ErrorKind::Fault, &["`table`"]);
        Ok(())
    })
}

#[test]
fn a_leaked_guard_leaves_nothing_in_flight() -> Outcome {
    on_each_backend(|queue| {
        let mut data = vec![0; 1 << 20];
        let mut lent = Array::borrowed_mut(queue, [data.len()], &mut data)?;
        (0..8).try_for_each(|_| Increment::launch(queue, &mut lent, 1))?;
        std::mem::forget(lent);
        data.fill(-1);
        queue.finish()?;
        assert!(data.iter().all(|each| *each == -1));
        Ok(())
    })
}

#[test]
fn an_array_that_is_moved_out_of_its_guard_is_refused() -> Outcome {
    on_each_backend(|queue| {
        let (mut data, spare) = (vec![1; 64], || vector(queue, &[0]));
        let mut lent = Array::borrowed_mut(queue, [64], &mut data)?;
        let mut view = lent.view_mut(1, [8])?;
        let part = std::mem::replace(&mut *view, spare()?);
        drop(view);
        let whole = std::mem::replace(&mut *lent, spare()?);
        std::mem::forget(lent);
        drop(data);
        for escaped in [part, whole] {
            // The allocator is likely to hand out the address that a guard has freed.
            let mut escaped = Box::new(escaped);
            let refused =
                |result: Outcome| assert_fails(result, ErrorKind::Context, &["its guard"]);
            refused(Increment::launch(queue, &mut escaped, 1));
            refused(escaped.to_vec().map(drop));
            refused(escaped.fill(0));
            refused(escaped.write(0, &[1]));
            refused(escaped.try_clone().map(drop));
            refused(escaped.view::<(Dyn,)>(0, [1]).map(drop));
            let len = escaped.len();
            refused(escaped.into_shape::<(Dyn,)>([len]).map(drop));
        }
        if queue.device().backend() == Backend::OpenCl {
            let lent = Vector::borrowed(queue, [1], &[1])?;
            assert_fails(lent.opencl_buffer(), ErrorKind::Unsupported, &["borrowed"]);
        }
        Ok(())
    })
}

#[cfg(feature = "ndarray")]
mod views {
    use super::*;
    use ndarray::{Array2, ShapeBuilder, array, s};

    kernel! {
        kernel Add(#[layout(any)] a: [i32; n, m]) -> (#[layout(any)] b: [i32; n, m]);
        domain { [i, j]: 0 <= i < n and 0 <= j < m };
        b[i, j] += a[i, j] + 1;
        transforms {}
    }

    #[test]
    fn views_of_any_strides_hold_the_results() -> Outcome {
        on_each_backend(|queue| {
            let (mut all, before) = (array![[1, 9, 3, 9], [5, 9, 7, 9]], queue.allocations());
            let (even, mut odd) = all.multi_slice_mut((s![.., ..;2], s![.., 1..;2]));
            let a = Array::borrowed_ndarray(queue, &even)?;
            Add::launch_into(queue, &a, &mut *Array::borrowed_ndarray_mut(queue, &mut odd)?)?;
            drop(a);
            assert_eq!(all, array![[1, 2, 3, 4], [5, 6, 7, 8]]);

            let mut fortran = Array2::from_shape_vec((2, 2).f(), vec![1, 3, 2, 4]).unwrap();
            RowNumbers::launch(queue, &mut *Array::borrowed_ndarray_mut(queue, &mut fortran)?)?;
            assert_eq!(fortran, array![[1, 2], [13, 14]]);
            let (row, mut odd) = (array![20, 30], all.slice_mut(s![.., 1..;2]));
            let repeated = row.broadcast((2, 2)).unwrap();
            let a = Array::borrowed_ndarray(queue, &repeated)?;
            Add::launch_into(queue, &a, &mut *Array::borrowed_ndarray_mut(queue, &mut odd)?)?;
            assert_eq!(all, array![[1, 21, 3, 31], [5, 21, 7, 31]]);
            if queue.device().backend() == Backend::Host {
                assert_eq!(queue.allocations(), before, "something was copied");
            }

            let mut reversed = all.slice_mut(s![..;-1, ..]);
            RowNumbers::launch(queue, &mut *Array::borrowed_ndarray_mut(queue, &mut reversed)?)?;
            assert_eq!(all, array![[11, 31, 13, 41], [5, 21, 7, 31]]);
            Ok(())
        })
    }
}

use crate::*;
use kernel_runtime::half::f16;
use kernel_runtime::layout::{ColumnMajor, Order, Pad, RowMajor, Split, Strided};
use kernel_runtime::num_complex::Complex;
use kernel_runtime::{Const, Element, Layout};

kernel! {
    kernel Scale(weights: [i32; 4], a: [i32; n, 4]) -> (b: [i32; n, 4]);
    domain { [i, j]: 0 <= i < n and 0 <= j < 4 };
    b[i, j] = weights[j] * a[i, j];
    transforms { tag_inames(i: g.0, j: unr); pass_by_value(weights); }

    kernel Lookup(table: [i32; 9000], at: [i32; n]) -> (b: [i32; n]);
    domain { [i]: 0 <= i < n };
    b[i] = table[at[i]];
    transforms { tag_inames(i: g.0); pass_by_value(table); }

    kernel Diagonal(n: usize) -> (#[layout(any)] a: [i32; n, n]);
    domain { [i]: 0 <= i < n };
    a[i, i] = 1;
    transforms { tag_inames(i: g.0); }

    kernel Values(a: bool, b: f32x3, c: u8, d: c64, e: f16, f: i16x8) -> (total: f64);
    total = a as f64 + b.s2 as f64 + c + d.im + e as f64 + f.s7;
    transforms {}

    kernel Tall(n: usize) -> (a: [i32; n, 2]);
    domain { [i, j]: 0 <= i < n and 0 <= j < 2 };
    a[i, j] = 2 * i + j;
    transforms { tag_inames(i: g.1, j: g.0); }
}

/// `stored` lists the logical positions as they lie in memory, with -1 for padding.
fn check_layout<L: Layout>(stored: &[i32]) -> Outcome {
    let data = Vec::from_iter(1..=6);
    on_each_backend(|queue| {
        let mut array = Array::<i32, (Dyn, Const<2>), L>::from_slice(queue, [3, 2], &data)?;
        assert_eq!(array.to_vec()?, data);
        array.write(1, &[20, 30])?;
        let mut part = [0; 4];
        array.read(0, &mut part)?;
        assert_eq!(part, [1, 20, 30, 4]);
        assert_eq!(array.try_clone()?.to_vec()?, [1, 20, 30, 4, 5, 6]);
        Ok(())
    })?;
    let queue = Queue::opencl()?;
    let array = Array::<i32, (Dyn, Dyn), L>::from_slice(&queue, [3, 2], &data)?;
    let expected = Vec::from_iter(stored.iter().map(|position| position + 1));
    assert_eq!(interop::contents(&queue, &array.opencl_buffer()?.0, stored.len()), expected);
    Ok(())
}

#[test]
fn layouts_store_as_they_say_and_read_in_logical_order() -> Outcome {
    check_layout::<RowMajor>(&[0, 1, 2, 3, 4, 5])?;
    check_layout::<ColumnMajor>(&[0, 2, 4, 1, 3, 5])?;
    check_layout::<Pad<RowMajor, 0, 12>>(&[0, 1, -1, 2, 3, -1, 4, 5, -1])?;
    check_layout::<Pad<ColumnMajor, 1, 16>>(&[0, 2, 4, -1, 1, 3, 5, -1])?;
    type Pairs = Split<RowMajor, 0, 2>;
    check_layout::<Pad<Pairs, 0, 20>>(&[0, 1, 2, 3, -1, 4, 5, -1, -1, -1])?;
    check_layout::<Order<Pairs, (Const<0>, Const<2>, Const<1>)>>(&[0, 2, 1, 3, 4, -1, 5, -1])
}

fn check_fill<T: Element + PartialEq>(queue: &Queue, outside: T, inside: T) -> Outcome {
    let mut array = Vector::from_slice(queue, [1000], &[outside; 1000])?;
    array.view_mut::<(Dyn,)>(3, [777])?.fill(inside)?;
    let expected = (0..1000).map(|n| if (3..780).contains(&n) { inside } else { outside });
    assert_eq!(array.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn fills_of_every_width_stay_inside_their_view() -> Outcome {
    on_each_backend(|queue| {
        check_fill(queue, false, true)?;
        check_fill(queue, f16::ONE, f16::PI)?;
        check_fill(queue, 7_i32, 0)?;
        check_fill(queue, 7_i32, 0x0102_0304)?;
        check_fill(queue, [0.5_f32; 3], [1.0, 2.0, 3.0])?;
        check_fill(queue, Complex::new(0.0, 1.0), Complex::new(2.0, 3.0))?;
        check_fill(queue, [1_u64; 16], std::array::from_fn(|n| n as u64))
    })
}

#[test]
fn copies_cross_views_layouts_and_devices() -> Outcome {
    on_each_backend(|queue| {
        let source = vector(queue, &[1, 2, 3, 4, 5, 6, 7])?;
        let mut target = vector(queue, &[0; 5])?;
        target.view_mut::<(Dyn,)>(1, [3])?.copy_from(&*source.view::<(Dyn,)>(4, [3])?)?;
        assert_eq!(target.to_vec()?, [0, 5, 6, 7, 0]);

        let mut columns = Array::<i32, (Dyn, Dyn), ColumnMajor>::zeros(&Queue::host()?, [2, 3])?;
        columns.copy_from(&*source.view::<(Dyn, Dyn)>(1, [2, 3])?)?;
        assert_eq!(columns.to_vec()?, [2, 3, 4, 5, 6, 7]);
        assert_fails(target.copy_from(&source), ErrorKind::Shape, &["[7]", "[5]"]);
        Ok(())
    })
}

#[test]
fn a_strided_view_leaves_its_gaps_alone() -> Outcome {
    on_each_backend(|queue| {
        let mut storage = vector(queue, &[9; 8])?;
        let mut square = storage.strided_view_mut(1, [2, 2], [4, 1])?;
        Diagonal::launch_into(queue, 2, &mut square)?;
        assert_eq!(storage.to_vec()?, [9, 1, 0, 9, 9, 0, 1, 9]);

        storage.strided_view_mut::<(Dyn,)>(0, [3], [3])?.fill(5)?;
        assert_eq!(storage.to_vec()?, [5, 1, 0, 5, 9, 0, 5, 9]);
        let repeated = storage.strided_view::<(Dyn, Dyn)>(0, [2, 2], [0, 1])?;
        assert_eq!(repeated.to_vec()?, [5, 1, 5, 1]);
        Ok(())
    })
}

#[test]
fn empty_arrays_do_everything() -> Outcome {
    on_each_backend(|queue| {
        let mut empty = vector(queue, &[])?;
        empty.fill(1)?;
        empty.write(0, &[])?;
        empty.copy_from(&empty.try_clone()?)?;
        Reverse::launch(queue, &mut empty)?;
        assert_eq!(Twice::launch(queue, &empty)?.to_vec()?, []);
        let full = vector(queue, &[1, 2])?;
        assert!(Twice::launch(queue, &*full.view(2, [0])?)?.is_empty());
        Ok(())
    })
}

#[test]
fn an_array_takes_another_shape_of_the_same_length_with_no_copy() -> Outcome {
    on_each_backend(|queue| {
        let (weights, flat) = (vector(queue, &[1, 0, 0, -1])?, vector(queue, &[2; 8])?);
        let allocations = queue.allocations();
        let (weights, rows) = (weights.into_shape([4])?, flat.into_shape([2, 4])?);
        assert_eq!(queue.allocations(), allocations);
        assert_eq!(Scale::launch(queue, &weights, &rows)?.to_vec()?, [2, 0, 0, -2, 2, 0, 0, -2]);

        for len in [3, 5] {
            let reshaped = weights.try_clone()?.into_shape::<(Dyn,)>([len]);
            assert_fails(reshaped, ErrorKind::Shape, &["exactly 4 elements"]);
        }
        assert_fails(weights.into_shape::<(Const<2>,)>([4]), ErrorKind::Shape, &["needs [2]"]);
        Ok(())
    })
}

#[test]
fn wrong_lengths_and_ranges_are_errors() -> Outcome {
    on_each_backend(|queue| {
        let shape = ErrorKind::Shape;
        assert_fails(Vector::from_slice(queue, [3], &[1, 2]), shape, &["3 elements", "has 2"]);
        assert_fails(
            Array::<u8, (Dyn, Const<8>)>::zeros(queue, [2, 7]),
            shape,
            &["[2, 7]", "[_, 8]"],
        );
        assert_fails(
            Array::<u8, (Dyn,), Split<RowMajor, 1, 4>>::zeros(queue, [8]),
            shape,
            &["layout"],
        );
        let mut array = vector(queue, &[1, 2, 3])?;
        assert_fails(array.write(2, &[0, 0]), shape, &["pass the end"]);
        assert_fails(array.read(usize::MAX, &mut [0]), shape, &["pass the end"]);
        assert_fails(array.view::<(Dyn,)>(1, [3]), shape, &["from element 1"]);
        assert_fails(array.view::<(Dyn,)>(usize::MAX, [2]), shape, &["has 3"]);
        assert_fails(array.strided_view::<(Dyn,)>(0, [2], [3]), shape, &["spans 4"]);
        assert_fails(array.strided_view::<(Dyn,)>(0, [3], [usize::MAX / 2]), shape, &["overflows"]);
        assert_eq!(array.to_vec()?, [1, 2, 3]);

        let spaced = Array::<i32, (Dyn, Dyn), Strided>::zeros_with_strides(queue, [2, 2], [1, 5])?;
        assert_eq!((spaced.strides(), spaced.to_vec()?), ([1, 5], vec![0; 4]));
        Ok(())
    })
}

#[test]
fn an_array_passed_by_value_follows_every_write() -> Outcome {
    on_each_backend(|queue| {
        let ones = Array::from_slice(queue, [1, 4], &[1; 4])?;
        let mut storage = vector(queue, &[0, 1, 2, 3, 4])?;
        let seen =
            |storage: &Vector<i32>| Scale::launch(queue, &*storage.view(1, [4])?, &ones)?.to_vec();
        assert_eq!(seen(&storage)?, [1, 2, 3, 4]);
        Increment::launch(queue, &mut storage, 10)?;
        assert_eq!(seen(&storage)?, [11, 12, 13, 14]);
        storage.write(2, &[0])?;
        assert_eq!(seen(&storage)?, [11, 0, 13, 14]);
        Increment::launch(&Queue::on(queue.device())?, &mut *storage.view_mut(4, [1])?, 1)?;
        assert_eq!(seen(&storage)?, [11, 0, 13, 15]);
        storage.fill(3)?;
        assert_eq!(seen(&storage)?, [3; 4]);
        Ok(())
    })
}

#[test]
fn an_array_too_large_for_the_parameters_goes_by_pointer() -> Outcome {
    on_each_backend(|queue| {
        let storage = vector(queue, &Vec::from_iter(0..9001))?;
        let at = vector(queue, &[0, 8999])?;
        assert_eq!(Lookup::launch(queue, &*storage.view(0, [9000])?, &at)?.to_vec()?, [0, 8999]);
        assert_eq!(Lookup::launch(queue, &*storage.view(1, [9000])?, &at)?.to_vec()?, [1, 9000]);
        Ok(())
    })
}

#[test]
fn values_of_every_width_arrive() -> Outcome {
    on_each_backend(|queue| {
        let (lanes, z) = ([0, 0, 0, 0, 0, 0, 0, 32], Complex::new(0.0, 8.0));
        let total = Values::launch(queue, true, [0.0, 0.0, 2.0], 4, z, f16::from_f32(16.0), lanes)?;
        assert_eq!(total.to_scalar()?, 63.0);
        Ok(())
    })
}

#[test]
fn a_grid_passes_65535_groups_on_its_second_axis() -> Outcome {
    on_each_backend(|queue| {
        assert!(Tall::launch(queue, 140_000)?.to_vec()?.into_iter().eq(0..280_000));
        Ok(())
    })
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_views_of_any_strides_convert() -> Outcome {
    use ndarray::{Array2, array, s};
    on_each_backend(|queue| {
        let source = array![[1, 2, 3], [4, 5, 6]];
        let view = source.slice(s![.., ..;-2]).reversed_axes();
        let array = Array::<i32, (Dyn, Const<2>)>::from_ndarray(queue, &view)?;
        assert_eq!(array.to_ndarray()?, array![[3, 6], [1, 4]].into_dyn());

        let mut target = Array2::zeros((2, 3));
        array.read_ndarray(&mut target.slice_mut(s![..;-1, ..;2]))?;
        assert_eq!(target, array![[1, 0, 4], [3, 0, 6]]);
        assert_fails(array.read_ndarray(&mut target), ErrorKind::Shape, &["[2, 3]"]);
        assert_fails(Vector::from_ndarray(queue, &source), ErrorKind::Shape, &["[2, 3]"]);
        Ok(())
    })
}

//! Layouts, views, empty arrays and scratch memory.

use kernel_runtime::{Array, Const, Dyn, ErrorKind, kernel};
use test_support::{Case, on_every_queue};

kernel! {
    kernel Accumulate(x: mut [f64; 1], y: [f64; 1]);
    x[0] = y[0] + x[0];
    transforms {}

    kernel Scale(x: [i32]) -> (y: i32);
    y = 133 * x;
    transforms {}

    kernel Twice(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = 2 * a[i];
    transforms { split_iname(i, 4, inner_tag = vec, slabs = (0, 1)); }
}

#[test]
fn an_in_place_argument_is_read_and_written() {
    on_every_queue::<Accumulate>(|queue| {
        let mut x = Array::from_slice(queue, [1], &[4.0])?;
        Accumulate::launch(queue, &mut x, &Array::from_slice(queue, [1], &[3.0])?)?;
        assert_eq!(x.to_vec()?, [7.0]);
        Ok(())
    });
}

#[test]
fn a_one_element_view_starts_anywhere() {
    on_every_queue::<Scale>(|queue| {
        let base: Array<i32, (Dyn,)> = Array::from_slice(queue, [42], &Vec::from_iter(0..42))?;
        let element = base.view(13, [])?;
        assert_eq!(Scale::launch(queue, &element)?.to_vec()?, [1729]);
        Ok(())
    });
}

#[test]
fn vector_code_takes_views_at_odd_offsets() {
    on_every_queue::<Twice>(|queue| {
        let data: [f32; 12] = std::array::from_fn(|n| n as f32);
        let base: Array<f32, (Dyn,)> = Array::from_slice(queue, [12], &data)?;
        let mut out: Array<f32, (Dyn,)> = Array::from_slice(queue, [12], &[-1.0; 12])?;
        let (from, mut to) = (base.view(3, [9])?, out.view_mut(1, [9])?);
        Twice::launch_into(queue, &from, &mut to)?;
        assert_eq!(out.to_vec()?, [-1., 6., 8., 10., 12., 14., 16., 18., 20., 22., -1., -1.]);
        Ok(())
    });
}

kernel! {
    kernel Roots(#[layout(F)] a: [f64; n, m]) -> (roots: [f64; n, m]);
    domain { [i, j]: 0 <= i < n and 0 <= j < m };
    roots[i, j] = sqrt(a[i, j]);

    kernel Number(#[layout(any)] a: mut [i32; 2, 3]);
    domain { [i, j]: 0 <= i < 2 and 0 <= j < 3 };
    a[i, j] += 10 * i as i32 + j as i32;
    transforms {}

    kernel Strides(
        #[layout(strides(8, 2))] fixed: [i32; 2, 3],
        #[layout(any)] any: [i32; 2, 3],
    ) -> (#[layout(F)] out: [i32; 2, 3]);
    domain { [i, j]: 0 <= i < 2 and 0 <= j < 3 };
    out[i, j] = 100 * fixed[i, j] + any[i, j];
    transforms {}
}

#[test]
fn a_dense_array_can_be_written_as_a_strided_one() {
    on_every_queue::<Number>(|queue| {
        let mut a: Array<i32, (Const<2>, Const<3>)> = Array::from_slice(queue, [2, 3], &[100; 6])?;
        Number::launch(queue, &mut *a.as_strided_mut()?)?;
        assert_eq!(a.to_vec()?, [100, 101, 102, 110, 111, 112]);
        Ok(())
    });
}

#[test]
fn fortran_order_is_hidden_from_the_host_and_may_be_empty() {
    on_every_queue::<Roots>(|queue| {
        let a = Array::from_slice(queue, [2, 3], &[1.0, 4.0, 9.0, 16.0, 25.0, 36.0])?;
        assert_eq!(a.as_strided()?.strides(), [1, 2]);
        assert_eq!(Roots::launch(queue, &a)?.to_vec()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        let roots = Roots::launch(queue, &Array::zeros(queue, [0, 2])?)?;
        assert_eq!((roots.shape(), roots.to_vec()?), ([0, 2], vec![]));
        Ok(())
    });
}

#[test]
fn strides_are_fixed_by_the_signature_or_read_at_launch() {
    on_every_queue::<Strides>(|queue| {
        let base: Array<i32, (Dyn,)> = Array::from_slice(queue, [16], &Vec::from_iter(0..16))?;
        let fixed = base.strided_view(1, [2, 3], [8, 2])?;
        let other = base.strided_view(0, [2, 3], [1, 5])?;
        let out = Strides::launch(queue, &fixed, &other)?;
        assert_eq!(out.to_vec()?, [100, 305, 510, 901, 1106, 1311]);
        let error = Strides::launch(queue, &other, &fixed).unwrap_err();
        assert_eq!((error.kind(), error.argument()), (ErrorKind::Shape, Some("fixed")));
        Ok(())
    });
}

kernel! {
    kernel Padded(a: [i32; n, 3]) -> (out: [i32; n, 3]);
    domain { [i, j]: 0 <= i < n and 0 <= j < 3 };
    out[i, j] = a[i, j] + j;
    transforms {
        split_array_dim(a, 0, 2);
        add_padding(a, 0, 64);
        split_array_axis(out, 0, 4);
    }
}

#[test]
fn a_changed_layout_leaves_the_host_code_as_it_was() {
    on_every_queue::<Padded>(|queue| {
        let a = Array::from_slice(queue, [5, 3], &Vec::from_iter(0..15))?;
        let expected = Vec::from_iter((0..15).map(|n| n + n % 3));
        assert_eq!(Padded::launch(queue, &a)?.to_vec()?, expected);
        assert_eq!(Padded::reference(queue, &a)?.to_vec()?, expected);
        Ok(())
    });
}

kernel! {
    kernel Shared() -> (y: [i32; 10], z: [i32; 10]);
    domain { [i, j]: 0 <= i, j < 10 };
    let first[i]: i32 = 2 * i;
    y[i] = first[i];
    gbarrier;
    let second[j]: i32 = 3 * j;
    z[j] = second[j];
    transforms {
        tag_inames(i: g.0, j: g.0);
        set_temporary_address_space([first, second], global);
    }
}

#[test]
fn global_temporaries_share_scratch_that_launches_reuse() {
    on_every_queue::<Shared>(|queue| {
        let (mut y, mut z) = Shared::launch(queue)?;
        assert_eq!(Shared::scratch_bytes(queue)?, 40);
        let allocations = queue.allocations();
        Shared::launch_into(queue, &mut y, &mut z)?;
        assert_eq!(queue.allocations(), allocations);
        assert_eq!(y.to_vec()?, Vec::from_iter((0..10).map(|n| 2 * n)));
        assert_eq!(z.to_vec()?, Vec::from_iter((0..10).map(|n| 3 * n)));
        Ok(())
    });
}

#[test]
fn a_temporary_may_have_no_elements() {
    for limit in ["0", "n"] {
        let case = Case::new(&format!(
            "kernel Nothing(n: usize) -> (a: [i64; {limit}]); domain {{ [i]: 0 <= i < {limit} }};
            let t[i] = i; a[i] = t[i];
            transforms {{ set_temporary_address_space(t, global); }}"
        ));
        assert_eq!(case.size("n", 0).run().get::<i64>("a"), []);
    }
}

#[test]
fn a_kernel_with_no_statements_gives_zeros() {
    let out = Case::new("kernel Blank() -> (none: [f32; 0], some: [i32; 3]);").run();
    assert_eq!((out.get::<f32>("none"), out.get::<i32>("some")), (vec![], vec![0; 3]));
}

#[test]
fn constant_arguments_are_read_like_inputs() {
    let case = Case::new(
        "kernel Filter(w: constant [i32; m], a: [i32; n + m], n: usize) -> (out: [i32; n]);
        domain { [i, k]: 0 <= i < n and 0 <= k < m };
        out[i] = sum(k, w[k] * a[i + k]);",
    );
    let out =
        case.size("n", 3).size("m", 2).array("w", &[1, 10]).array("a", &[1, 2, 3, 4, 5]).run();
    assert_eq!(out.get::<i32>("out"), [21, 32, 43]);
}

#[test]
fn a_prefetch_feeds_lanes_and_ilp() {
    let case = Case::new(
        "kernel Twice(a: [f32; n]) -> (out: [f32; n]); domain { [i]: 0 <= i < n };
        out[i] = 2 * a[i];
        transforms {
            split_iname(i, 8, inner_tag = l.0);
            split_iname(i_outer, 4, outer_tag = g.0, inner_tag = ilp);
            add_prefetch(a, [i_inner, i_outer_inner]);
        }",
    );
    assert!(case.source(kernel_ir::spec::Target::Ispc).contains("foreach ("));
    let a: [f32; 75] = std::array::from_fn(|n| n as f32);
    assert_eq!(case.size("n", 75).array("a", &a).run().get::<f32>("out"), a.map(|x| 2.0 * x));
}

#[test]
fn streaming_stores_write_the_triad() {
    let case = Case::new(
        "kernel Triad(b: [f32; n], c: [f32; n], s: f32) -> (a: [f32; n]);
        domain { [i]: 0 <= i < n }; assume n > 0;
        a[i] = b[i] + s * c[i];
        transforms {
            split_iname(i, 64, outer_tag = g.0, slabs = (0, 1));
            split_iname(i_inner, 8, inner_tag = l.0);
            stream_stores(a);
        }",
    );
    assert!(case.source(kernel_ir::spec::Target::Ispc).contains("streaming_store("));
    let b: [f32; 150] = std::array::from_fn(|n| n as f32);
    let out = case.size("n", 150).array("b", &b).array("c", &b).scalar("s", 0.5_f32).run();
    assert_eq!(out.get::<f32>("a"), b.map(|x| 1.5 * x));
}

#[test]
fn each_lane_has_its_own_private_temporary() {
    let case = Case::new(
        "kernel Bytes(x: [f32; K]) -> (out: [u8; K]); domain { [k]: 0 <= k < K }; assume 1 < K;
        let b: f32 = 6.0 * x[k]; out[k] = 2.0 * b;
        transforms { split_iname(k, 8, inner_tag = l.0); set_temporary_address_space(b, private); }",
    );
    let x: [f32; 30] = std::array::from_fn(|n| n as f32 - 2.0);
    let out = case.size("K", 30).array("x", &x).run();
    assert_eq!(out.get::<u8>("out"), x.map(|x| (12.0 * x) as u8));
}

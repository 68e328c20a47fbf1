//! Structs, in both layouts, from Rust and back.

#![forbid(unsafe_code)]
#![deny(warnings)]

use kernel_runtime::half::f16;
use kernel_runtime::layout::{ColumnMajor, Fields, RowMajor};
use kernel_runtime::num_complex::Complex;
use kernel_runtime::{Array, Dyn, Error, ErrorKind, Layout, Queue, kernel};
use test_support::{Case, each_queue, on_every_queue};

kernel! {
    /// It has padding after `alive`.
    #[derive(Clone, Default)]
    pub struct Particle {
        /// Where it is.
        pub x: [f64; 3],
        alive: bool,
        mass: f32,
        v: [f64; 3],
    }

    struct Step { dt: f64, pull: [f64; 3] }

    fn pushed(p: Particle, step: Step) -> Particle {
        Particle { x: p.x + step.dt * p.v, v: p.v + step.pull / p.mass, ..p }
    }

    kernel Push(p: mut [Particle; n], step: Step) -> (before: [Particle; n], heavy: [Particle; n]);
    domain { [i]: 0 <= i < n };
    before[i] = p[i];
    if p[i].alive { p[i] = pushed(p[i], step); }
    heavy[i].mass = 2 * p[i].mass;

    kernel PushApart(#[layout(fields)] p: mut [Particle; n], step: Step)
        -> (#[layout(fields)] before: [Particle; n], #[layout(fields)] heavy: [Particle; n]);
    domain { [i, c]: 0 <= i < n and 0 <= c < 3 };
    for i {
        let q = p[i];
        before[i] = q;
        q.x[c] += step.dt * q.v[c];
        q.v[c] += step.pull[c] / q.mass;
        if q.alive { p[i] = q; }
        heavy[i].mass = 2 * q.mass;
    }
}

const STEP: Step = Step { dt: 0.5, pull: [4.0, 8.0, -12.0] };

fn particles(count: usize) -> Vec<Particle> {
    let particle = |at: usize| {
        let x = at as f64;
        Particle { x: [x, x + 0.25, -x], alive: at % 3 != 1, mass: 4.0, v: [2.0, -4.0, x] }
    };
    (0..count).map(particle).collect()
}

fn pushed(p: &Particle) -> Particle {
    let x = std::array::from_fn(|c| p.x[c] + STEP.dt * p.v[c]);
    let v = std::array::from_fn(|c| p.v[c] + STEP.pull[c] / f64::from(p.mass));
    if p.alive { Particle { x, v, ..*p } } else { *p }
}

/// The same host code for both layouts.
macro_rules! pushes {
    ($kernel:ident) => {
        on_every_queue::<$kernel>(|queue| {
            for (run, n) in [
                ($kernel::launch as fn(&_, &mut _, _) -> _, 37),
                ($kernel::launch, 0),
                ($kernel::reference, 5),
            ] {
                let start = particles(n);
                let once: Vec<_> = start.iter().map(pushed).collect();
                let only_mass = vec![Particle { mass: 8.0, ..Default::default() }; n];
                let mut p = Array::from_slice(queue, [n], &start)?;
                let (mut before, mut heavy) = run(queue, &mut p, STEP)?;
                assert_eq!((before.to_vec()?, p.to_vec()?), (start, once.clone()));
                assert_eq!(heavy.to_vec()?, only_mass);

                heavy.copy_from(&p)?;
                $kernel::launch_into(queue, &mut p, STEP, &mut before, &mut heavy)?;
                assert_eq!(p.to_vec()?, Vec::from_iter(once.iter().map(pushed)));
                assert_eq!((before.to_vec()?, heavy.to_vec()?), (once, only_mass));
            }
            Ok(())
        });
        each_queue(|queue| {
            $kernel::auto_test(queue, STEP, 19).map(|report| assert!(report.error < 1e-6))
        });
    };
}

#[test]
fn interleaved_structs_go_in_change_and_come_out() {
    pushes!(Push);
}

#[test]
fn fields_that_lie_apart_need_no_other_host_code() {
    pushes!(PushApart);
}

#[test]
fn rust_gets_the_struct_that_c_would() {
    assert_eq!((size_of::<Particle>(), std::mem::offset_of!(Particle, mass)), (56, 28));
    assert_eq!(format!("{STEP:?}"), "Step { dt: 0.5, pull: [4.0, 8.0, -12.0] }");
}

fn reads_and_writes<L: Layout>(queue: &Queue) -> Result<(), Error> {
    let mut expected = particles(6);
    let mut array = Array::<Particle, (Dyn, Dyn), L>::from_slice(queue, [2, 3], &expected)?;
    let new = particles(9).split_off(7);
    array.write(2, &new)?;
    expected[2..4].copy_from_slice(&new);
    let mut middle = [Particle::default(); 3];
    array.read(1, &mut middle)?;
    assert_eq!(middle, expected[1..4]);

    let (copy, mut plain) = (array.try_clone()?, Array::<_, (Dyn, Dyn)>::zeros(queue, [2, 3])?);
    array.fill(new[1])?;
    plain.copy_from(&copy)?;
    assert_eq!((array.to_vec()?, plain.to_vec()?), (vec![new[1]; 6], expected));
    let short = Array::<Particle, (Dyn,), L>::from_slice(queue, [3], &new).unwrap_err();
    assert_eq!(short.to_string(), "shape [3] has 3 elements, and the data has 2");
    Ok(())
}

#[test]
fn the_host_sees_whole_structs_in_every_layout() {
    each_queue(|queue| {
        reads_and_writes::<RowMajor>(queue)?;
        reads_and_writes::<ColumnMajor>(queue)?;
        reads_and_writes::<Fields>(queue)
    });
}

#[test]
fn views_and_borrowed_slices_hold_structs() {
    each_queue(|queue| {
        let mut expected = particles(7);
        let mut whole = Array::<_, (Dyn,)>::from_slice(queue, [7], &expected)?;
        Push::launch(queue, &mut *whole.view_mut(2, [4])?, STEP)?;
        expected[2..6].iter_mut().for_each(|p| *p = pushed(p));
        assert_eq!(whole.to_vec()?, expected);

        let (mut own, mut apart) = (expected.clone(), expected.clone());
        Push::launch(queue, &mut *Array::borrowed_mut(queue, [7], &mut own)?, STEP)?;
        PushApart::launch(queue, &mut *Array::borrowed_mut(queue, [7], &mut apart)?, STEP)?;
        let expected: Vec<_> = expected.iter().map(pushed).collect();
        assert_eq!((own, apart), (expected.clone(), expected));
        Ok(())
    });
}

kernel! {
    struct Corner { tag: u8, z: c32, weight: f16 }
    /// Its complex numbers and its vector lie at no multiple of their sizes.
    struct Cell { id: i32, corners: [Corner; 2], lanes: f32x4, m: [[i16; 3]; 2] }

    kernel Turn(#[layout(F)] cells: [Cell; a, b], to: [u32; a])
        -> (turned: [Cell; a, b], #[layout(fields)] sums: [Corner; 2], first: Cell);
    domain { [i, j, k, r, s]: 0 <= i < a and 0 <= j < b and 0 <= k, r < 2 and 0 <= s < 3 };
    assume a > 0 and b > 0;
    let cell = cells[to[i], j];
    cell.corners[k].z *= 1j;
    cell.lanes.s1 = cell.m[1, 2];
    turned[i, j] = cell;
    turned[i, j].m[r, s] += 1;
    turned[i, j].corners[0].z.re = 7;
    atomic sums[k] += cells[i, j].corners[k];
    first = cells[0, 0];
    transforms { tag_inames(i: g.0); split_iname(j, 2, inner_tag = l.0); add_gbarrier(before = first); }
}

#[test]
fn nested_fields_of_every_type_keep_their_places() {
    let cell = |id: i32| {
        let corner =
            |tag| Corner { tag, z: Complex::new(id as f32, 1.0), weight: f16::from_f32(0.5) };
        Cell {
            id,
            corners: [corner(1), corner(2)],
            lanes: [1.0, 2.0, 3.0, 4.0],
            m: [[1, 2, 3], [4, 5, id as i16]],
        }
    };
    let turned = |id: i32| {
        let mut cell = cell(id);
        (cell.corners[0].z, cell.corners[1].z) =
            (Complex::new(7.0, id as f32), Complex::new(-1.0, id as f32));
        Cell { lanes: [1.0, id as f32, 3.0, 4.0], m: [[2, 3, 4], [5, 6, id as i16 + 1]], ..cell }
    };
    on_every_queue::<Turn>(|queue| {
        let cells = Array::from_slice(queue, [2, 3], &[0, 1, 2, 3, 4, 5].map(cell))?;
        let (all, sums, first) =
            Turn::launch(queue, &cells, &Array::from_slice(queue, [2], &[1, 0])?)?;
        assert_eq!(
            (all.to_vec()?, first.to_scalar()?),
            ([3, 4, 5, 0, 1, 2].map(turned).to_vec(), cell(0))
        );
        let sum = |tag| Corner { tag, z: Complex::new(15.0, 6.0), weight: f16::from_f32(3.0) };
        assert_eq!(sums.to_vec()?, [sum(6), sum(12)]);

        let outside = Turn::launch(queue, &cells, &Array::from_slice(queue, [2], &[1, 2])?)?;
        let error = outside.0.to_vec().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Fault && error.to_string().contains("`cells."),
            "{error}"
        );
        Ok(())
    });
}

kernel! {
    struct Pair { a: f32, b: f64 }

    kernel Strided(#[layout(any)] from: [Pair; n]) -> (#[layout(strides(2))] to: [Pair; n]);
    domain { [i]: 0 <= i < n };
    to[i].b = from[i].a + from[i].b;
}

#[test]
fn strides_count_whole_structs_and_leave_those_between_alone() {
    let pairs = [1.0, 2.0, 3.0, 4.0].map(|a| Pair { a, b: 10.0 });
    on_every_queue::<Strided>(|queue| {
        let from = Array::<_, (Dyn,)>::from_slice(queue, [4], &pairs)?;
        let (mut to, ends) = (from.try_clone()?, from.strided_view(0, [2], [3])?);
        Strided::launch_into(queue, &ends, &mut *to.strided_view_mut(1, [2], [2])?)?;
        let sums = [11.0, 14.0].map(|b| Pair { a: 0.0, b });
        assert_eq!(to.to_vec()?, [pairs[0], sums[0], pairs[2], sums[1]]);
        assert_eq!(Strided::launch(queue, &ends)?.to_vec()?, sums);
        Ok(())
    });
}

#[test]
fn directives_name_a_field_or_all_of_them() {
    let text = "struct Body { x: [f32; 3], mass: f32 }
        kernel K(p: [Body; n]) -> (out: [Body; n]);
        domain { [i, j, c]: 0 <= i, j < n and 0 <= c < 3 };
        out[i].x[c] = sum(j, p$far[j].mass * (p$far[j].x[c] - p[i].x[c]));
        transforms {
            split_iname(i, 8, outer_tag = g.0, inner_tag = l.0);
            split_iname(j, 8);
            add_prefetch(p.mass, [j_inner]);
            add_prefetch(p.x$far, [j_inner, c]);
        }";
    Case::new(text).size("n", 21).check_random();
}

#[test]
fn a_temporary_starts_as_zero_and_is_set_element_by_element() {
    let text = "struct Range { low: f64, count: i32 }
        kernel K(a: [f64; n, 3]) -> (out: [f64; n, 5], shifted: [f64; n + 1], total: f64);
        domain { [i, k, c]: 0 <= i < n and 0 <= k < 5 and 0 <= c < 3 };
        domain { [j]: 0 <= j <= n };
        for i {
            let t: [f64; 5];
            t[c + 1] = a[i, c];
            t[4] = t[1] + t[3];
            out[i, k] = t[k];
        }
        let column: [f64; n + 1];
        column[i + 1] = a[i, 0];
        shifted[j] = column[j];
        let range: Range;
        range.count += a[i, 0] > 1;
        total = range.low + range.count;";
    let outputs = Case::new(text).size("n", 2).array("a", &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).run();
    assert_eq!(outputs.get::<f64>("out"), [0.0, 1.0, 2.0, 3.0, 4.0, 0.0, 4.0, 5.0, 6.0, 10.0]);
    assert_eq!(outputs.get::<f64>("shifted"), [0.0, 1.0, 4.0]);
    assert_eq!(outputs.get::<f64>("total"), [1.0]);
}

mod springs {
    kernel_runtime::kernel! {
        pub struct Spring { id: u32, x: [f64; 2], k: f64 }
        pub struct Law { power: i32, scale: [f64; 2] }
        const SIGNS = [1.0, -1.0];

        pub kernel Pull(s: [Spring; n], law: Law) -> (out: [Spring; n]);
        domain { [i, c]: 0 <= i < n and 0 <= c < 2 };
        out[i].x[c] = SIGNS[c] * law.scale[c] * s[i].k * s[i].x[c];
        (out[i].id, out[i].k) = (s[i].id + law.power, s[i].k);
    }
}

kernel! {
    use springs::{Law, Pull, Spring};

    kernel Total(a: [f64; n]) -> (total: f64);
    domain { [i]: 0 <= i < n };
    total = sum(i, a[i]);

    kernel Twice(#[layout(fields)] s: [Spring; m, n], law: Law) -> (out: [Spring; m, n], totals: [f64; m]);
    domain { [e]: 0 <= e < m };
    let once[e, :] = Pull(s[e, :], law);
    out[e, :] = Pull(once[e, :], Law { power: 10, ..law });
    totals[e] = Total(out[e, :].x[1]);

    kernel Each = batch(Pull, over = [law]);
    kernel Forward = jvp(Pull, wrt = [s, law]);
    kernel Reverse = vjp(Pull, wrt = [s, law]);
}

#[test]
fn structs_and_tables_go_through_calls_batches_and_derivatives() -> Result<(), Error> {
    use springs::{Law, Spring};
    let spring = |id, x, k| Spring { id, x, k };
    let (start, law) = ([spring(1, [2.0, 3.0], 5.0)], Law { power: 1, scale: [7.0, 11.0] });
    let queue = &Queue::host()?;
    let (out, totals) = Twice::launch(queue, &Array::from_slice(queue, [1, 1], &start)?, law)?;
    assert_eq!(
        (out.to_vec()?, totals.to_vec()?),
        (vec![spring(12, [2450.0, 9075.0], 5.0)], vec![9075.0])
    );

    let (s, unit) = (Array::from_slice(queue, [1], &start)?, Law { power: 2, scale: [1.0; 2] });
    let each = Each::launch(queue, &s, &Array::from_slice(queue, [2], &[law, unit])?)?;
    assert_eq!(each.to_vec()?, [spring(2, [70.0, -165.0], 5.0), spring(3, [10.0, -15.0], 5.0)]);

    let ones = Array::from_slice(queue, [1], &[spring(9, [1.0; 2], 1.0)])?;
    let tangent = Forward::launch(queue, &s, law, &ones, unit)?;
    assert_eq!(tangent.to_vec()?, [spring(0, [35.0 + 14.0 + 10.0, -55.0 - 33.0 - 15.0], 1.0)]);
    let (by_springs, by_law) = Reverse::launch(queue, &s, law, &ones)?;
    assert_eq!(by_springs.to_vec()?, [spring(0, [35.0, -55.0], 14.0 - 33.0 + 1.0)]);
    assert_eq!(by_law.to_scalar()?, Law { power: 0, scale: [10.0, -15.0] });
    Ok(())
}

//! `algorithms::sort` and `sort_pairs`, against the standard library's stable sort.

use kernel_runtime::algorithms::{self, Key};
use kernel_runtime::half::f16;
use kernel_runtime::{Array, Dyn, Element, Error, ErrorKind, Queue, Schedules};
use std::cmp::Ordering;
use std::fmt::Debug;
use test_support::each_queue;

fn line<T: Element>(queue: &Queue, data: &[T]) -> Result<Array<T, (Dyn,)>, Error> {
    Array::from_slice(queue, [data.len()], data)
}

fn check<K: Key, V: Element + PartialEq>(
    queue: &Queue,
    keys: &[K],
    value: fn(usize) -> V,
    order: fn(&K, &K) -> Ordering,
) -> Result<(), Error> {
    // By their text, in which a NaN equals itself and the two zeros differ.
    let same = |a: &dyn Debug, b: &dyn Debug| {
        assert!(format!("{a:?}") == format!("{b:?}"), "{} keys", keys.len())
    };
    let values = Vec::from_iter((0..keys.len()).map(value));
    let mut pairs = Vec::from_iter(keys.iter().copied().zip(values.iter().copied()));
    pairs.sort_by(|a, b| order(&a.0, &b.0));
    let (sorted, moved): (Vec<K>, Vec<V>) = pairs.into_iter().unzip();

    let (mut alone, mut with, mut values) =
        (line(queue, keys)?, line(queue, keys)?, line(queue, &values)?);
    algorithms::sort(queue, &mut alone)?;
    algorithms::sort_pairs(queue, &mut with, &mut values)?;
    same(&alone.to_vec()?, &sorted);
    same(&with.to_vec()?, &sorted);
    same(&values.to_vec()?, &moved);
    Ok(())
}

fn draw<T>(count: usize, mut one: impl FnMut(&mut fastrand::Rng) -> T) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| one(&mut random)).collect()
}

#[test]
fn every_kind_of_key_is_sorted_stably_by_both_schedules() {
    each_queue(|queue| {
        let own = if queue.device().backend() == kernel_runtime::Backend::Host {
            Schedules::Cpu
        } else {
            Schedules::Gpu
        };
        let queue = &queue.with_schedules(own);
        for count in [0, 1, 3840, 9001] {
            check(
                queue,
                &draw(count, |random| random.i32(..) >> random.u8(..32)),
                |at| at as f32,
                Ord::cmp,
            )?;
        }
        let edges =
            [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MIN_POSITIVE, -1.0];
        let floats = [&edges[..], &draw(6000, |random| (random.f64() - 0.5) * 1e3)].concat();
        check(queue, &floats, |at| [at as f64; 3], f64::total_cmp)?;
        check(
            queue,
            &Vec::from_iter(floats.iter().map(|x| f16::from_f64(*x))),
            |at| at as u16,
            f16::total_cmp,
        )?;
        check(queue, &draw(5000, |random| random.i8(..)), |at| at as u64, Ord::cmp)?;
        check(queue, &draw(3000, |random| u64::MAX - random.u64(..3)), |at| at as u32, Ord::cmp)
    });
}

#[test]
fn keys_cross_the_runs_of_a_cpu() -> Result<(), Error> {
    check(&Queue::host()?, &draw(600_000, |random| random.u32(..100_000)), |at| at as u32, Ord::cmp)
}

#[test]
fn pairs_need_a_value_for_each_key() -> Result<(), Error> {
    let queue = Queue::host()?;
    let (mut keys, mut values) = (line(&queue, &[2, 1])?, line(&queue, &[0u8])?);
    let error = algorithms::sort_pairs(&queue, &mut keys, &mut values).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert_eq!(keys.to_vec()?, [2, 1]);
    Ok(())
}

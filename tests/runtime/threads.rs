use crate::*;
use std::sync::Barrier;

const THREADS: i32 = 16;

fn on_threads(work: impl Fn(i32) -> Outcome + Sync) -> Outcome {
    let start = Barrier::new(THREADS as usize);
    let run = |number| {
        start.wait();
        work(number)
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|number| scope.spawn(move || run(number))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn sixteen_threads_share_queues_arrays_and_scratch() -> Outcome {
    on_each_backend(|queue| {
        let queues = [queue.clone(), Queue::on(queue.device())?];
        let table = vector(queue, &Vec::from_iter((0..4000).map(|n| 3 * n)))?;
        on_threads(|number| {
            let len = 1000 + 100 * number;
            let mut at = vector(queue, &Vec::from_iter(0..len))?;
            for round in 0..20 {
                let queue = &queues[(number + round) as usize % 2];
                Increment::launch(queue, &mut at, number)?;
                Reverse::launch(queue, &mut at)?;
                let got = Gather::launch(queue, &table, &at)?.to_vec()?;
                let place = |n| if round % 2 == 0 { len - 1 - n } else { n };
                assert!(
                    got.into_iter().eq((0..len).map(|n| 3 * (place(n) + (round + 1) * number)))
                );
            }
            Ok(())
        })
    })
}

#[test]
fn sixteen_threads_find_the_device_and_build_at_once() -> Outcome {
    if role().is_none() {
        run_child("fresh", &[]);
        return Ok(());
    }
    on_threads(|number| {
        assert_works(&if number % 2 == 0 { Queue::opencl()? } else { Queue::host()? })
    })
}

#[test]
fn an_array_passes_between_two_queues_with_no_waits() -> Outcome {
    on_each_backend(|first| {
        let second = Queue::on(first.device())?;
        let mut a = Vector::zeros(first, [1 << 18])?;
        let mut snapshots = Vec::new();
        for _ in 0..10 {
            Increment::launch(first, &mut a, 1)?;
            snapshots.push(Twice::launch(&second, &a)?);
            Increment::launch(first, &mut a, 10)?;
            Increment::launch(&second, &mut a, 100)?;
        }
        for (snapshot, round) in snapshots.iter().zip(0..) {
            assert!(snapshot.to_vec()? == vec![2 * (111 * round + 1); 1 << 18]);
        }
        assert!(a.to_vec()? == vec![1110; 1 << 18]);
        Ok(())
    })
}

#[test]
fn arrays_and_queues_are_dropped_in_flight() -> Outcome {
    on_each_backend(|queue| {
        let mut a = vector(queue, &vec![1; 1 << 20])?;
        for _ in 0..12 {
            a = Twice::launch(&Queue::on(queue.device())?, &a)?;
            // Takes the memory that was just freed, if that was too soon.
            Vector::<i32>::zeros(queue, [1 << 20])?;
        }
        assert!(a.to_vec()? == vec![1 << 12; 1 << 20]);
        Ok(())
    })
}

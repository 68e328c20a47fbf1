use crate::*;

#[test]
fn launch_into_allocates_nothing_and_scratch_is_reused() -> Outcome {
    on_each_backend(|queue| {
        let (mut a, mut b) =
            (vector(queue, &Vec::from_iter(0..100))?, Vector::zeros(queue, [100])?);
        let before = queue.allocations();
        Twice::launch_into(queue, &a, &mut b)?;
        assert_eq!((queue.allocations(), queue.scratch_bytes()), (before, 0));

        Reverse::launch(queue, &mut a)?;
        Reverse::launch(queue, &mut a)?;
        Reverse::launch(queue, &mut *a.view_mut(0, [3])?)?;
        assert_eq!((queue.allocations(), queue.scratch_bytes()), (before + 1, 400));
        assert_eq!(a.to_vec()?[..4], [2, 1, 0, 3]);
        Ok(())
    })
}

#[cfg(target_os = "linux")]
fn resident_kilobytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// `TEST_LAUNCHES` sets the count.
#[cfg(target_os = "linux")]
#[test]
fn many_launches_leave_memory_flat() -> Outcome {
    if role().is_none() {
        run_child("alone", &[]);
        return Ok(());
    }
    let count = std::env::var("TEST_LAUNCHES").map_or(60_000, |count| count.parse().unwrap());
    on_each_backend(|queue| {
        let mut a = vector(queue, &[0; 8])?;
        // Nothing waits, so the driver's own queue must not grow either.
        let mut run = |launches: i32| {
            (0..launches / 2).try_for_each(|_| {
                Increment::launch(queue, &mut a, 1)?;
                Twice::launch(queue, &a).map(drop)
            })
        };
        run(20_000)?;
        let before = resident_kilobytes();
        run(count)?;
        // The system counts pages in batches, so its peak can seem to fall.
        let grown = resident_kilobytes().saturating_sub(before);
        println!("{count} launches raised the peak of {before} kB by {grown} kB");
        assert!(grown < 4096);
        assert_eq!(a.to_vec()?, [10_000 + count / 2; 8]);
        Ok(())
    })
}

//! Large private and local arrays, on threads with small stacks and under the shell's limits.

use crate::*;
use kernel_runtime::{Backend, Device};
use std::sync::Barrier;

kernel! {
    /// 160 KB of private memory for one work item.
    kernel Lookup(a: [i32; n], at: [u32; n]) -> (out: [i32; n]);
    domain { [e, i]: 0 <= e < n and 0 <= i < 40000 };
    for e { let t[i] = a[e] + i; out[e] = t[at[e]]; }
    transforms { tag_inames(e: g.0); }

    /// 5 MB for a group, in two arrays of which one is written in vectors.
    kernel Lookups(a: [i32; m, n], at: [u32; n]) -> (out: [i32; m, n]);
    domain { [r, e, i, j]: 0 <= r < m and 0 <= e < n and 0 <= i < 4000 and 0 <= j < 1000 };
    for r, e {
        let t[i] = a[r, e] + i;
        let u[j] = 2 * t[4 * j];
        out[r, e] = t[at[e]] + u[at[e] / 4];
    }
    transforms {
        tag_inames(r: g.1);
        split_iname(e, 256, outer_tag = g.0, inner_tag = l.0);
        split_iname(i, 4, inner_tag = vec);
    }
}

type Run = fn(&Queue, &Vector<i32>, &Vector<u32>) -> Outcome<Vector<i32>>;

fn check_lookup(queue: &Queue, run: Run) -> Outcome {
    let at = Array::from_slice(queue, [3], &[0, 7, 39_999])?;
    assert_eq!(run(queue, &vector(queue, &[10, 20, 30])?, &at)?.to_vec()?, [10, 27, 40_029]);
    Ok(())
}

fn check_lookups(queue: &Queue, rows: usize) -> Outcome {
    let (len, at) = (3000, |e: usize| e * 37 % 4000);
    let a = Array::from_slice(queue, [rows, len], &Vec::from_iter(0..(rows * len) as i32))?;
    let positions =
        Array::from_slice(queue, [len], &Vec::from_iter((0..len).map(|e| at(e) as u32)))?;
    let expected =
        (0..rows * len).map(|n| (n + at(n % len) + 2 * (n + at(n % len) / 4 * 4)) as i32);
    assert!(Lookups::launch(queue, &a, &positions)?.to_vec()?.into_iter().eq(expected));
    Ok(())
}

fn run_under(limit: &str, environment: &[(&str, &OsStr)]) {
    let mut command = after("", &format!("ulimit {limit}"), child(limit, environment));
    assert_passed(command.output().unwrap());
}

#[test]
fn a_thread_of_64_kb_builds_and_launches() -> Outcome {
    if role().is_none() {
        run_child("alone", &[]);
        return Ok(());
    }
    for device in Device::all().iter().filter(|device| !device.is_gpu()) {
        let queue = Queue::on(device)?;
        // The second and later launches are short enough to stay on the caller's thread.
        let runs: [Run; 4] = [Lookup::launch, Lookup::launch, Lookup::launch, Lookup::reference];
        let work = move || runs.into_iter().try_for_each(|run| check_lookup(&queue, run));
        std::thread::Builder::new().stack_size(64 << 10).spawn(work).unwrap().join().unwrap()?;
    }
    Ok(())
}

#[test]
fn opencl_needs_no_room_on_its_own_threads() -> Outcome {
    if role().is_none() {
        // With no limit, glibc gives a thread 2 MB.
        ["-s unlimited", "-s 256"].iter().for_each(|limit| run_under(limit, &[]));
        return Ok(());
    }
    let is_cpu = |device: &&Device| device.backend() == Backend::OpenCl && !device.is_gpu();
    let queue = Queue::on(Device::all().iter().find(is_cpu).expect("PoCL is installed"))?;
    check_lookup(&queue, Lookup::launch)?;
    // These 60 groups do not fit in the buffer at once.
    check_lookups(&queue, 5)?;
    assert!(queue.scratch_bytes() <= 256 << 20);
    Ok(())
}

#[test]
fn sixty_four_threads_fit_in_8_gb_of_addresses() -> Outcome {
    if role().is_none() {
        // As many heaps as glibc makes on that many cores.
        let many = [("RAYON_NUM_THREADS", "64".as_ref()), ("MALLOC_ARENA_MAX", "64".as_ref())];
        run_under("-v 8000000", &many);
        return Ok(());
    }
    let queue = Queue::host()?;
    check_lookups(&queue, 8)?;
    let all_are_alive = Barrier::new(64);
    let work = || {
        let launched = check_lookup(&queue, Lookup::launch);
        let evaluated = vector(&queue, &[1]).and_then(|a| Twice::reference(&queue, &a));
        all_are_alive.wait();
        assert_eq!(evaluated?.to_vec()?, [2]);
        launched
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..64).map(|_| scope.spawn(work)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn the_reference_has_room_for_the_deepest_expression() -> Outcome {
    use kernel_runtime::__private::{Arg, Kernel, raw};
    let depth = kernel_compiler::limits::EXPRESSION_DEPTH - 8;
    let text = format!(
        "kernel K(a: mut [i32; 1]); a[0] = a[0]{}; transforms {{}}",
        " - a[0]".repeat(depth)
    );
    let kernel =
        Kernel::from_spec(kernel_compiler::pipeline::compile_text(&text).unwrap().remove(0).spec);
    let queue = Queue::host()?;
    let a = vector(&queue, &[1])?;
    kernel.reference(&queue, &[Arg::Array(raw(&a))])?;
    assert_eq!(a.to_vec()?, [1 - depth as i32]);
    Ok(())
}

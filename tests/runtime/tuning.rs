use crate::*;
use kernel_runtime::__private::ir::spec::Serves;
use kernel_runtime::__private::{Arg, Kernel, raw};
use kernel_runtime::Schedules;

/// The variants of one kernel, which differ in their scratch memory, so that a test sees which ran.
fn with_variants(bodies: &[&str]) -> Kernel {
    let compile = |body: &&str| {
        let text = format!("kernel K(a: mut [i32; n]); domain {{ [i, j]: 0 <= i, j < n }}; {body}");
        kernel_compiler::pipeline::compile_text(&text).unwrap().remove(0).spec
    };
    let mut specs = bodies.iter().map(compile);
    let mut spec = specs.next().unwrap();
    spec.variants.extend(specs.flat_map(|other| other.variants));
    assert!(spec.variants.iter().all(|variant| variant.serves == Serves::Both));
    Kernel::from_spec(spec)
}

/// Adds 1 in quadratic time, with scratch memory.
const SLOW: &str = "let t[i] = a[i] + reduce_max(j, (a[j] >= i - n) as i32);
    gbarrier; a[i] = t[i]; transforms { let slow = 1; }";
const FAST: &str = "a[i] += 1; transforms { let fast = 1; }";
const WRONG: &str = "a[0] += 1; assume n > 0; transforms {}";

fn uses_scratch(kernel: &Kernel, queue: &Queue, len: usize) -> Outcome<bool> {
    let a = Vector::<i32>::zeros(queue, [len])?;
    Ok(kernel.scratch_bytes(queue, &[Arg::Array(raw(&a))])? > 0)
}

#[test]
fn the_winner_is_remembered_for_its_device_and_size_class() -> Outcome {
    let Some(role) = role() else {
        let cache = tempfile::tempdir().unwrap();
        let run = |role| run_child(role, &[("KERNEL_CACHE_DIR", cache.path().as_ref())]);
        run("tune");
        run("remember");
        #[cfg(target_os = "linux")]
        {
            let pinned =
                "taskset -pc $(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/$$/status) $$";
            let remember = child("remember", &[("KERNEL_CACHE_DIR", cache.path().as_ref())]);
            assert_passed(after("", pinned, remember).output().unwrap());
        }
        for entry in std::fs::read_dir(cache.path().join("kernel-runtime")).unwrap() {
            std::fs::write(entry.unwrap().path(), "damaged").unwrap();
        }
        run("forget");
        return Ok(());
    };
    let (kernel, queue) = (with_variants(&[SLOW, WRONG, FAST]), Queue::host()?);
    if role == "tune" {
        assert!(uses_scratch(&kernel, &queue, 3000)?);
        let a = vector(&queue, &[5; 3000])?;
        let tuning = kernel.tune(&queue, &[Arg::Array(raw(&a))])?;
        assert_eq!(tuning.winner, 2, "{tuning}");
        assert_fails(tuning.candidates[1].time.clone(), ErrorKind::Mismatch, &["`a`"]);
        assert_eq!(a.to_vec()?, [5; 3000]);
    }
    let is_tuned = role != "forget";
    for (len, same_class) in
        [(3000, true), (2048, true), (4095, true), (2047, false), (4096, false)]
    {
        assert_eq!(uses_scratch(&kernel, &queue, len)?, !(is_tuned && same_class), "at {len}");
    }
    assert!(uses_scratch(&kernel, &queue.with_candidate(0), 3000)?);
    assert!(uses_scratch(&kernel, &queue.with_schedules(Schedules::Gpu), 3000)?);
    assert!(uses_scratch(&kernel, &Queue::opencl()?, 3000)?);
    Ok(())
}

kernel! {
    kernel Grouped(a: mut [i32; n]);
    domain { [i]: 0 <= i < n };
    a[i] += 1;
    transforms { split_iname(i, [65536, 64], outer_tag = g.0, inner_tag = l.0); }
}

#[test]
fn a_candidate_too_large_for_the_device_is_passed_over() -> Outcome {
    if role().is_none() {
        let cache = tempfile::tempdir().unwrap();
        run_child("untuned", &[("KERNEL_CACHE_DIR", cache.path().as_ref())]);
        return Ok(());
    }
    let queue = Queue::opencl()?;
    let mut a = vector(&queue, &vec![0; 70_000])?;
    Grouped::launch(&queue, &mut a)?;
    assert_fails(Grouped::launch(&queue.with_candidate(0), &mut a), ErrorKind::Limit, &["65536"]);
    assert_fails(Grouped::launch(&queue.with_candidate(2), &mut a), ErrorKind::Unsupported, &["2"]);
    let tuning = Grouped::tune(&queue, &mut a)?;
    assert_eq!(tuning.winner, 1);
    assert!(tuning.candidates[1].script.contains("64"));
    assert_fails(tuning.candidates[0].time.clone(), ErrorKind::Limit, &["work items"]);
    assert!(a.to_vec()? == vec![1; 70_000]);
    Ok(())
}

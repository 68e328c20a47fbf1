use crate::*;
use kernel_runtime::{Backend, Device, Schedules};
use std::time::{Duration, Instant};

#[test]
fn every_listed_device_runs_kernels() -> Outcome {
    let devices = Device::all();
    for backend in [Backend::OpenCl, Backend::Host] {
        assert!(devices.iter().any(|device| device.backend() == backend), "{devices:?}");
    }
    devices.iter().try_for_each(|device| assert_works(&Queue::on(device)?))
}

#[test]
fn the_environment_picks_the_device_and_the_schedules() -> Outcome {
    let Some(role) = role() else {
        let name = Queue::opencl()?.device().name()[1..].to_uppercase();
        run_child("opencl", &[("KERNEL_DEVICE", "opencl".as_ref())]);
        run_child("named", &[("KERNEL_DEVICE", name.as_ref())]);
        run_child(
            "host",
            &[("KERNEL_DEVICE", "host".as_ref()), ("KERNEL_SCHEDULES", "gpu".as_ref())],
        );
        run_child("no such device", &[("KERNEL_DEVICE", "abacus".as_ref())]);
        run_child("no such schedules", &[("KERNEL_SCHEDULES", "fast".as_ref())]);
        return Ok(());
    };
    match &*role {
        "opencl" => assert_eq!(Queue::new()?.device().backend(), Backend::OpenCl),
        "named" => assert_eq!(Queue::new()?.device().name(), Queue::opencl()?.device().name()),
        "host" => {
            let queue = Queue::new()?;
            assert_eq!(
                (queue.device().backend(), queue.schedules()),
                (Backend::Host, Schedules::Gpu)
            );
        }
        "no such device" => {
            _ = assert_fails(Queue::new(), ErrorKind::NoDevice, &["abacus", "host CPU"])
        }
        _ => _ = assert_fails(Queue::new(), ErrorKind::Unsupported, &["`fast`", "`gpu`"]),
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_driver_the_host_serves() -> Outcome {
    if role().is_none() {
        let empty = tempfile::tempdir().unwrap();
        let no_gpu = ("CUDA_VISIBLE_DEVICES", "".as_ref());
        let no_files = ("OCL_ICD_FILENAMES", "".as_ref());
        run_child("no platform", &[("OCL_ICD_VENDORS", empty.path().as_ref()), no_files, no_gpu]);
        return Ok(());
    }
    assert_fails(Queue::opencl(), ErrorKind::NoDevice, &["no OpenCL"]);
    #[cfg(feature = "cuda")]
    assert_fails(Queue::cuda(), ErrorKind::NoDevice, &["CUDA"]);
    let queue = Queue::new()?;
    assert_eq!(queue.device().backend(), Backend::Host);
    assert_works(&queue)
}

#[test]
fn a_missing_compiler_is_named() -> Outcome {
    if role().is_none() {
        run_child("none", &[("CC", "no-such-cc".as_ref()), ("ISPC", "no-such-ispc".as_ref())]);
        return Ok(());
    }
    assert_fails(Queue::ispc(), ErrorKind::NoDevice, &["`no-such-ispc`", "set ISPC"]);
    let queue = Queue::host()?;
    let a = vector(&queue, &[1])?;
    assert_fails(Twice::launch(&queue, &a), ErrorKind::Build, &["`no-such-cc`", "set CC"]);
    assert_eq!(a.to_vec()?, [1]);
    Ok(())
}

#[test]
fn timing_covers_the_commands_and_not_what_comes_before() -> Outcome {
    on_each_backend(|queue| {
        assert_eq!(queue.time(|| Ok(7))?, (7, Duration::ZERO));
        let mut a = Vector::zeros(queue, [1 << 20])?;
        let (pause, start) = (Duration::from_millis(50), Instant::now());
        let (inner, outer) = queue.time(|| {
            std::thread::sleep(pause);
            Increment::launch(queue, &mut a, 1)?;
            Ok(queue.time(|| Increment::launch(queue, &mut a, 1))?.1)
        })?;
        assert!(Duration::ZERO < inner && inner < outer && outer < start.elapsed() - pause);
        Ok(())
    })
}

//! Each failure is an `Err`, after which the queue still works.

use crate::*;

kernel! {
    kernel Divide(a: [i32; n], by: i32) -> (b: [i32; n]);
    domain { [i]: 0 <= i < n };
    b[i] = a[i] / by;
    transforms {}

    kernel Broken(a: mut [i32; 1]);
    preamble "#error this preamble is broken";
    a[0] = 1;
    transforms {}

    kernel Huge(n: usize) -> (a: [u8; n]);
    transforms {}
}

#[test]
fn a_fault_is_reported_once_and_names_its_kernel() -> Outcome {
    on_each_backend(|queue| {
        let table = vector(queue, &[10, 20])?;
        Divide::launch(queue, &table, 5)?;
        let out = Gather::launch(queue, &table, &vector(queue, &[1, 2, -1, 0])?)?;
        Divide::launch(queue, &table, 2)?;
        let error = assert_fails(queue.finish(), ErrorKind::Fault, &["bounds"]);
        assert_eq!((error.kernel(), error.argument()), (Some("Gather"), Some("table")));
        assert_eq!(out.to_vec()?, [20, 0, 0, 10]);

        Gather::launch(queue, &table, &vector(queue, &[0])?)?;
        assert_fails(
            Divide::launch(queue, &table, 0)?.to_vec(),
            ErrorKind::Fault,
            &["Divide", "zero"],
        );
        Ok(())
    })
}

#[test]
fn a_fault_goes_to_the_readers_of_its_own_queue() -> Outcome {
    on_each_backend(|queue| {
        let other = Queue::on(queue.device())?;
        let (table, mut out) = (vector(queue, &[10])?, vector(queue, &[0])?);
        Gather::launch_into(&other, &table, &vector(queue, &[5])?, &mut out)?;
        queue.finish()?;
        assert_fails(out.to_vec(), ErrorKind::Fault, &["`table`"]);
        other.finish()
    })
}

#[test]
fn a_failed_build_carries_its_log_each_time() -> Outcome {
    on_each_backend(|queue| {
        let mut a = Array::zeros(queue, [1])?;
        for _ in 0..2 {
            // SAFETY: the preamble defines nothing.
            let result = unsafe { Broken::launch(queue, &mut a) };
            assert_fails(result, ErrorKind::Build, &["Broken", "this preamble is broken"]);
        }
        assert_eq!(a.to_vec()?, [0]);
        Ok(())
    })
}

#[test]
fn a_failed_allocation_is_an_error() -> Outcome {
    on_each_backend(|queue| {
        assert_fails(Vector::<u8>::zeros(queue, [1 << 60]), ErrorKind::Allocation, &["bytes"]);
        let error = assert_fails(Huge::launch(queue, 1 << 60), ErrorKind::Allocation, &["Huge"]);
        assert_eq!(error.argument(), Some("a"));
        Ok(())
    })
}

#[test]
fn errors_cross_threads_and_box() {
    fn is_shareable<T: Send + Sync + 'static>(_: &T) {}
    let queue = Queue::host().unwrap();
    let error = Vector::from_slice(&queue, [2], &[1]).unwrap_err();
    is_shareable(&error);
    let boxed: Box<dyn std::error::Error> = error.into();
    assert_eq!(boxed.to_string(), "shape [2] has 2 elements, and the data has 1");
}

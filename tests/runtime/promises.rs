//! `auto_test` names a broken promise, and accepts any order that a kept one allows.

use crate::{Outcome, assert_fails, on_each_backend};
use kernel_runtime::{ErrorKind, kernel};

kernel! {
    fn minus(a, b) { a - b }

    kernel Halved(a: [i32; n]) -> (out: [i32; n]);
    domain { [i]: 0 <= i < n };
    unique out[abs(a[i]) % 2] = a[i];

    kernel Differences(a: [i32; n]) -> (out: i32);
    domain { [i]: 0 <= i < n };
    out = reduce(i, a[i], 0, minus);

    kernel Permute(a: [i32; n], to: [i32; n]) -> (out: [i32; n]);
    domain { [i]: 0 <= i < n };
    unique out[to[i]] = a[i];

    kernel Positive(a: [i32; n]) -> (kept: [i32; n], count: i32);
    domain { [i]: 0 <= i < n };
    if a[i] > 0 {
        let place = atomic count += 1;
        unique kept[place] = a[i];
    }
}

#[test]
fn a_broken_promise_is_named() -> Outcome {
    on_each_backend(|queue| {
        assert_fails(Halved::auto_test(queue, 100), ErrorKind::Fault, &["`out", "unique"]);
        assert_fails(Differences::auto_test(queue, 100), ErrorKind::Fault, &["not associative"]);
        Ok(())
    })
}

#[test]
fn the_order_that_a_promise_leaves_open_is_no_error() -> Outcome {
    on_each_backend(|queue| {
        Permute::auto_test(queue, 50_000)?;
        Positive::auto_test(queue, 50_000).map(drop)
    })
}

//! A gather, whose indices are checked on the device.

operator! {
    mathematics {
        pub kernel Gather(a: [f32; m], ix: [i32; n]) -> (out: [f32; n]);

        domain { [i]: 0 <= i < n };

        out[i] = a[ix[i]];
    }
}

//! The triad of the STREAM benchmark.

operator! {
    mathematics {
        pub kernel Triad(alpha: f32, a: [f32; n], b: [f32; n]) -> (out: [f32; n]);

        domain { [i]: 0 <= i < n };

        out[i] = a[i] + alpha * b[i];
    }
}

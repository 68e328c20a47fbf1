//! The dot product of two vectors.

operator! {
    mathematics {
        pub kernel Dot(a: [f32; n], b: [f32; n]) -> (out: f32);

        domain { [i]: 0 <= i < n };

        out = sum(i, a[i] * b[i]);
    }
}

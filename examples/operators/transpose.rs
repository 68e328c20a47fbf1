//! The transpose of a matrix.

operator! {
    mathematics {
        pub kernel Transpose(a: [f32; m, n]) -> (out: [f32; n, m]);

        domain { [i, j]: 0 <= i < m and 0 <= j < n };

        out[j, i] = a[i, j];
    }
}

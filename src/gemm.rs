//! The product of two matrices.

operator! {
    mathematics {
        pub kernel Gemm(a: [f32; M, L], b: [f32; L, N]) -> (c: [f32; M, N]);

        domain { [i, j, k]: 0 <= i < M and 0 <= j < N and 0 <= k < L };

        c[i, j] = sum(k, a[i, k] * b[k, j]);
    }
}

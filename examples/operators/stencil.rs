//! The 7-point Laplacian at the interior points of a cubic grid.

operator! {
    mathematics {
        pub kernel Stencil(u: [f32; n + 2, n + 2, n + 2]) -> (out: [f32; n, n, n]);

        domain { [i, j, k]: 0 <= i, j, k < n };

        out[i, j, k] = u[i, j + 1, k + 1] + u[i + 2, j + 1, k + 1]
            + u[i + 1, j, k + 1] + u[i + 1, j + 2, k + 1]
            + u[i + 1, j + 1, k] + u[i + 1, j + 1, k + 2]
            - 6.0 * u[i + 1, j + 1, k + 1];
    }
}

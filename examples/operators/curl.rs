//! The curl of a field on a staggered cubic grid, as in a finite-difference Maxwell solver.

operator! {
    mathematics {
        pub kernel Curl(
            x: [f32; n + 1, n + 1, n + 1], y: [f32; n + 1, n + 1, n + 1],
            z: [f32; n + 1, n + 1, n + 1]
        ) -> (cx: [f32; n, n, n], cy: [f32; n, n, n], cz: [f32; n, n, n]);

        domain { [i, j, k]: 0 <= i, j, k < n };

        cx[i, j, k] = z[i, j + 1, k] - z[i, j, k] - (y[i, j, k + 1] - y[i, j, k]);
        cy[i, j, k] = x[i, j, k + 1] - x[i, j, k] - (z[i + 1, j, k] - z[i, j, k]);
        cz[i, j, k] = y[i + 1, j, k] - y[i, j, k] - (x[i, j + 1, k] - x[i, j, k]);
    }
}

//! The physical gradient on spectral elements with six nodes on each axis.

operator! {
    mathematics {
        /// `J` holds each node's 3 × 3 inverse Jacobian, by rows.
        pub kernel Gradient(u: [f64; K, 6, 6, 6], J: [f64; 9, K, 6, 6, 6], D: [f64; 6, 6])
            -> (ux: [f64; K, 6, 6, 6], uy: [f64; K, 6, 6, 6], uz: [f64; K, 6, 6, 6]);

        domain { [e, i, j, k, m]: 0 <= e < K and 0 <= i, j, k, m < 6 };

        ur(a, b, c) := sum(m, D[a, m] * u[e, m, b, c]);
        us(a, b, c) := sum(m, D[b, m] * u[e, a, m, c]);
        ut(a, b, c) := sum(m, D[c, m] * u[e, a, b, m]);
        along(x) := J[3 * x, e, i, j, k] * ur(i, j, k) + J[3 * x + 1, e, i, j, k] * us(i, j, k)
            + J[3 * x + 2, e, i, j, k] * ut(i, j, k);
        ux[e, i, j, k] = along(0);
        uy[e, i, j, k] = along(1);
        uz[e, i, j, k] = along(2);
    }
}

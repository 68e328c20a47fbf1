//! The 3D spectral-element Laplacian with 4 to 12 nodes on each axis.

operator! {
    mathematics {
        /// `G` holds the upper triangle of each node's symmetric metric, by rows.
        pub kernel Laplacian<T in [f32, f64], N in [4, 5, 6, 7, 8, 9, 10, 11, 12]>(
            u: [T; K, N, N, N], G: [T; 6, K, N, N, N], D: [T; N, N]
        ) -> (lap: [T; K, N, N, N]);

        domain { [e, i, j, k, m, o]: 0 <= e < K and 0 <= i, j, k, m, o < N };

        ur(a, b, c) := sum(o, D[a, o] * u[e, o, b, c]);
        us(a, b, c) := sum(o, D[b, o] * u[e, a, o, c]);
        ut(a, b, c) := sum(o, D[c, o] * u[e, a, b, o]);
        Gr(a, b, c) := G[0, e, a, b, c] * ur(a, b, c) + G[1, e, a, b, c] * us(a, b, c)
            + G[2, e, a, b, c] * ut(a, b, c);
        Gs(a, b, c) := G[1, e, a, b, c] * ur(a, b, c) + G[3, e, a, b, c] * us(a, b, c)
            + G[4, e, a, b, c] * ut(a, b, c);
        Gt(a, b, c) := G[2, e, a, b, c] * ur(a, b, c) + G[4, e, a, b, c] * us(a, b, c)
            + G[5, e, a, b, c] * ut(a, b, c);
        lapr(a, b, c) := sum(m, D[m, a] * Gr(m, b, c));
        laps(a, b, c) := sum(m, D[m, b] * Gs(a, m, c));
        lapt(a, b, c) := sum(m, D[m, c] * Gt(a, b, m));
        lap[e, i, j, k] = lapr(i, j, k) + laps(i, j, k) + lapt(i, j, k);
    }
}

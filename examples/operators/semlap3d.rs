//! The 3D spectral-element Laplacian with eight nodes on each axis.

operator! {
    mathematics {
        /// `G` holds the upper triangle of each node's symmetric metric, by rows.
        pub kernel SemLap3d<T in [f32, f64]>(
            u: [T; K, 8, 8, 8], G: [T; 6, K, 8, 8, 8], D: [T; 8, 8]
        ) -> (lap: [T; K, 8, 8, 8]);

        domain { [e, i, j, k, m, o]: 0 <= e < K and 0 <= i, j, k, m, o < 8 };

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

    transforms gpu {
        split_iname(e, size_of(T) / 4, outer_tag = g.0, inner_tag = l.auto);
        tag_inames(i: unr, j: l.auto, k: l.auto, m: unr, o: unr);
        pass_by_value(D);
        precompute(laps, line = b);
        precompute(lapt, line = c);
        precompute([Gr, Gs, Gt], line = a);
        precompute(us, line = b);
        precompute(ut, line = c);
        add_prefetch(u[e, :, :, :]);
    }

    transforms cpu {
        split_iname(e, 16, outer_tag = g.0);
        precompute([Gr, Gs, Gt]);
        // As many as fill a vector of 64 bytes.
        let rows = 8 / size_of(T);
        split_iname(Gr_b, rows);
        join_inames([Gr_b_inner, Gr_c], bc, tag = vec);
        split_iname(j, rows);
        join_inames([j_inner, k], jk, tag = vec);
        tag_inames(m: unr, o: unr);
    }
}

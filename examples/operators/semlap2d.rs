//! The 2D spectral-element Laplacian.

operator! {
    mathematics {
        /// `G` holds the three distinct entries of each node's symmetric metric.
        pub kernel SemLap2d(u: [f32; K, 8, 8], G: [f32; 3, K, 8, 8], D: [f32; 8, 8])
            -> (lap: [f32; K, 8, 8]);

        domain { [e, i, j, m, o]: 0 <= e < K and 0 <= i, j, m, o < 8 };

        ur(a, b) := sum(o, D[a, o] * u[e, o, b]);
        us(a, b) := sum(o, D[b, o] * u[e, a, o]);
        Gr(a, b) := G[0, e, a, b] * ur(a, b) + G[1, e, a, b] * us(a, b);
        Gs(a, b) := G[1, e, a, b] * ur(a, b) + G[2, e, a, b] * us(a, b);
        lapr(a, b) := sum(m, D[m, a] * Gr(m, b));
        laps(a, b) := sum(m, D[m, b] * Gs(a, m));
        lap[e, i, j] = lapr(i, j) + laps(i, j);
    }

    transforms gpu {
        split_iname(e, 16, outer_tag = g.0, inner_tag = l.auto);
        tag_inames(i: unr, j: l.auto, m: unr, o: unr);
        pass_by_value(D);
        precompute(laps, line = b);
        precompute([Gr, Gs], line = a);
        precompute(us, line = b);
        add_prefetch(u[e, :, :]);
        add_prefetch(G, [0, 2], early = true);
    }

    transforms cpu {
        split_iname(e, 128, outer_tag = g.0);
        precompute([Gr, Gs]);
        join_inames([Gr_a, Gr_b], ab, tag = vec);
        join_inames([i, j], ij, tag = vec);
        tag_inames(m: unr, o: unr);
        stream_stores(lap);
    }
}

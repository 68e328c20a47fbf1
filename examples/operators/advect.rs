//! The advection term of the Navier-Stokes equations on spectral elements.

operator! {
    mathematics {
        /// `G` holds each node's 3 × 3 inverse Jacobian, by rows.
        pub kernel Advect(
            u: [f32; K, 8, 8, 8], v: [f32; K, 8, 8, 8], w: [f32; K, 8, 8, 8],
            G: [f32; 9, K, 8, 8, 8], D: [f32; 8, 8]
        ) -> (Nu: [f32; K, 8, 8, 8], Nv: [f32; K, 8, 8, 8], Nw: [f32; K, 8, 8, 8]);

        domain { [e, i, j, k, m]: 0 <= e < K and 0 <= i, j, k, m < 8 };

        Vr(a, b, c) := G[0, e, a, b, c] * u[e, a, b, c] + G[1, e, a, b, c] * v[e, a, b, c]
            + G[2, e, a, b, c] * w[e, a, b, c];
        Vs(a, b, c) := G[3, e, a, b, c] * u[e, a, b, c] + G[4, e, a, b, c] * v[e, a, b, c]
            + G[5, e, a, b, c] * w[e, a, b, c];
        Vt(a, b, c) := G[6, e, a, b, c] * u[e, a, b, c] + G[7, e, a, b, c] * v[e, a, b, c]
            + G[8, e, a, b, c] * w[e, a, b, c];

        ur(a, b, c) := sum(m, D[a, m] * u[e, m, b, c]);
        us(a, b, c) := sum(m, D[b, m] * u[e, a, m, c]);
        ut(a, b, c) := sum(m, D[c, m] * u[e, a, b, m]);
        vr(a, b, c) := sum(m, D[a, m] * v[e, m, b, c]);
        vs(a, b, c) := sum(m, D[b, m] * v[e, a, m, c]);
        vt(a, b, c) := sum(m, D[c, m] * v[e, a, b, m]);
        wr(a, b, c) := sum(m, D[a, m] * w[e, m, b, c]);
        ws(a, b, c) := sum(m, D[b, m] * w[e, a, m, c]);
        wt(a, b, c) := sum(m, D[c, m] * w[e, a, b, m]);

        Nu[e, i, j, k] = Vr(i, j, k) * ur(i, j, k) + Vs(i, j, k) * us(i, j, k)
            + Vt(i, j, k) * ut(i, j, k);
        Nv[e, i, j, k] = Vr(i, j, k) * vr(i, j, k) + Vs(i, j, k) * vs(i, j, k)
            + Vt(i, j, k) * vt(i, j, k);
        Nw[e, i, j, k] = Vr(i, j, k) * wr(i, j, k) + Vs(i, j, k) * ws(i, j, k)
            + Vt(i, j, k) * wt(i, j, k);
    }

    transforms gpu {
        tag_inames(e: g.0, i: l.auto, j: l.auto, k: l.auto, m: unr);
        group_size(128);
        add_prefetch([u, v, w], [1, 2, 3]);
        add_prefetch(D);
    }

    transforms cpu {
        split_iname(e, 16, outer_tag = g.0);
        split_iname(j, 2);
        join_inames([j_inner, k], jk, tag = vec);
        tag_inames(m: unr);
        prioritize_loops(e_inner, j_outer, i);
    }
}

//! The volume term of a discontinuous Galerkin method for acoustics on tetrahedra.

operator! {
    mathematics {
        /// `DrDsDt` holds the differentiation matrices, and `dx`, `dy` and `dz` each element's
        /// metric, both padded from three reference axes to four.
        pub kernel DgVolume(
            u: [f32; K, 20], v: [f32; K, 20], w: [f32; K, 20], p: [f32; K, 20],
            DrDsDt: [f32; 20, 20, 4], dx: [f32; K, 4], dy: [f32; K, 4], dz: [f32; K, 4]
        ) -> (rhsu: [f32; K, 20], rhsv: [f32; K, 20], rhsw: [f32; K, 20], rhsp: [f32; K, 20]);

        domain { [k, n, m, c]: 0 <= k < K and 0 <= n, m < 20 and 0 <= c < 4 };

        du(a, b) := sum(m, DrDsDt[a, m, b] * u[k, m]);
        dv(a, b) := sum(m, DrDsDt[a, m, b] * v[k, m]);
        dw(a, b) := sum(m, DrDsDt[a, m, b] * w[k, m]);
        dp(a, b) := sum(m, DrDsDt[a, m, b] * p[k, m]);
        rhsu[k, n] = sum(c, dx[k, c] * dp(n, c));
        rhsv[k, n] = sum(c, dy[k, c] * dp(n, c));
        rhsw[k, n] = sum(c, dz[k, c] * dp(n, c));
        rhsp[k, n] = sum(c, dx[k, c] * du(n, c) + dy[k, c] * dv(n, c) + dz[k, c] * dw(n, c));
    }

    transforms gpu {
        split_iname(k, 64, outer_tag = g.0, inner_tag = l.0);
        split_iname(n, 4, inner_tag = unr);
        fuse_loops(n_outer);
        precompute([du, dv, dw, dp], [n_inner, b], default_tag = unr);
        tag_inames(m: unr, c: unr);
        add_prefetch(DrDsDt[:, :, :]);
        add_prefetch([dx, dy, dz], [1]);
        add_prefetch([u, v, w, p], [1]);
        buffer_array([rhsu, rhsv, rhsw, rhsp], [k_inner, n]);
    }

    transforms cpu {
        auto;
    }
}

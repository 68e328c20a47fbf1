//! The kernels of a conjugate-gradient iteration. Its scalars stay on the device.

use kernel_runtime::kernel;

kernel! {
    /// The values of `p` at the nodes of each element.
    kernel Gather<N in [4, 6, 8, 10]>(p: [f64; n], nodes: [u32; K, N, N, N])
        -> (u: [f64; K, N, N, N]);

    domain { [e, a, b, c]: 0 <= e < K and 0 <= a, b, c < N };

    u[e, a, b, c] = p[nodes[e, a, b, c]];

    /// Applies each element's stiffness matrix.
    kernel Laplacian<N in [4, 6, 8, 10]>(
        u: [f64; K, N, N, N], G: [f64; 6, K, N, N, N], D: [f64; N, N]
    ) -> (v: [f64; K, N, N, N]);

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
    wr(a, b, c) := sum(m, D[m, a] * Gr(m, b, c));
    ws(a, b, c) := sum(m, D[m, b] * Gs(a, m, c));
    wt(a, b, c) := sum(m, D[m, c] * Gt(a, b, m));
    v[e, i, j, k] = wr(i, j, k) + ws(i, j, k) + wt(i, j, k);

    /// Puts each element's part of `Ap` at the start of the work array. The energies add up
    /// to `p · Ap`.
    pub kernel Stiffness<N in [4, 6, 8, 10]>(
        p: [f64; n], nodes: [u32; K, N, N, N], G: [f64; 6, K, N, N, N], D: [f64; N, N],
        w: mut [f64; l]
    ) -> (energy: [f64; K]);

    domain { [e, i, j, k]: 0 <= e < K and 0 <= i, j, k < N };
    assume K * N * N * N <= l;

    let u = Gather(p, nodes);
    let v = Laplacian(u, G, D);
    copy(a, b, c) := ((e * N + a) * N + b) * N + c;
    w[copy(i, j, k)] = v[e, i, j, k];
    energy[e] = sum([i, j, k], u[e, i, j, k] * w[copy(i, j, k)]);

    transforms gpu {
        assignment_to_subst(v, u);
        tag_inames(e: g.0, i: unr, j: l.auto, k: l.auto, m: unr, o: unr);
        pass_by_value(D);
        precompute(ws, line = b);
        precompute(wt, line = c);
        precompute([Gr, Gs, Gt], line = a);
        precompute(us, line = b);
        precompute(ut, line = c);
        precompute(u);
    }

    transforms cpu {
        assignment_to_subst(v, u);
        split_iname(e, 8, outer_tag = g.0);
        tag_inames(k: vec, m: unr, o: unr);
        precompute([Gr, Gs, Gt]);
        tag_inames(Gr_c: vec);
        precompute(u);
        add_prefetch(D[:, :], within = Gr);
        tag_array_axes(D_fetch, [f, f]);
    }

    pub kernel Total(terms: [f64; n]) -> (total: f64);

    domain { [i]: 0 <= i < n };

    total = sum(i, terms[i]);

    /// Sums the copies of each junction into the end of the work array.
    pub kernel Junctions(w: mut [f64; l], starts: [i32; n + 1], copies: [u32; m]);

    domain { [s]: 0 <= s < n };
    domain { [c]: starts[s] <= c < starts[s + 1] };
    assume n <= l;

    let total[s] = sum(c, w[copies[c]]);
    w[l - n + s] = total[s];

    /// Assembles `Ap` from the work array, updates the residual, and gives the new `r · M⁻¹r`.
    pub kernel Residual(
        r: mut [f64; n], w: [f64; l], pairs: [u32x2; n], inverse: [f64; n],
        rho: [f64], curvature: [f64], owned: usize
    ) -> (next_rho: f64);

    domain { [g]: 0 <= g < n };

    r[g] -= rho / curvature * (w[pairs[g].s0] + w[pairs[g].s1]);
    next_rho = sum(g, (g < owned) * r[g] * inverse[g] * r[g]);

    transforms gpu {
        split_iname(g, 1024, outer_tag = g.0);
        split_iname(g_inner, 256, outer_tag = unr, inner_tag = l.0);
    }

    transforms cpu {
        split_iname(g, 2048, outer_tag = g.0);
        split_iname(g_inner, 8, inner_tag = vec, within = next_rho);
    }

    /// Steps along `p`, and then turns it. The boundary nodes, which come last, are left alone.
    pub kernel Advance(
        x: mut [f64; m], p: mut [f64; m], r: [f64; n], inverse: [f64; n],
        rho: [f64], curvature: [f64], next_rho: [f64]
    );

    domain { [g]: 0 <= g < n };
    assume n <= m;

    x[g] += rho / curvature * p[g];
    p[g] = inverse[g] * r[g] + next_rho / rho * p[g];
}

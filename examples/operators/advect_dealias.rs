//! The advection term, evaluated on a finer grid and projected back.

operator! {
    mathematics {
        /// `I` interpolates to the fine grid, where `G` and `D` apply, and `V` projects back.
        pub kernel AdvectDealias(
            u: [f32; K, 8, 8, 8], v: [f32; K, 8, 8, 8], w: [f32; K, 8, 8, 8],
            G: [f32; 9, K, 12, 12, 12], D: [f32; 12, 12], I: [f32; 12, 8], V: [f32; 8, 12]
        ) -> (INu: [f32; K, 8, 8, 8], INv: [f32; K, 8, 8, 8], INw: [f32; K, 8, 8, 8]);

        domain { [e, i, j, k, o, m]: 0 <= e < K and 0 <= i, j, k, o < 8 and 0 <= m < 12 };

        u1(a, b, c) := sum(o, I[c, o] * u[e, a, b, o]);
        u2(a, b, c) := sum(o, I[b, o] * u1(a, o, c));
        Iu(a, b, c) := sum(o, I[a, o] * u2(o, b, c));
        v1(a, b, c) := sum(o, I[c, o] * v[e, a, b, o]);
        v2(a, b, c) := sum(o, I[b, o] * v1(a, o, c));
        Iv(a, b, c) := sum(o, I[a, o] * v2(o, b, c));
        w1(a, b, c) := sum(o, I[c, o] * w[e, a, b, o]);
        w2(a, b, c) := sum(o, I[b, o] * w1(a, o, c));
        Iw(a, b, c) := sum(o, I[a, o] * w2(o, b, c));

        Vr(a, b, c) := G[0, e, a, b, c] * Iu(a, b, c) + G[1, e, a, b, c] * Iv(a, b, c)
            + G[2, e, a, b, c] * Iw(a, b, c);
        Vs(a, b, c) := G[3, e, a, b, c] * Iu(a, b, c) + G[4, e, a, b, c] * Iv(a, b, c)
            + G[5, e, a, b, c] * Iw(a, b, c);
        Vt(a, b, c) := G[6, e, a, b, c] * Iu(a, b, c) + G[7, e, a, b, c] * Iv(a, b, c)
            + G[8, e, a, b, c] * Iw(a, b, c);

        Iur(a, b, c) := sum(m, D[a, m] * Iu(m, b, c));
        Ius(a, b, c) := sum(m, D[b, m] * Iu(a, m, c));
        Iut(a, b, c) := sum(m, D[c, m] * Iu(a, b, m));
        Ivr(a, b, c) := sum(m, D[a, m] * Iv(m, b, c));
        Ivs(a, b, c) := sum(m, D[b, m] * Iv(a, m, c));
        Ivt(a, b, c) := sum(m, D[c, m] * Iv(a, b, m));
        Iwr(a, b, c) := sum(m, D[a, m] * Iw(m, b, c));
        Iws(a, b, c) := sum(m, D[b, m] * Iw(a, m, c));
        Iwt(a, b, c) := sum(m, D[c, m] * Iw(a, b, m));

        Nu(a, b, c) := Vr(a, b, c) * Iur(a, b, c) + Vs(a, b, c) * Ius(a, b, c)
            + Vt(a, b, c) * Iut(a, b, c);
        Nv(a, b, c) := Vr(a, b, c) * Ivr(a, b, c) + Vs(a, b, c) * Ivs(a, b, c)
            + Vt(a, b, c) * Ivt(a, b, c);
        Nw(a, b, c) := Vr(a, b, c) * Iwr(a, b, c) + Vs(a, b, c) * Iws(a, b, c)
            + Vt(a, b, c) * Iwt(a, b, c);

        Nu1(a, b, c) := sum(m, V[a, m] * Nu(m, b, c));
        Nu2(a, b, c) := sum(m, V[b, m] * Nu1(a, m, c));
        Nv1(a, b, c) := sum(m, V[a, m] * Nv(m, b, c));
        Nv2(a, b, c) := sum(m, V[b, m] * Nv1(a, m, c));
        Nw1(a, b, c) := sum(m, V[a, m] * Nw(m, b, c));
        Nw2(a, b, c) := sum(m, V[b, m] * Nw1(a, m, c));
        INu[e, i, j, k] = sum(m, V[k, m] * Nu2(i, j, m));
        INv[e, i, j, k] = sum(m, V[k, m] * Nv2(i, j, m));
        INw[e, i, j, k] = sum(m, V[k, m] * Nw2(i, j, m));
    }

    transforms gpu {
        tag_inames(e: g.0, i: l.auto, j: l.auto, k: vec, m: unr, o: unr);
        pass_by_value(D, I, V);
        // One derivative at a time, so that two fine grids of each field fit in local memory.
        split_terms(Nu, [Nur, Nurs, _], running = true);
        split_terms(Nv, [Nvr, Nvrs, _], running = true);
        split_terms(Nw, [Nwr, Nwrs, _], running = true);
        precompute([Nu2, Nv2, Nw2], line = b);
        precompute([Nu1, Nv1, Nw1], line = a);
        precompute([Nu, Nv, Nw], line = a);
        precompute([Nurs, Nvrs, Nwrs], line = a);
        precompute([Iut, Ivt, Iwt], line = c);
        precompute([Nur, Nvr, Nwr], line = a);
        precompute([Ius, Ivs, Iws], line = b);
        precompute([Iu, Iv, Iw], line = a);
        precompute([u2, v2, w2], line = b);
        precompute([u1, v1, w1], line = c);
        add_prefetch([u, v, w], [3]);
        // Unrolled whole, these two would keep all of D in registers.
        tag_inames(Ius_b: for);
        split_iname(Iut_c, 4, inner_tag = unr);
    }

    transforms cpu {
        auto;
    }
}

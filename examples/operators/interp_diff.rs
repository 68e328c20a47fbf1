//! Interpolation to a finer grid, a pointwise product there, and projection back.

operator! {
    mathematics {
        /// (V ⊗ V ⊗ V)(P ∘ (I ⊗ I ⊗ I)u) on each element.
        pub kernel InterpDiff(
            u: [f32; K, 8, 8, 8], P: [f32; K, 12, 12, 12], I: [f32; 12, 8], V: [f32; 8, 12]
        ) -> (Pu: [f32; K, 8, 8, 8]);

        domain { [e, i, j, k, o, m]: 0 <= e < K and 0 <= i, j, k, o < 8 and 0 <= m < 12 };

        u1(a, b, c) := sum(o, I[c, o] * u[e, a, b, o]);
        u2(a, b, c) := sum(o, I[b, o] * u1(a, o, c));
        Iu(a, b, c) := sum(o, I[a, o] * u2(o, b, c));
        p(a, b, c) := P[e, a, b, c] * Iu(a, b, c);
        p1(a, b, c) := sum(m, V[a, m] * p(m, b, c));
        p2(a, b, c) := sum(m, V[b, m] * p1(a, m, c));
        Pu[e, i, j, k] = sum(m, V[k, m] * p2(i, j, m));
    }

    transforms gpu {
        split_iname(e, 2, outer_tag = g.0, inner_tag = ilp);
        tag_inames(i: l.auto, j: l.auto, k: vec, m: unr, o: unr);
        pass_by_value(I, V);
        precompute(p2, line = b);
        precompute(p1, line = a);
        precompute(p, line = a);
        precompute(u2, line = b);
        precompute(u1, line = c);
        add_prefetch(u, [3]);
        add_prefetch(P, [1]);
        warm_cache(P);
    }

    transforms cpu {
        auto;
    }
}

//! One small matrix applied to many vectors.

operator! {
    mathematics {
        pub kernel Matvec(d: [f32; 36, 36], f: [f32; K, 36]) -> (result: [f32; K, 36]);

        domain { [k, i, j]: 0 <= k < K and 0 <= i, j < 36 };

        result[k, i] = sum(j, d[i, j] * f[k, j]);
    }

    transforms gpu {
        split_iname(k, 160, outer_tag = g.0);
        split_iname(k_inner, 32, outer_tag = ilp, inner_tag = l.0);
        split_iname(i, 12, outer_tag = l.1, inner_tag = ilp);
        split_iname(j, 4, inner_tag = unr);
        prioritize_loops(i_inner, k_inner_outer);
        add_prefetch(d[:, :]);
        add_prefetch(f, [k_inner, j]);
        buffer_array(result, [k_inner, i]);
    }

    transforms cpu {
        auto;
    }
}

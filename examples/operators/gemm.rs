//! The product of two matrices.

operator! {
    mathematics {
        pub kernel Gemm(a: [f32; M, L], b: [f32; L, N]) -> (c: [f32; M, N]);

        domain { [i, j, k]: 0 <= i < M and 0 <= j < N and 0 <= k < L };

        c[i, j] = sum(k, a[i, k] * b[k, j]);
    }

    transforms gpu {
        split_iname(i, 64, outer_tag = g.1);
        split_iname(j, 128, outer_tag = g.0);
        split_iname(k, 16, inner_tag = unr);
        add_prefetch(a, [i_inner, k_inner]);
        tag_array_axes(a_fetch, [f, f]);
        add_prefetch(b, [k_inner, j_inner]);
        split_iname(i_inner, 32, outer_tag = ilp);
        split_iname(i_inner_inner, 4, outer_tag = l.1, inner_tag = ilp);
        split_iname(j_inner, 64, outer_tag = ilp);
        split_iname(j_inner_inner, 4, outer_tag = l.0, inner_tag = vec);
    }

    transforms cpu {
        auto;
    }
}

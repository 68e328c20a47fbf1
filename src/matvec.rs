//! One small matrix applied to many vectors.

operator! {
    mathematics {
        pub kernel Matvec(d: [f32; 36, 36], f: [f32; K, 36]) -> (result: [f32; K, 36]);

        domain { [k, i, j]: 0 <= k < K and 0 <= i, j < 36 };

        result[k, i] = sum(j, d[i, j] * f[k, j]);
    }
}

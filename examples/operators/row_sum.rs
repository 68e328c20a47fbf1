//! The sum of each of a matrix's rows.

operator! {
    mathematics {
        pub kernel RowSum(a: [f32; m, n]) -> (out: [f32; m]);

        domain { [i, j]: 0 <= i < m and 0 <= j < n };

        out[i] = sum(j, a[i, j]);
    }
}

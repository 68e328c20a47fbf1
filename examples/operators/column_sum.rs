//! The sum of each of a matrix's columns.

operator! {
    mathematics {
        pub kernel ColumnSum(a: [f32; m, n]) -> (out: [f32; n]);

        domain { [i, j]: 0 <= i < m and 0 <= j < n };

        out[j] = sum(i, a[i, j]);
    }
}

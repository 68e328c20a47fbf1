//! The distance from each of one set of points to each of another.

operator! {
    mathematics {
        pub kernel Distances(x: [f32; n, 3], y: [f32; m, 3]) -> (r: [f32; n, m]);

        domain { [i, j, c]: 0 <= i < n and 0 <= j < m and 0 <= c < 3 };

        r[i, j] = sqrt(sum(c, (x[i, c] - y[j, c]) * (x[i, c] - y[j, c])));
    }
}

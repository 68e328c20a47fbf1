//! The workloads, with no schedules.

kernel_runtime::kernel! {
    pub kernel Copy(a: [f32; n]) -> (b: [f32; n]);
    domain { [i]: 0 <= i < n };
    b[i] = a[i];

    pub kernel Cumsum<T in [f32, f64]>(a: [T; n]) -> (s: [T; n]);
    domain { [i, j]: 0 <= j <= i < n };
    s[i] = sum(j, a[j]);

    pub kernel Rows(a: [f32; m, n]) -> (s: [f32; m, n]);
    domain { [r, i, j]: 0 <= r < m and 0 <= j <= i < n };
    s[r, i] = sum(j, a[r, j]);

    pub kernel Columns(a: [f32; n, m]) -> (s: [f32; n, m]);
    domain { [i, j, c]: 0 <= j <= i < n and 0 <= c < m };
    s[i, c] = sum(j, a[j, c]);

    fn segmented(a, b) { (if b.1 { b.0 } else { a.0 + b.0 }, a.1 | b.1) }
    pub kernel Segments(a: [f32; n], first: [bool; n]) -> (s: [f32; n]);
    domain { [i, j]: 0 <= j <= i < n };
    s[i] = reduce(j, (a[j], first[j]), (0, false), segmented).0;

    pub kernel Bin(cell: [i32; n], cells: usize) -> (start: [i32; cells + 1], order: [i32; n]);
    domain { [i, c, d, e]: 0 <= i < n and 0 <= d < c <= cells and 0 <= c and 0 <= e < cells };
    let count[e]: i32 = 0;
    let slot = atomic count[cell[i]] += 1;
    start[c] = sum(d, count[d]);
    unique order[start[cell[i]] + slot] = i;

    pub kernel Compact(a: [f32; n], kept: mut [f32; n]) -> (count: i32);
    domain { [i, j]: 0 <= i < n and 0 <= j < i };
    for i {
        let place = sum(j, (a[j] > 0) as i32);
        if a[i] > 0 { unique kept[place] = a[i]; }
        if i == n - 1 { count = place + (a[i] > 0); }
    }

    pub kernel Newton(a: [f64; n], cap: usize) -> (x: [f64; n]);
    domain { [i, k]: 0 <= i < n and 0 <= k < cap };
    for i {
        let root = a[i];
        for k {
            let change = (root * root * root - a[i]) / (3 * root * root);
            root -= change;
            if abs(change) < 1e-12 { break; }
        }
        x[i] = root;
    }
}

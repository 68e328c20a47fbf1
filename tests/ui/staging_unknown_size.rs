kernel_runtime::kernel! {
    kernel MatVec(a: [f32; n, m], x: [f32; m]) -> (y: [f32; n]);
    domain { [i, j]: 0 <= i < n and 0 <= j < m };
    y[i] = sum(j, a[i, j] * x[j]);
    transforms {
        split_iname(i, 64, outer_tag = g.0, inner_tag = l.0);
        add_prefetch(x, [j]);
    }
}

fn main() {}

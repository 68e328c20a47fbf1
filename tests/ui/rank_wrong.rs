kernel_runtime::kernel! {
    kernel K(a: [f32; n, m]) -> (out: [f32; n]);
    domain { [i, k]: 0 <= i < n and 0 <= k < m };
    out[i] = a[i];
}

fn main() {}

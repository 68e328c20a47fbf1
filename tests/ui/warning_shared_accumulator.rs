#![deny(warnings)]

kernel_runtime::kernel! {
    pub kernel K(a: [f32; n, m]) -> (out: [f32; n]);
    domain { [i, k]: 0 <= i < n and 0 <= k < m };
    let acc = 0.0;
    acc += a[i, k];
    out[i] = acc;
}

fn main() {}

kernel_runtime::kernel! {
    const W = [0.25, 0.5, 0.25];

    kernel Smooth(a: [f32; n + 3]) -> (out: [f32; n]);
    domain { [i, k]: 0 <= i < n and 0 <= k <= 3 };
    out[i] = sum(k, W[k] * a[i + k]);
}

fn main() {}

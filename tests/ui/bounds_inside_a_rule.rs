kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    slope(p) := a[p + 1] - a[p];
    out[i] = slope(i);
}

fn main() {}

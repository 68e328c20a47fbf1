kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    doubled = 2.0 * a[i];
    out[i] = a[i];
}

fn main() {}

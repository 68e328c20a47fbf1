kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    a[i] = 2.0 * a[i];
}

fn main() {}

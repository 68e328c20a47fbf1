kernel_runtime::kernel! {
    kernel K(a: [f32; n], b: [f32; m]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = a[i] + b[i];
}

fn main() {}

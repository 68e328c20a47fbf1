kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [e, i]: 0 <= e < n and 0 <= i < 4e+1 };
    out[e] = a[e];
}

fn main() {}

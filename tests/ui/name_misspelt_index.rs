kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [row]: 0 <= row < n };
    out[row] = a[rwo];
}

fn main() {}

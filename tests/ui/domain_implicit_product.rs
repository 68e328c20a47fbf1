kernel_runtime::kernel! {
    kernel K(n: usize) -> (out: [f32; 2*n]);
    domain { [i]: 0 <= i < 2n };
    out[i] = 1.0;
}

fn main() {}

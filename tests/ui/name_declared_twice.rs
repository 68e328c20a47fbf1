kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [n]: 0 <= n < 8 };
}

fn main() {}

kernel_runtime::kernel! {
    kernel K(a: &[f32], mut b: [f32; n]);
}

fn main() {}

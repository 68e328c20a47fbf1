kernel_runtime::kernel! {
    kernel K() -> (out: [f32; n]);
}

fn main() {}

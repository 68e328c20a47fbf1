kernel_runtime::kernel! {
    kernel K(a: [f32; n * m], n: usize, m: usize);
}

fn main() {}

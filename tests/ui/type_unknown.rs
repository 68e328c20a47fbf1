kernel_runtime::kernel! {
    kernel K(a: [float; n], order: [usize; n]);
}

fn main() {}

kernel_runtime::kernel! {
    kernel K(a: mut [f32; n]);
    for i in 0..n {
        a[i] = 0.0;
    }
}

fn main() {}

kernel_runtime::kernel! {
    kernel K(a: [f32; 1]) -> (out: f32) {
        out = a[0];
    }
}

fn main() {}

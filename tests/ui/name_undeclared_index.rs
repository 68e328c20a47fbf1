kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (total: f32);
    total = sum(k, a[k]);
}

fn main() {}

kernel_runtime::kernel! {
    kernel K(a: [f32; n, m], x: [f32; n]) -> (y: [f32; n]);
    y = einsum("ij,j->i", a, x);
}

fn main() {}

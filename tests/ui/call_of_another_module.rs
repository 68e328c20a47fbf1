mod operators {
    kernel_runtime::kernel! {
        pub kernel Ends(u: [f32; n]) -> (out: f32);
        assume n >= 2;
        out = u[0] + u[n - 1];
    }
}

kernel_runtime::kernel! {
    use operators::Ends;

    kernel K(u: [f32; 1]) -> (out: f32);
    out = Ends(u);
}

fn main() {}

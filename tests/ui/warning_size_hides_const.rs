#![deny(warnings)]
#![allow(dead_code, non_snake_case)]

const N: usize = 8;

kernel_runtime::kernel! {
    pub kernel Warned(a: [f32; M], b: [f32; N]);

    #[allow(size_hides_const)]
    pub kernel Allowed(a: [f32; N]);

    pub kernel Passed(a: [f32; N], N: usize);
}

fn main() {}

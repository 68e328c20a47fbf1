kernel_runtime::kernel! {
    kernel K(x: f32) -> (out: f32);
    fn square(y) { y * y }
    fn power16(y) { square(square(square(square(y)))) }
    out = power16(power16(power16(power16(power16(x)))));
}

fn main() {}

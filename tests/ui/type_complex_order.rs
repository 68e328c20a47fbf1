kernel_runtime::kernel! {
    kernel K(z: c32, w: c32) -> (smaller: bool);
    smaller = z < w;
}

fn main() {}

kernel_runtime::kernel! {
    kernel Shift(a: [f32; n + 1]) -> (b: [f32; n + 1], c: [f32; n]);
    domain { [i]: 0 <= i < n };
    b[i] = a[i];
    c[i] = b[i + 1];
    transforms {
        fuse_loops(i);
    }
}

fn main() {}

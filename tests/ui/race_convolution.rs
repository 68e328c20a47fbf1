kernel_runtime::kernel! {
    kernel Convolve(a: [f32; 8], b: [f32; 8]) -> (c: [f32; 15]);
    domain { [i, j]: 0 <= i, j < 8 };
    c[i + j] += a[i] * b[j];
    transforms {
        tag_inames(i: g.0, j: l.0);
    }
}

fn main() {}

kernel_runtime::kernel! {
    kernel Reverse(a: [f32; n]) -> (b: [f32; n], c: [f32; n]);
    domain { [i, j]: 0 <= i, j < n };
    b[i] = a[i];
    c[j] = b[n - 1 - j];
    transforms {
        tag_inames(i: g.0, j: g.0);
    }
}

fn main() {}

kernel_runtime::kernel! {
    kernel K<T in [i32, f32]>(a: mut [T; n]);
    domain { [i]: 0 <= i < n };
    a[i] = a[i] << 1;
}

fn main() {}

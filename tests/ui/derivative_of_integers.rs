kernel_runtime::kernel! {
    kernel Pick(a: [f32; n], at: [i32; m]) -> (out: [f32; m]);
    domain { [i]: 0 <= i < m };
    out[i] = a[at[i]];

    kernel Forward = jvp(Pick, wrt = [at]);
    kernel Many = batch(Pick, over = [ta]);
}

fn main() {}

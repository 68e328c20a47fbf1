kernel_runtime::kernel! {
    kernel Heat(u: mut [f32; n + 2], steps: usize);
    domain { [t, i]: 0 <= t < steps and 1 <= i <= n };
    for t {
        let change = u[i - 1] - 2.0 * u[i] + u[i + 1];
        u[i] += 0.1 * change;
    }
    transforms {
        split_iname(i, 64, outer_tag = g.0, inner_tag = l.0);
    }
}

fn main() {}

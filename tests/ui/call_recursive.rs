kernel_runtime::kernel! {
    kernel Ping(a: [f32; n]) -> (b: [f32; n]);
    b = Pong(a);

    kernel Pong(a: [f32; n]) -> (b: [f32; n]);
    b = Ping(a);
}

fn main() {}

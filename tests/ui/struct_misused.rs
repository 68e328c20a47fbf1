pub struct Outside {
    pub x: f64,
}

kernel_runtime::kernel! {
    #[repr(packed)]
    pub struct Particle { x: [f64; 3], mass: f64 }

    kernel Fields(p: [Particle; n]) -> (q: [Particle; n], total: f64);
    domain { [i]: 0 <= i < n };
    q[i].mass = p[i].weight;
    q[i] = Particle { x: p[i].x };
    total = sum(i, p[i]);
    total = p[i].x[3];

    kernel Foreign(p: [Outside; n], #[layout(fields)] a: [f64; n]);
}

fn main() {}

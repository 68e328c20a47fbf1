use kernel_runtime::{Array, Queue, kernel};

kernel! {
    /// The 2D spectral-element Laplacian.
    pub kernel SemLap(u: [f32; K, 8, 8], G: [f32; 3, K, 8, 8], D: [f32; 8, 8], K: usize)
        -> (lap: [f32; K, 8, 8]);

    domain { [e, i, j, m, o]: 0 <= e < K and 0 <= i, j, m, o < 8 };
    assume K >= 1;

    ur(a, b) := sum(o, D[a, o] * u[e, o, b]);
    us(a, b) := sum(o, D[b, o] * u[e, a, o]);
    Gux(a, b) := G$x[0, e, a, b] * ur(a, b) + G$x[1, e, a, b] * us(a, b);
    Guy(a, b) := G$y[1, e, a, b] * ur(a, b) + G$y[2, e, a, b] * us(a, b);
    lap[e, i, j] = sum(m, D[m, i] * Gux(m, j)) + sum(m, D[m, j] * Guy(i, m));

    transforms {
        tag_inames(e: g.0, i: l.0, j: l.1);
        add_prefetch(D[:, :]);
        add_prefetch(u[e, :, :]);
        precompute(ur(m, j), [m, j]);
        precompute(us(i, m), [i, m]);
        precompute(Gux(m, j), [m, j]);
        precompute(Guy(i, m), [i, m]);
        add_prefetch(G$x[:, e, :, :]);
        tag_inames(o: unr, m: unr);
    }
}

fn apply(k: usize, u: &[f32], g: &[f32], d: &[f32]) -> Result<Vec<f32>, kernel_runtime::Error> {
    let queue = Queue::new()?;
    let u = Array::from_slice(&queue, [k, 8, 8], u)?;
    let g = Array::from_slice(&queue, [3, k, 8, 8], g)?;
    let d = Array::from_slice(&queue, [8, 8], d)?;
    SemLap::launch(&queue, &u, &g, &d, k)?.to_vec()
}

/// Small whole numbers, so that `f32` sums are exact in any order.
fn data(len: usize, period: usize) -> Vec<f32> {
    (0..len).map(|n| (n * n % period) as f32 - 2.0).collect()
}

/// `Dᵀ G D u` for each element, with plain loops.
fn expected(k: usize, u: &[f32], g: &[f32], d: &[f32]) -> Vec<f32> {
    let mut lap = vec![0.0; u.len()];
    for (point, (e, a, b)) in (0..u.len()).map(|n| (n, (n / 64 * 64, n / 8 % 8, n % 8))) {
        let ur: f32 = (0..8).map(|o| d[a * 8 + o] * u[e + o * 8 + b]).sum();
        let us: f32 = (0..8).map(|o| d[b * 8 + o] * u[e + a * 8 + o]).sum();
        let [rr, rs, ss] = [0, 1, 2].map(|part| g[part * k * 64 + point]);
        for n in 0..8 {
            lap[e + n * 8 + b] += d[a * 8 + n] * (rr * ur + rs * us);
            lap[e + a * 8 + n] += d[b * 8 + n] * (rs * ur + ss * us);
        }
    }
    lap
}

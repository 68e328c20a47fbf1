//! The kernels that set up -Δu = f for a manufactured solution, and measure the error.

use kernel_runtime::kernel;

kernel! {
    /// The solution, and the source times the mass.
    pub kernel Manufacture(x: [f64; 3, l], mass: [f64; l]) -> (exact: [f64; l], load: [f64; l]);

    domain { [c]: 0 <= c < l };

    exact[c] = cos(PI * x[0, c]) * sin(PI * x[1, c] + 1.0) * exp(x[2, c]);
    load[c] = mass[c] * (2.0 * PI * PI - 1.0) * exact[c];

    /// The first guess: zero, but for the Dirichlet values.
    pub kernel Guess(exact: [f64; l], boundary: [u32; b], n: usize) -> (x: [f64; n + b]);

    domain { [g]: 0 <= g < b };

    x[n + g] = exact[boundary[g]];

    /// The diagonal of each element's stiffness matrix.
    pub kernel Diagonal(G: [f64; 6, K, n, n, n], D: [f64; n, n]) -> (diagonal: [f64; K, n, n, n]);

    domain { [e, i, j, k, m]: 0 <= e < K and 0 <= i, j, k, m < n };

    along := D[m, i] * D[m, i] * G[0, e, m, j, k] + D[m, j] * D[m, j] * G[3, e, i, m, k]
        + D[m, k] * D[m, k] * G[5, e, i, j, m];
    across := D[i, i] * D[j, j] * G[1, e, i, j, k] + D[i, i] * D[k, k] * G[2, e, i, j, k]
        + D[j, j] * D[k, k] * G[4, e, i, j, k];
    diagonal[e, i, j, k] = sum(m, along) + 2.0 * across;

    /// Assembles the diagonal from the work array, and inverts it.
    pub kernel Jacobi(w: [f64; l], pairs: [u32x2; n]) -> (inverse: [f64; n]);

    domain { [g]: 0 <= g < n };

    inverse[g] = 1.0 / (w[pairs[g].s0] + w[pairs[g].s1]);

    /// Turns each element's part of `Ax` into its part of the residual.
    pub kernel Defect(w: mut [f64; l], load: [f64; m]);

    domain { [c]: 0 <= c < m };
    assume m <= l;

    w[c] = load[c] - w[c];

    /// Assembles the first residual from the work array, and gives the first direction.
    pub kernel Start(w: [f64; l], pairs: [u32x2; n], inverse: [f64; n], owned: usize, m: usize)
        -> (r: [f64; n], p: [f64; m], rho: f64);

    domain { [g]: 0 <= g < n };
    assume n <= m;

    r[g] = w[pairs[g].s0] + w[pairs[g].s1];
    p[g] = inverse[g] * r[g];
    rho = sum(g, (g < owned) * r[g] * p[g]);

    /// The solution at each copy, and the square of its error's L² norm.
    pub kernel Compare(x: [f64; n], nodes: [u32; l], exact: [f64; l], mass: [f64; l])
        -> (u: [f64; l], squared: f64);

    domain { [c]: 0 <= c < l };

    u[c] = x[nodes[c]];
    squared = sum(c, mass[c] * (u[c] - exact[c]) * (u[c] - exact[c]));
}

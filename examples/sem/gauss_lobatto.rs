use std::f64::consts::PI;

/// The Gauss-Lobatto-Legendre nodes on [-1, 1], with their quadrature and differentiation.
#[derive(Debug)]
pub struct GaussLobatto {
    /// In ascending order.
    pub nodes: Vec<f64>,
    pub weights: Vec<f64>,
    /// Row `i` takes a polynomial's values at the nodes to its derivative at node `i`.
    pub derivative: Vec<f64>,
}

/// The Legendre polynomials of degrees `degree - 1` and `degree`.
pub fn legendre(degree: usize, x: f64) -> (f64, f64) {
    (1..degree)
        .map(|k| k as f64)
        .fold((1.0, x), |(below, at), k| (at, ((2.0 * k + 1.0) * x * at - k * below) / (k + 1.0)))
}

impl GaussLobatto {
    pub fn new(count: usize) -> GaussLobatto {
        assert!(count >= 2, "the two ends are always nodes");
        let (degree, n) = (count - 1, count as f64);
        // From the Chebyshev points, Newton's method is at rounding error within six steps.
        let node = |i: usize| {
            (0..10).fold(-(PI * i as f64 / (n - 1.0)).cos(), |x, _| {
                let (below, at) = legendre(degree, x);
                x - (x * at - below) / (n * at)
            })
        };
        let nodes: Vec<f64> = (0..count).map(node).collect();
        let values: Vec<f64> = nodes.iter().map(|x| legendre(degree, *x).1).collect();
        let weights = values.iter().map(|value| 2.0 / (n * (n - 1.0) * value * value)).collect();

        let mut derivative = vec![0.0; count * count];
        for (i, row) in derivative.chunks_mut(count).enumerate() {
            for j in (0..count).filter(|j| *j != i) {
                row[j] = values[i] / (values[j] * (nodes[i] - nodes[j]));
            }
            // A constant's derivative is zero.
            row[i] = -row.iter().sum::<f64>();
        }
        GaussLobatto { nodes, weights, derivative }
    }
}

#[cfg(test)]
mod tests {
    use super::GaussLobatto;

    #[test]
    fn polynomials_are_integrated_and_differentiated_exactly() {
        for count in 2..=12 {
            let GaussLobatto { nodes, weights, derivative } = GaussLobatto::new(count);
            let apply = |row: &[f64], power: usize| -> f64 {
                row.iter().zip(&nodes).map(|(a, x)| a * x.powi(power as i32)).sum()
            };
            let power = 2 * count - 4;
            assert!((apply(&weights, power) - 2.0 / (power + 1) as f64).abs() < 1e-14);
            for (row, x) in derivative.chunks(count).zip(&nodes) {
                let slope = (count - 1) as f64 * x.powi(count as i32 - 2);
                assert!((apply(row, count - 1) - slope).abs() < 1e-12);
            }
        }
    }
}

//! Spectral-element and Galerkin operators, under schedules in the style of Loopy's.

use crate::scheduled::{checked, compiled};
use kernel_compiler::tree::Space::{Local, Private};
use kernel_ir::LayoutStep;
use kernel_runtime::ErrorKind;
use test_support::{assert_close, is_simulated};

const SIXTEEN_TO_A_GROUP: &str = "split_iname(e, 16, outer_tag = g.0);";
const PLANES: &str = "tag_inames(i: l.0, j: l.1);";

/// A full group and a ragged one, where there is time for both.
fn elements() -> usize {
    if is_simulated() { 2 } else { 17 }
}

/// Each element on the finer grid takes over a million operations.
fn fine_elements() -> usize {
    if is_simulated() { 1 } else { 2 }
}

const LAPLACIAN_2D: &str = "
    kernel Lap(u: [f32; K, 8, 8], G: [f32; 3, K, 8, 8], D: [f32; 8, 8]) -> (lap: [f32; K, 8, 8]);
    domain { [i, j, e, m, o]: 0 <= i, j, m, o < 8 and 0 <= e < K };
    assume K >= 1;
    ur(a, b) := sum(o, D[a, o] * u[e, o, b]);
    us(a, b) := sum(o, D[b, o] * u[e, a, o]);
    Gux(a, b) := G$x[0, e, a, b] * ur(a, b) + G$x[1, e, a, b] * us(a, b);
    Guy(a, b) := G$y[1, e, a, b] * ur(a, b) + G$y[2, e, a, b] * us(a, b);
    lap[e, i, j] = sum(m, D[m, i] * Gux(m, j)) + sum(m, D[m, j] * Guy(i, m));";

#[test]
fn laplacian_2d_with_every_stage_in_local_memory() {
    let script = "tag_inames(i: l.0, j: l.1, e: g.0);
        add_prefetch(D, [m, j, i, o]); add_prefetch(u[e, :, :]);
        precompute(ur(m, j), [m, j]); precompute(us(i, m), [i, m]);
        precompute(Gux(m, j), [m, j]); precompute(Guy(i, m), [i, m]);
        add_prefetch(G$x); tag_inames(o: unr); tag_inames(m: unr);";
    let lap = checked(LAPLACIAN_2D, script, &[1, 5]);
    assert_eq!((lap.items(), lap.barriers()), (64, 2));
    for buffer in ["D_fetch", "u_fetch", "Gux", "Guy"] {
        assert_eq!(lap.held(buffer), (Local, 64), "{buffer}");
    }
    // Each work item uses only the derivatives that it computed.
    assert_eq!((lap.held("ur"), lap.held("us")), ((Private, 1), (Private, 1)));
}

#[test]
fn laplacian_2d_with_one_parameter_swept() {
    assert_eq!(checked(LAPLACIAN_2D, "precompute(ur, [a]);", &[3]).held("ur"), (Private, 8));
}

#[test]
fn laplacian_2d_with_loops_swept_over_every_use() {
    let script = "tag_inames(i: l.0, j: l.1, e: g.0); precompute(ur, [i, j]);";
    let lap = checked(LAPLACIAN_2D, script, &[3]);
    assert_eq!((lap.held("ur").1, lap.held("ur_2").1), (8, 8));
}

const GRADIENT_3D: &str = "
    kernel Lap(u: [f32; K, 8, 8, 8], G: [f32; 6, K, 8, 8, 8], D: [f32; 8, 8])
        -> (lap: [f32; K, 8, 8, 8]);
    domain { [i, j, k, e, m, o]: 0 <= i, j, k, m, o < 8 and 0 <= e < K };
    assume K >= 1;
    ur(i, j, k) := sum(o, D[i, o] * u$r[e, o, j, k]);
    us(i, j, k) := sum(o, D[j, o] * u$s[e, i, o, k]);
    ut(i, j, k) := sum(o, D[k, o] * u$t[e, i, j, o]);
    Gu(i, j, k) := G[0, e, i, j, k] * ur(i, j, k) + G[1, e, i, j, k] * us(i, j, k)
        + G[2, e, i, j, k] * ut(i, j, k);
    Gv(i, j, k) := G[1, e, i, j, k] * ur(i, j, k) + G[3, e, i, j, k] * us(i, j, k)
        + G[4, e, i, j, k] * ut(i, j, k);
    Gw(i, j, k) := G[2, e, i, j, k] * ur(i, j, k) + G[4, e, i, j, k] * us(i, j, k)
        + G[5, e, i, j, k] * ut(i, j, k);
    lap[e, i, j, k] = sum(m, D[m, i] * Gu(m, j, k)) + sum(m, D[m, j] * Gv(i, m, k))
        + sum(m, D[m, k] * Gw(i, j, m));";

#[test]
fn laplacian_3d_with_fluxes_and_derivatives_precomputed() {
    let script = format!(
        "add_prefetch(u$r[e, :, :, :]); add_prefetch(u$s[e, :, :, :]); add_prefetch(u$t[e, :, :, :]);
        precompute(Gu, [m, j, k]); precompute(Gv, [i, m, k]); precompute(Gw, [i, j, m]);
        precompute(ur); precompute(us); precompute(ut);
        {SIXTEEN_TO_A_GROUP} add_prefetch(G[:, e, :, :, :]); add_prefetch(D[:, :]); {PLANES}"
    );
    let lap = checked(GRADIENT_3D, &script, &[elements()]);
    for buffer in ["u_r_fetch", "u_s_fetch", "u_t_fetch", "Gu", "Gv", "Gw"] {
        assert_eq!(lap.held(buffer), (Local, 512), "{buffer}");
    }
    // The element's 512 derivatives are spread over the work items that use them.
    assert_eq!((lap.items(), lap.held("ur")), (64, (Private, 8)));
    assert_eq!(lap.nest("D_fetch"), "");
}

#[test]
fn laplacian_3d_with_derivatives_in_local_memory() {
    let script = format!(
        "precompute(ur, [0, 1, 2]); precompute(us, [0, 1, 2]); precompute(ut, [0, 1, 2]);
        {SIXTEEN_TO_A_GROUP} add_prefetch(G[:, e, :, :, :]); add_prefetch(D[:, :]);
        add_prefetch(u[e, :, :, :]); {PLANES}"
    );
    let lap = checked(GRADIENT_3D, &script, &[elements()]);
    for (buffer, len) in [("u_fetch", 512), ("ur", 512), ("ut", 512), ("G_fetch", 6 * 512)] {
        assert_eq!(lap.held(buffer), (Local, len), "{buffer}");
    }
    assert_eq!(lap.nest("lap"), "e_inner k");
}

fn four_elements_at_once() -> String {
    format!(
        "{SIXTEEN_TO_A_GROUP} split_iname(e_inner, 4, inner_tag = ilp);
        add_prefetch(u, [1, 2, 3, e_inner_inner]);
        precompute(ur, [0, 1, 2, e_inner_inner]); precompute(us, [0, 1, 2, e_inner_inner]);
        precompute(ut, [0, 1, 2, e_inner_inner]);
        add_prefetch(G, [m, i, j, k, e_inner_inner]); add_prefetch(D[:, :]); {PLANES}"
    )
}

#[test]
fn laplacian_3d_on_four_elements_at_once_runs_where_its_local_memory_fits() {
    let lap = compiled(GRADIENT_3D, &four_elements_at_once());
    let needed = lap.local_bytes();
    assert!((72 * 1024..96 * 1024).contains(&needed), "{needed} bytes");
    assert_eq!((lap.held("G_fetch"), lap.held("ur")), ((Local, 4 * 6 * 512), (Local, 4 * 512)));
    lap.case.size("K", elements()).check_random_unless(|device, error| {
        let start = format!("needs {needed} bytes of local memory, and {device} has ");
        let has = error.to_string().split_once(&start).and_then(|(_, has)| has.parse().ok());
        error.kind() == ErrorKind::Limit && has.is_some_and(|has: usize| has < needed)
    });
}

#[test]
fn advection_with_a_plane_of_work_items() {
    let mut kernel = "
        kernel Advect(
            u: [f32; K, 8, 8, 8], v: [f32; K, 8, 8, 8], w: [f32; K, 8, 8, 8],
            G: [f32; 9, K, 8, 8, 8], D: [f32; 8, 8]
        ) -> (Nu: [f32; K, 8, 8, 8], Nv: [f32; K, 8, 8, 8], Nw: [f32; K, 8, 8, 8]);
        domain { [i, j, k, m, e]: 0 <= i, j, k, m < 8 and 0 <= e < K };
        assume K >= 1;
        V(r, i, j, k) := G[3 * r, e, i, j, k] * u[e, i, j, k]
            + G[3 * r + 1, e, i, j, k] * v[e, i, j, k] + G[3 * r + 2, e, i, j, k] * w[e, i, j, k];"
        .to_owned();
    for f in ["u", "v", "w"] {
        kernel += &format!(
            "{f}r(i, j, k) := sum(m, D[i, m] * {f}[e, m, j, k]);
            {f}s(i, j, k) := sum(m, D[j, m] * {f}[e, i, m, k]);
            {f}t(i, j, k) := sum(m, D[k, m] * {f}[e, i, j, m]);
            N{f}[e, i, j, k] = V(0, i, j, k) * {f}r(i, j, k) + V(1, i, j, k) * {f}s(i, j, k)
                + V(2, i, j, k) * {f}t(i, j, k);"
        );
    }
    let advect = checked(&kernel, &format!("{SIXTEEN_TO_A_GROUP} {PLANES}"), &[elements()]);
    assert_eq!((advect.items(), advect.barriers(), advect.loops_called("k")), (64, 0, 1));
}

/// Where the element's axis stands in every field.
#[derive(Clone, Copy)]
enum Element {
    First,
    Last,
}

impl Element {
    /// Moves the `e` or `K` of each subscript or shape, which the text has last and after `@`.
    fn place(self, text: &str) -> String {
        let Element::First = self else { return text.replace('@', ",") };
        let mut parts = text.split('@');
        let mut placed = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (element, rest) = part.split_at(2);
            let start = placed.rfind(['[', ';']).expect("a subscript or a shape") + 1;
            placed.insert_str(start, &format!("{element},"));
            placed += rest;
        }
        placed
    }
}

const DEALIAS: &str = "
    kernel Dealias(
        u: [f32; 8, 8, 8@ K], v: [f32; 8, 8, 8@ K], w: [f32; 8, 8, 8@ K],
        G: [f32; 12, 12, 12, 9@ K], D: [f32; 12, 12], I: [f32; 12, 8], V: [f32; 8, 12]
    ) -> (INu: [f32; 8, 8, 8@ K], INv: [f32; 8, 8, 8@ K], INw: [f32; 8, 8, 8@ K]);
    domain { [e, i, ip, j, jp, k, kp, m, o]:
        0 <= i, j, k, m < 12 and 0 <= o, ip, jp, kp < 8 and 0 <= e < K };
    assume K >= 1;";

fn for_each_field(text: &str) -> String {
    ["u", "v", "w"].map(|field| text.replace('#', field)).concat()
}

/// Every stage is a rule, which a schedule must precompute: nested in full, the sums would have
/// about 10¹¹ terms for each element.
fn dealiased_advection_by_rules(element: Element) {
    let rules = for_each_field(
        "#0(i, jp, kp) := sum(o, I[i, o] * #[o, jp, kp@ e]);
        #1(i, j, kp) := sum(o, I[j, o] * #0(i, o, kp));
        I#(i, j, k) := sum(o, I[k, o] * #1(i, j, o));
        N#(i, j, k) := speed(0, i, j, k) * sum(m, D[i, m] * I#(m, j, k))
            + speed(3, i, j, k) * sum(m, D[j, m] * I#(i, m, k))
            + speed(6, i, j, k) * sum(m, D[k, m] * I#(i, j, m));
        N#2(ip, j, k) := sum(m, V[ip, m] * N#(m, j, k));
        N#1(ip, jp, k) := sum(m, V[jp, m] * N#2(ip, m, k));
        IN#[i, j, kp@ e] = sum(m, V[kp, m] * N#1(i, j, m));",
    );
    let kernel = format!(
        "{} speed(r, i, j, k) := G[i, j, k, r@ e] * Iu(i, j, k) + G[i, j, k, r + 1@ e] * Iv(i, j, k)
            + G[i, j, k, r + 2@ e] * Iw(i, j, k); {rules}",
        DEALIAS.replace("i, j, k, m < 12 and 0 <= o,", "k, m < 12 and 0 <= i, j, o,")
    );
    let stages = for_each_field("precompute(N#1); precompute(N#2); precompute(N#);")
        + &for_each_field("precompute(I#); precompute(#1); precompute(#0);");
    let script = format!("{SIXTEEN_TO_A_GROUP} {PLANES} {stages}");
    let dealias = checked(&element.place(&kernel), &script, &[fine_elements()]);
    assert_eq!(dealias.held("Iu"), (Local, 12 * 12 * 12));
    assert!(dealias.local_bytes() <= 48 * 1024, "{}", dealias.local_bytes());
}

#[test]
fn dealiased_advection_by_rules_with_elements_first() {
    dealiased_advection_by_rules(Element::First);
}

#[test]
fn dealiased_advection_by_rules_with_elements_last() {
    dealiased_advection_by_rules(Element::Last);
}

#[test]
fn dealiased_advection_by_temporaries_with_elements_last() {
    let fine = for_each_field(
        "let #0[i, jp, kp] = sum(o, I[i, o] * #[o, jp, kp@ e]);
        let #1[i, j, kp] = sum(o, I[j, o] * #0[i, o, kp]);
        let I#[i, j, k] = sum(o, I[k, o] * #1[i, j, o]);",
    );
    let projected = for_each_field(
        "let N#[i, j, k] = speed(0) * sum(m, D[i, m] * I#[m, j, k])
            + speed(3) * sum(m, D[j, m] * I#[i, m, k]) + speed(6) * sum(m, D[k, m] * I#[i, j, m]);
        let N#2[ip, j, k] = sum(m, V[ip, m] * N#[m, j, k]);
        let N#1[ip, jp, k] = sum(m, V[jp, m] * N#2[ip, m, k]);
        IN#[ip, jp, kp@ e] = sum(m, V[kp, m] * N#1[ip, jp, m]);",
    );
    let kernel = format!(
        "{DEALIAS} {fine} speed(r) := G[i, j, k, r@ e] * Iu[i, j, k]
            + G[i, j, k, r + 1@ e] * Iv[i, j, k] + G[i, j, k, r + 2@ e] * Iw[i, j, k]; {projected}"
    );
    let script = format!("{SIXTEEN_TO_A_GROUP} {PLANES}");
    let dealias = checked(&Element::Last.place(&kernel), &script, &[fine_elements()]);
    assert_eq!((dealias.items(), dealias.loops_called("e_inner")), (144, 1));
    assert_eq!(dealias.held("Iu"), (Local, 12 * 12 * 12));
}

/// `i` and `j` are also summed over, so the last two stages reduce across work items.
fn interpolate_scale_and_project(element: Element) {
    let kernel =
        "kernel Interp(u: [f32; 8, 8, 8@ K], P: [f32; 12, 12, 12@ K], I: [f32; 12, 8], V: [f32; 8, 12])
            -> (Pu: [f32; 8, 8, 8@ K]);
        domain { [e, i, ip, j, jp, k, kp]:
            0 <= i, j, k < 12 and 0 <= ip, jp, kp < 8 and 0 <= e < K };
        assume K >= 1;
        let u1[i, jp, kp]: f32 = sum(ip, I[i, ip] * u[ip, jp, kp@ e]);
        let u2[i, j, kp]: f32 = sum(jp, I[j, jp] * u1[i, jp, kp]);
        let u3[i, j, k]: f32 = sum(kp, I[k, kp] * u2[i, j, kp]);
        let p[i, j, k]: f32 = P[i, j, k@ e] * u3[i, j, k];
        let p3[i, j, kp]: f32 = sum(k, V[kp, k] * p[i, j, k]);
        let p2[i, jp, kp]: f32 = sum(j, V[jp, j] * p3[i, j, kp]);
        Pu[ip, jp, kp@ e] = sum(i, V[ip, i] * p2[i, jp, kp]);";
    let own = [
        ("u1", ["i", "jp", "kp"]),
        ("u2", ["i", "j", "kp"]),
        ("u3", ["i", "j", "k"]),
        ("p", ["i", "j", "k"]),
        ("p3", ["i", "j", "kp"]),
        ("p2", ["i", "jp", "kp"]),
    ];
    let own = own.map(|(stage, [a, b, c])| {
        format!(
            "duplicate_inames([{a}, {b}, {c}], within = {stage}, new_inames = [x, y, z]);
            tag_inames(x: l.auto, y: l.auto, z: l.auto, within = {stage});"
        )
    });
    let script = format!("{} {SIXTEEN_TO_A_GROUP} {PLANES}", own.concat());
    let interp = checked(&element.place(kernel), &script, &[fine_elements()]);
    assert_eq!((interp.loops_called("e_inner"), interp.held("u1")), (1, (Local, 12 * 8 * 8)));
}

#[test]
fn interpolation_and_projection_with_elements_first() {
    interpolate_scale_and_project(Element::First);
}

#[test]
fn interpolation_and_projection_with_elements_last() {
    interpolate_scale_and_project(Element::Last);
}

fn padded_matrix_vector_products(count: usize) {
    let kernel = "kernel Matvec(d: [f32; 36, 36], f: [f32; K, 36]) -> (result: [f32; K, 36]);
        domain { [i, j, k]: 0 <= k < K and 0 <= i, j < 36 };
        assume K >= 1;
        result[k, i] = sum(j, d[i, j] * f[k, j]);";
    let script = "add_prefetch(d[:, :], default_tag = l.auto);
        let p = find_padding_multiple(f, 0, 64); split_array_dim(f, 0, p); add_padding(f, 0, 64);";
    let matvec = compiled(kernel, script);
    let steps = [LayoutStep::Split { axis: 0, count: 3 }, LayoutStep::Pad { axis: 0, bytes: 64 }];
    assert_eq!(matvec.tree.arrays[1].layout, steps);

    // With d[i, j] = i + j and f[k, j] = k + j, the sums of j and of j² give the result.
    let sums = |rows: usize| Vec::from_iter((0..rows * 36).map(|at| (at / 36 + at % 36) as f32));
    let product = |k: usize, i: usize| (36 * i * k + 630 * (i + k) + 14910) as f64;
    let expected = Vec::from_iter((0..count * 36).map(|at| product(at / 36, at % 36)));
    let case = matvec.case.size("K", count).array("d", &sums(36)).array("f", &sums(count));
    case.run_each(|out| assert_close(&out.get::<f32>("result"), &expected, 1e-6));
}

#[test]
fn a_few_padded_matrix_vector_products() {
    padded_matrix_vector_products(7);
}

mod large {
    #[test]
    fn many_padded_matrix_vector_products() {
        super::padded_matrix_vector_products(9997);
    }
}

#[test]
fn galerkin_volume_term_with_split_fields() {
    let kernel = "kernel Volume(
            #[layout(F)] u: [f32; K, 20], #[layout(F)] v: [f32; K, 20],
            #[layout(F)] w: [f32; K, 20], #[layout(F)] p: [f32; K, 20],
            DrDsDt: [f32x4; 20, 20], dx: [f32x4; K], dy: [f32x4; K], dz: [f32x4; K]
        ) -> (rhsu: [f32; K, 20], rhsv: [f32; K, 20], rhsw: [f32; K, 20], rhsp: [f32; K, 20]);
        domain { [n, m, k]: 0 <= n, m < 20 and 0 <= k < K };
        let du = sum(m, DrDsDt[n, m] * u[k, m]);
        let dv = sum(m, DrDsDt[n, m] * v[k, m]);
        let dw = sum(m, DrDsDt[n, m] * w[k, m]);
        let dp = sum(m, DrDsDt[n, m] * p[k, m]);
        rhsu[k, n] = dot(dx[k], dp);
        rhsv[k, n] = dot(dy[k], dp);
        rhsw[k, n] = dot(dz[k], dp);
        rhsp[k, n] = dot(dx[k], du) + dot(dy[k], dv) + dot(dz[k], dw);";
    let script = |axis: usize| {
        format!(
            "tag_inames(n: l.0); let count = find_padding_multiple(u, {axis}, 32);
            split_array_dim([u, rhsu, v, rhsv, w, rhsw, p, rhsp], 0, count);"
        )
    };
    // Eight single `f32`s are the fewest that waste at most a tenth of 32 bytes.
    for (kernel, axis) in [(kernel.replace("#[layout(F)]", ""), 1), (kernel.to_owned(), 0)] {
        let volume = checked(&kernel, &script(axis), &[11]);
        let split = LayoutStep::Split { axis: 0, count: 8 };
        assert_eq!(volume.tree.arrays[0].layout.last(), Some(&split));
        assert_eq!((volume.items(), volume.held("du")), (20, (Private, 1)));
    }
}

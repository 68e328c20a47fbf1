"""The other half of the suite `fields`, as a user of an array library would write them."""

import itertools
import math

from formulas import Arrays, arange_like, eye_like, scatter_add
from job import Array, Module


def _table(xp: Module, values: object, like: Array) -> Array:
    if xp.__name__ == "torch":
        return like.new_tensor(values)
    return xp.asarray(values, like.dtype)


def _cast(xp: Module, x: Array, dtype: object) -> Array:
    return x.to(dtype) if xp.__name__ == "torch" else x.astype(dtype)


def _transposed(xp: Module, x: Array) -> Array:
    if xp.__name__ == "torch":
        return x.T.contiguous()
    return xp.ascontiguousarray(x.T) if xp.__name__ == "numpy" else x.T


def _small_matmul(xp: Module, a: Array, b: Array) -> Array:
    """XLA fuses a broadcast product of tiny matrices, where it would call BLAS for `@`."""
    if xp.__name__ == "jax.numpy":
        return (a[..., :, :, None] * b[..., None, :, :]).sum(-2)
    return a @ b


def _running_max(xp: Module, x: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.cummax(x, 0).values
    if xp.__name__ == "numpy":
        return xp.maximum.accumulate(x, 0)
    import jax

    return jax.lax.cummax(x, 0)


def _dot(a: Array, b: Array) -> Array:
    """Of vectors whose components come first."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Array, b: Array) -> Arrays:
    """Of vectors whose components come first."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def lbm_d3q27(xp: Module, f: Array) -> Array:
    velocities = list(itertools.product((-1, 0, 1), repeat=3))
    g = xp.stack([xp.roll(f[a + 1, b + 1, c + 1], (a, b, c), (0, 1, 2)) for a, b, c in velocities])
    g = g.reshape(f.shape)
    rho = g.sum((0, 1, 2))
    uz = (g[2] - g[0]).sum((0, 1)) / rho
    uy = (g[:, 2] - g[:, 0]).sum((0, 1)) / rho
    ux = (g[:, :, 2] - g[:, :, 0]).sum((0, 1)) / rho
    e = (arange_like(xp, 3, f) - 1).reshape(3, 1, 1, 1)
    w = 2 / 3 - 0.5 * e * e
    cu = (e * uz)[:, None, None] + (e * uy)[:, None] + e * ux
    rest = 1 - 1.5 * (ux * ux + uy * uy + uz * uz)
    weight = 1.6 * w[:, None, None] * w[:, None] * w
    return weight * rho * (rest + cu * (3 + 4.5 * cu)) - 0.6 * g


def ocean_pressure_gradient(
    xp: Module, temp: Array, salt: Array, dz: Array, depth: Array, inv_dx: Array
) -> Arrays:
    z = depth[:, None, None]
    anomaly = (
        -0.1655 * (1 + 0.1497 * z + 0.02976 * temp) * temp
        + (0.76554 * (1 - 0.01109 * z - 0.00037 * salt) - 0.0024341 * temp) * salt
    )
    load = 9.81 / 1026 * dz[:, None, None] * anomaly
    p = xp.cumsum(load, 0) - 0.5 * load
    return (p - xp.roll(p, -1, 2)) * inv_dx[:, None], (p[:, :-1] - p[:, 1:]) * 0.7


def boris_push(xp: Module, pos: Array, mom: Array, efield: Array, bfield: Array) -> Arrays:
    nz, ny, nx, _ = efield.shape
    fields = xp.concatenate([efield, bfield], -1).reshape(-1, 6)
    axes = []
    for coordinate, size, stride in zip(pos, (nx, ny, nz), (1, nx, nx * ny), strict=True):
        scaled = coordinate * size
        low = xp.floor(scaled)
        cell, t = _cast(xp, low, xp.int32), scaled - low
        axes.append(((cell % size * stride, 1 - t), ((cell + 1) % size * stride, t)))
    local = sum(
        (wx * wy * wz)[:, None] * fields[ix + iy + iz]
        for (ix, wx), (iy, wy), (iz, wz) in itertools.product(*axes)
    )
    kicks = _transposed(xp, 0.25 * local)
    minus = mom + kicks[:3]
    t = kicks[3:] / xp.sqrt(1 + _dot(minus, minus))
    prime = minus + xp.stack(_cross(minus, t))
    u = minus + kicks[:3] + 2 / (1 + _dot(t, t)) * xp.stack(_cross(prime, t))
    return pos + 0.01 / xp.sqrt(1 + _dot(u, u)) * u, u


def current_deposit(
    xp: Module, ix: Array, iy: Array, offset: Array, mom: Array, charge: Array, external: Array
) -> Array:
    _, ny, nx = external.shape
    t, u = offset.T, mom.T
    spline = xp.stack([0.5 * (1 - t) ** 2, 0.75 - (t - 0.5) ** 2, 0.5 * t * t])
    shape = spline[:, None, 1] * spline[None, :, 0]
    near = arange_like(xp, 3, ix)[:, None] - 1
    where = ((iy + near) % ny * nx)[:, None] + (ix + near) % nx
    q = charge / xp.sqrt(1 + _dot(u, u))
    parts = [scatter_add(xp, ny * nx, where, q * u[d] * shape) for d in range(3)]
    return external + xp.stack(parts).reshape(external.shape)


_BINOMIAL = [[(-1.0) ** j * math.comb(k + j, k) for j in range(14)] for k in range(14)]


def fmm_m2l(xp: Module, m_re: Array, m_im: Array, cx: Array, cy: Array, sources: Array) -> Arrays:
    dx, dy = cx[:, None] - cx[sources], cy[:, None] - cy[sources]
    r2 = dx * dx + dy * dy
    wr, wi = dx / r2, -dy / r2
    re, im = [xp.ones_like(wr), wr], [xp.zeros_like(wr), wi]
    for _ in range(13):
        re, im = [*re, re[-1] * wr - im[-1] * wi], [*im, re[-1] * wi + im[-1] * wr]
    pr, pi = xp.stack(re), xp.stack(im)
    ar, ai = _transposed(xp, m_re)[:, sources], _transposed(xp, m_im)[:, sources]
    binomial = _table(xp, _BINOMIAL, m_re).T
    br = (binomial @ (ar * pr[:-1] - ai * pi[:-1]).reshape(14, -1)).reshape(ar.shape)
    bi = (binomial @ (ar * pi[:-1] + ai * pr[:-1]).reshape(14, -1)).reshape(ar.shape)
    l_re, l_im = (br * pr[1:] - bi * pi[1:]).sum(2), (br * pi[1:] + bi * pr[1:]).sum(2)
    return _transposed(xp, l_re), _transposed(xp, l_im)


def neo_hookean_forces(
    xp: Module, disp: Array, tets: Array, dm_inv: Array, volume: Array
) -> Arrays:
    # Elements come last, so that every operation runs along them.
    nodes = _transposed(xp, tets)
    dm = _transposed(xp, dm_inv.reshape(-1, 9)).reshape(3, 3, -1)
    u = _transposed(xp, disp)[:, nodes]
    edge = 0.08 * (u[:, 1:] - u[:, :1])
    f = eye_like(xp, 3, disp)[:, :, None] + sum(edge[:, a, None] * dm[a] for a in range(3))
    cof = xp.stack([xp.stack(_cross(f[(i + 1) % 3], f[(i + 2) % 3])) for i in range(3)])
    det = _dot(f[0], cof[0])
    log_j = xp.log(det)
    p = volume * (f + (4 * log_j - 1) / det * cof)
    h: Array = sum(p[:, j, None] * dm[:, j] for j in range(3))
    nodal = xp.concatenate([h.sum(1)[:, None], -h], 1)
    force = xp.stack([scatter_add(xp, len(disp), nodes, nodal[i]) for i in range(3)], 1)
    return force, volume * (0.5 * ((f * f).sum((0, 1)) - 3) - log_j + 2 * log_j * log_j)


def plastic_return_map(xp: Module, strain: Array, plastic: Array, alpha: Array) -> Arrays:
    def flow(a: Array) -> Arrays:
        decay = xp.exp(-2 * a)
        return 2 + 0.1 * a - 0.8 * decay, 0.1 + 1.6 * decay

    unit = _cast(xp, arange_like(xp, 6, strain) < 3, strain.dtype)
    elastic = strain - plastic
    trace = elastic[:, :3].sum(1)[:, None]
    s = 2 * (elastic - trace / 3 * unit)
    q = xp.sqrt(1.5 * (s * s).sum(1))
    limit, slope = flow(alpha)
    yields, dg = q > limit, xp.zeros_like(q)
    for _ in range(5):
        dg = xp.where(yields, dg + (q - 3 * dg - limit) / (3 + slope), 0.0)
        limit, slope = flow(alpha + dg)
    beta = xp.where(yields, 9 / (q * q) * (dg / q - 1 / (3 + slope)), 0.0)[:, None]
    theta = (1 - 3 * dg / q)[:, None]
    volumetric = unit[:, None] * unit
    deviatoric = 2 * (eye_like(xp, 6, strain) - volumetric / 3)
    tangent = 2 * volumetric + (beta * s)[:, :, None] * s[:, None] + theta[:, None] * deviatoric
    return theta * s + 2 * trace * unit, alpha + dg, tangent


def arm_jacobian(xp: Module, q: Array, length: Array, rise: Array, twist: Array) -> Arrays:
    angles = _transposed(xp, q)
    ct, st, ca, sa = xp.cos(angles), xp.sin(angles), xp.cos(twist), xp.sin(twist)
    p = xp.zeros_like(angles[:3])
    x, y, z = eye_like(xp, 3, q)[:, :, None] + p
    axes, origins = [], []
    for j in range(7):
        axes.append(z)
        origins.append(p)
        x, y = ct[j] * x + st[j] * y, ct[j] * y - st[j] * x
        p = p + length[j] * x + rise[j] * z
        y, z = ca[j] * y + sa[j] * z, ca[j] * z - sa[j] * y
    axis, lever = xp.stack(axes, 1), p[:, None] - xp.stack(origins, 1)
    jacobian = xp.concatenate([*_cross(axis, lever), *axis])
    return _transposed(xp, p), _transposed(xp, jacobian).reshape(-1, 6, 7)


def lqr_riccati(xp: Module, drift: Array, control: Array, cost: Array) -> Arrays:
    eye = eye_like(xp, 6, drift)
    a, b, q = eye + 0.1 * (drift - 0.5), 0.1 * control, cost[:, :, None] * eye
    at, bb = xp.swapaxes(a, 1, 2), b[:, :, None] * b[:, None]
    p, gains = q, []
    for _ in range(20):
        pa = _small_matmul(xp, p, a)
        g = (b[:, :, None] * pa).sum(1)
        k = g / (1 + (p * bb).sum((1, 2)))[:, None]
        gains.append(k)
        p = q + _small_matmul(xp, at, pa) - g[:, :, None] * k[:, None]
    return xp.stack(gains[::-1], 1), p


def smith_waterman(xp: Module, query: Array, target: Array, subst: Array) -> Array:
    # A row at a time. The gaps along a row come from a running maximum.
    rows, columns = _transposed(xp, query) * 20, _transposed(xp, target)
    scores = subst.reshape(-1) - 3
    ramp = arange_like(xp, len(columns), subst)[:, None]
    h = f = best = xp.zeros_like(columns)
    zero = xp.zeros_like(columns[:1])
    for row in rows:
        f = xp.maximum(f - 1, h - 5)
        diagonal = xp.concatenate([zero, h[:-1]]) + scores[row + columns]
        h = xp.maximum(xp.maximum(diagonal, f), zero)
        best = xp.maximum(best, h)
        # This includes a gap of no length, which costs 4 and so never wins.
        h = xp.maximum(h, _running_max(xp, h + ramp) - (ramp + 4))
    return xp.amax(best, 0)


def kirchhoff_migration(
    xp: Module, traces: Array, source: Array, receiver: Array, slowness: Array
) -> Array:
    (ntr, nt), (nx, nz) = traces.shape, slowness.shape
    x, t0 = arange_like(xp, nx, traces)[:, None], arange_like(xp, nz, traces) + 1
    flat, slow = traces.reshape(-1), 0.001 * slowness
    starts = _cast(xp, arange_like(xp, ntr, traces), xp.int32)[:, None, None] * nt
    step, image = 8 if xp.__name__ == "numpy" else 360, 0
    for first in range(0, ntr, step):
        part = slice(first, first + step)
        down, up = slow * (x - source[part, None, None]), slow * (x - receiver[part, None, None])
        time = xp.sqrt(t0 * t0 + down * down) + xp.sqrt(t0 * t0 + up * up)
        t = xp.clip(time, None, nt - 2)
        low = xp.floor(t)
        k = starts[part] + _cast(xp, low, xp.int32)
        early = flat[k]
        image = image + ((early + (t - low) * (flat[k + 1] - early)) / time).sum(0)
    return 2 * t0 * image


def mesh_distance(xp: Module, points: Array, anchor: Array, corners: Array) -> Array:
    vertex = [_transposed(xp, anchor + 0.08 * corners[:, k]) for k in range(3)]
    edge = [vertex[(k + 1) % 3] - vertex[k] for k in range(3)]
    along = [e / _dot(e, e) for e in edge]
    area = xp.stack(_cross(edge[0], edge[1]))
    normal = area / xp.sqrt(_dot(area, area))
    inward = [_cross(normal, e) for e in edge]
    step, nearest = 128 if xp.__name__ == "numpy" else 100000, []
    for first in range(0, len(points), step):
        p = points[first : first + step]
        for k in range(3):
            w = [p[:, d, None] - vertex[k][d] for d in range(3)]
            s = xp.clip(_dot(w, along[k]), 0, 1)
            gap = [w[d] - s * edge[k][d] for d in range(3)]
            within, squared = _dot(w, inward[k]) >= 0, _dot(gap, gap)
            if k == 0:
                inside, to_edge, to_plane = within, squared, _dot(w, normal) ** 2
            else:
                inside, to_edge = inside & within, xp.minimum(to_edge, squared)
        nearest.append(xp.amin(xp.where(inside, to_plane, to_edge), 1))
    return xp.sqrt(xp.concatenate(nearest))


def blend_skinning(
    xp: Module, position: Array, normal: Array, joints: Array, weights: Array, bones: Array
) -> Arrays:
    w = weights / weights.sum(1)[:, None]
    m: Array = sum(w[:, k, None, None] * bones[joints[:, k]] for k in range(4))
    moved = sum(m[:, :, d] * position[:, d, None] for d in range(3)) + m[:, :, 3]
    turned: Array = sum(m[:, :, d] * normal[:, d, None] for d in range(3))
    return moved, turned / xp.sqrt((turned * turned).sum(1))[:, None]


def field_aware_fm(xp: Module, feature: Array, x: Array, linear: Array, latent: Array) -> Array:
    if xp.__name__ == "torch":
        f, g = xp.tril_indices(22, 22, -1, device=x.device)
    else:
        f, g = xp.tril_indices(22, -1)
    pairs = (latent[feature[:, f], g] * latent[feature[:, g], f]).sum(2)
    return (linear[feature] * x).sum(1) + (pairs * x[:, f] * x[:, g]).sum(1)


def reaction_rates(
    xp: Module,
    temperature: Array,
    conc: Array,
    reactants: Array,
    products: Array,
    log_a: Array,
    beta: Array,
    activation: Array,
    thermo: Array,
) -> Arrays:
    species = arange_like(xp, len(thermo), reactants)
    made, used = ((side[:, :, None] == species).sum(1) for side in (products, reactants))
    nu = _cast(xp, made - used, conc.dtype)
    t = temperature / 1000
    log_t, c = xp.log(t), _transposed(xp, conc)
    enthalpy = thermo[:, :1] + thermo[:, 1:2] / t
    # The Gibbs energy of a reaction is linear in its three coefficients.
    change = nu @ thermo
    inv_k = xp.exp(change[:, :1] * (1 - log_t) + change[:, 1:2] / t - change[:, 2:])
    forward = xp.exp(log_a[:, None] + beta[:, None] * log_t - activation[:, None] / temperature)
    left, right = (c[side[:, 0]] * c[side[:, 1]] for side in (reactants, products))
    wdot = (forward * (left - inv_k * right)).T @ nu
    return wdot, -t * (enthalpy.T * wdot).sum(1)

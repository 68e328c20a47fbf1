"""Half of the suite `fields`, as a user of an array library would write them."""

from formulas import Arrays, arange_like, einsum, eye_like
from job import Array, Module


def _int32(xp: Module, x: Array) -> Array:
    return x.to(xp.int32) if xp.__name__ == "torch" else x.astype(xp.int32)


def _erf(xp: Module, x: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.erf(x)
    if xp.__name__ == "numpy":
        from scipy.special import erf
    else:
        from jax.scipy.special import erf
    return erf(x)


def _windows(xp: Module, x: Array, length: int, step: int) -> Array:
    """A view of the sliding windows along the last axis, for NumPy and PyTorch."""
    if xp.__name__ == "torch":
        return x.unfold(-1, length, step)
    return xp.lib.stride_tricks.sliding_window_view(x, length, -1)[..., ::step, :]


def staggered_dslash(xp: Module, ur: Array, ui: Array, vr: Array, vi: Array) -> Arrays:
    def times(link: Array, field: Array, adjoint: bool) -> Array:
        if xp.__name__ == "numpy":
            return xp.einsum("...ba,...b->...a" if adjoint else "...ab,...b->...a", link, field)
        if adjoint:
            return (link * field[..., :, None]).sum(-2)
        return (link * field[..., None, :]).sum(-1)

    outr, outi, eta = 0.0, 0.0, 1.0
    for mu in range(4):
        re, im = ur[mu], ui[mu]
        ahead_re, ahead_im = xp.roll(vr, -1, mu), xp.roll(vi, -1, mu)
        fwd_re = times(re, ahead_re, False) - times(im, ahead_im, False)
        fwd_im = times(re, ahead_im, False) + times(im, ahead_re, False)
        bwd_re = xp.roll(times(re, vr, True) + times(im, vi, True), 1, mu)
        bwd_im = xp.roll(times(re, vi, True) - times(im, vr, True), 1, mu)
        outr = outr + eta * (fwd_re - bwd_re)
        outi = outi + eta * (fwd_im - bwd_im)
        sign = 1 - 2 * (arange_like(xp, vr.shape[mu], vr) % 2)
        eta = eta * sign.reshape((-1,) + (1,) * (4 - mu))
    return outr, outi


def fock_build(xp: Module, eri: Array, density: Array, core: Array) -> Arrays:
    n = core.shape[0]
    coulomb = (eri.reshape(n * n, n * n) @ density.reshape(-1)).reshape(n, n)
    # Neither form makes a transposed copy of the integrals.
    if xp.__name__ == "jax.numpy":
        exchange = (eri * density[:, None, :]).sum((1, 3))
    else:
        exchange = (eri @ density[:, :, None]).sum(1)[..., 0]
    fock = core + coulomb - 0.5 * exchange
    return fock, 0.5 * (density * (core + fock)).sum()


def eri_ssss(
    xp: Module,
    bra_exp: Array,
    bra_centre: Array,
    bra_coef: Array,
    ket_exp: Array,
    ket_centre: Array,
    ket_coef: Array,
) -> Array:
    p, q = bra_exp[:, :, None, None], ket_exp
    r2 = sum((bra_centre[:, :, None, None, d] - ket_centre[:, :, d]) ** 2 for d in range(3))
    total = p + q
    root = xp.sqrt(xp.clip(p * q / total * r2, 1e-30, None))
    weight = (bra_coef / bra_exp)[:, :, None, None] * (ket_coef / ket_exp)
    return xp.pi**3 * (weight * _erf(xp, root) / (root * xp.sqrt(total))).sum((1, 3))


def american_put(xp: Module, spot: Array, strike: Array, vol_percent: Array, days: Array) -> Array:
    steps, rate = 60, 0.04
    dt = days / (365.0 * steps)
    dx = 0.01 * vol_percent * xp.sqrt(dt)
    p = (xp.exp(rate * dt) - xp.exp(-dx)) / (xp.exp(dx) - xp.exp(-dx))
    discount = xp.exp(-rate * dt)
    rise, fall = discount * p, discount * (1 - p)
    exercise = strike - spot * xp.exp((arange_like(xp, 2 * steps + 1, spot) - steps)[:, None] * dx)
    value = xp.clip(exercise[::2], 0, None)
    for t in reversed(range(steps)):
        hold = rise * value[1:] + fall * value[:-1]
        value = xp.maximum(hold, exercise[steps - t : steps + t + 1 : 2])
    return value[0]


def heston_asian(xp: Module, u1: Array, u2: Array, strike: Array) -> Array:
    rate, kappa, theta, xi, rho, dt = 0.03, 2.0, 0.04, 0.2, -0.6, 1 / 52
    radius, angle = xp.sqrt(-2 * xp.log(1 - u1)), 2 * xp.pi * u2
    z1 = radius * xp.cos(angle)
    z2 = xi * (rho * z1 + (1 - rho * rho) ** 0.5 * radius * xp.sin(angle))
    z1, z2 = (z.T.reshape(-1).reshape(52, -1) for z in (z1, z2))  # Makes each step contiguous.
    variance, growth, total = xp.full_like(z1[0], theta), 0.0, 0.0
    for t in range(52):
        v = xp.clip(variance, 0, None)
        shock = xp.sqrt(v * dt)
        growth = growth + (rate - 0.5 * v) * dt + shock * z1[t]
        variance = variance + kappa * dt * (theta - v) + shock * z2[t]
        total = total + xp.exp(growth)
    return xp.e**-rate * xp.clip(total * (100 / 52) - strike[:, None], 0, None).mean(1)


def group_norm_silu(xp: Module, x: Array, scale: Array, shift: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.nn.functional.silu(xp.nn.functional.group_norm(x, 32, scale, shift, 1e-5))
    groups = x.reshape(x.shape[0], 32, 10, -1)
    centred = groups - groups.mean((2, 3), keepdims=True)
    variance = (centred * centred).mean((2, 3), keepdims=True)
    y = centred * (scale.reshape(32, 10, 1) / xp.sqrt(variance + 1e-5)) + shift.reshape(32, 10, 1)
    return (y / (1 + xp.exp(-y))).reshape(x.shape)


def deformable_attention(xp: Module, value: Array, location: Array, weight: Array) -> Array:
    nb, nh, nw, heads, width = value.shape
    if xp.__name__ == "torch":
        maps = value.permute(0, 3, 4, 1, 2).flatten(0, 1)
        grid = (2 * location - 1).transpose(1, 2).flatten(0, 1)
        samples = xp.nn.functional.grid_sample(maps, grid, align_corners=True)
        out = (samples * weight.transpose(1, 2).flatten(0, 1)[:, None]).sum(-1)
        return out.reshape(nb, heads, width, -1).permute(0, 3, 1, 2).contiguous()
    x, y = location[..., 0] * (nw - 1), location[..., 1] * (nh - 1)
    x0, y0 = xp.minimum(xp.floor(x), nw - 2), xp.minimum(xp.floor(y), nh - 2)
    fx, fy = x - x0, y - y0
    x0, y0 = _int32(xp, x0), _int32(xp, y0)
    batch, head = arange_like(xp, nb, x0)[:, None, None, None], arange_like(xp, heads, x0)[:, None]
    first, rows = ((batch * nh + y0) * nw + x0) * heads + head, value.reshape(-1, width)
    out = 0.0
    for dy, wy in enumerate((1 - fy, fy)):
        for dx, wx in enumerate((1 - fx, fx)):
            samples, share = rows[first + (dy * nw + dx) * heads], weight * wy * wx
            if xp.__name__ == "numpy":
                out = out + xp.einsum("...p,...pc->...c", share, samples)
            else:
                out = out + (share[..., None] * samples).sum(3)
    return out


def polyphase_resample(xp: Module, x: Array, taps: Array) -> Array:
    # As torchaudio does: a strided convolution with one padded filter for each output of a frame.
    m = _int32(xp, arange_like(xp, 147, x))[:, None]
    k = _int32(xp, arange_like(xp, 191, x)) - 160 * m // 147
    bank = taps[160 * m % 147, xp.clip(k, 0, 31)] * ((k >= 0) & (k < 32))
    if xp.__name__ == "jax.numpy":
        from jax import lax

        layout = ("NWC", "OIW", "NWC")
        y = lax.conv_general_dilated(
            x[:, :, None], bank[:, None], (160,), "VALID", dimension_numbers=layout
        )
    else:
        y = _windows(xp, x, 191, 160).reshape(-1, 191) @ bank.T
    return y.reshape(x.shape[0], -1)


def stereo_match(xp: Module, left: Array, right: Array) -> Arrays:
    nh, nw = left.shape[0] - 6, left.shape[1] - 6
    shifted = xp.stack([right[:, 47 - d : nw + 53 - d] for d in range(48)])
    difference = xp.abs(left - shifted)
    columns = sum((difference[:, v : v + nh] for v in range(1, 7)), difference[:, :nh])
    sad = sum((columns[:, :, u : u + nw] for u in range(1, 7)), columns[:, :, :nw])
    if xp.__name__ == "torch":
        cost, disparity = sad.min(0)
    else:
        cost, disparity = sad.min(0), sad.argmin(0)
    return cost, _int32(xp, disparity)


def gp_likelihood(xp: Module, time: Array, y: Array, noise: Array) -> Array:
    covariance = xp.exp(-8 * (time[:, :, None] - time[:, None, :]) ** 2)
    covariance = covariance + (0.1 + noise)[:, None, None] * eye_like(xp, 12, y)
    if xp.__name__ == "torch":
        factor = xp.linalg.cholesky_ex(covariance).L
        z = xp.linalg.solve_triangular(factor, y[:, :, None], upper=False)[:, :, 0]
    elif xp.__name__ == "numpy":
        factor, z = xp.linalg.cholesky(covariance), xp.empty_like(y)
        for j in range(12):
            known = xp.einsum("sk,sk->s", factor[:, j, :j], z[:, :j])
            z[:, j] = (y[:, j] - known) / factor[:, j, j]
    else:
        from jax.scipy.linalg import solve_triangular

        factor = xp.linalg.cholesky(covariance)
        z = solve_triangular(factor, y[:, :, None], lower=True)[:, :, 0]
    log_two_pi = 1.8378770664093453
    return -(0.5 * z * z + xp.log(xp.diagonal(factor, 0, 1, 2))).sum(1) - 6 * log_two_pi


def bootstrap_regression(xp: Module, x: Array, y: Array, pick: Array) -> Arrays:
    def dot(a: Array, b: Array) -> Array:
        return xp.einsum("ri,ri->r", a, b) if xp.__name__ == "numpy" else (a * b).sum(1)

    # Centring on the whole sample makes the one-pass moments safe.
    n, dx, dy = x.shape[0], (x - x.mean())[pick], (y - y.mean())[pick]
    sx, sy = dx.sum(1), dy.sum(1)
    sxx, syy, sxy = dot(dx, dx) - sx * sx / n, dot(dy, dy) - sy * sy / n, dot(dx, dy) - sx * sy / n
    return sxy / sxx, sxy / xp.sqrt(sxx * syy)


def dedisperse(xp: Module, power: Array, delay: Array) -> Array:
    nf, nt = power.shape[0], power.shape[1] - 2000
    if xp.__name__ == "jax.numpy":
        from jax import lax, vmap

        shift = vmap(lambda row, start: lax.dynamic_slice(row, (start,), (nt,)))

        def shifted(part: slice) -> Array:
            return vmap(shift, (None, 0))(power[part], delay[:, part])
    else:
        windows, channel = _windows(xp, power, nt, 1), arange_like(xp, nf, delay)

        def shifted(part: slice) -> Array:
            return windows[channel[part], delay[:, part]]

    return sum(shifted(slice(f, f + 24)).sum(1) for f in range(0, nf, 24))


def gain_calibration(
    xp: Module,
    vis_re: Array,
    vis_im: Array,
    model_re: Array,
    model_im: Array,
    gain_re: Array,
    gain_im: Array,
) -> Arrays:
    def over_time(a: Array, b: Array) -> Array:
        return xp.einsum("tpqf,tpqf->pqf", a, b) if xp.__name__ == "numpy" else (a * b).sum(0)

    cross = 1 - eye_like(xp, gain_re.shape[0], gain_re)[:, :, None]
    re = cross * (over_time(vis_re, model_re) + over_time(vis_im, model_im))
    im = cross * (over_time(vis_im, model_re) - over_time(vis_re, model_im))
    power = cross * (over_time(model_re, model_re) + over_time(model_im, model_im))
    top_re, top_im = (re * gain_re - im * gain_im).sum(1), (re * gain_im + im * gain_re).sum(1)
    bottom = (power * (gain_re * gain_re + gain_im * gain_im)).sum(1)
    return 0.5 * (gain_re + top_re / bottom), 0.5 * (gain_im + top_im / bottom)


def cone_backproject(xp: Module, views: Array, volume: Array) -> Array:
    (na, nv, nu), (nz, ny, nx) = views.shape, volume.shape
    z, y, x = ((arange_like(xp, n, views) + 0.5) / n - 0.5 for n in volume.shape)
    angle = (2 * xp.pi / na * arange_like(xp, na, views))[:, None, None, None]
    cosine, sine, y, z = xp.cos(angle), xp.sin(angle), y[:, None], z[:, None, None]
    magnify = 3 / (3 - x * cosine - y * sine)
    across = 0.6 * magnify * (y * cosine - x * sine)
    total, step = 0.0, 1 if xp.__name__ == "numpy" else 10
    for a in range(0, na, step):
        w, u, some = magnify[a : a + step], across[a : a + step], views[a : a + step]
        if xp.__name__ == "torch":
            grid = xp.stack(xp.broadcast_tensors(2 * u, 1.4 * w * z), -1).flatten(1, 2)
            samples = xp.nn.functional.grid_sample(some[:, None], grid, align_corners=True)
            samples = samples.reshape(-1, nz, ny, nx)
        else:
            u, v = (0.5 + u) * (nu - 1), (0.5 + 0.7 * w * z) * (nv - 1)
            u0, v0, flat = xp.floor(u), xp.floor(v), some.reshape(-1)
            fu, fv, u0, v0 = u - u0, v - v0, _int32(xp, u0), _int32(xp, v0)
            at = v0 * nu + (u0 + arange_like(xp, len(some), u0)[:, None, None, None] * (nv * nu))
            lower = (1 - fu) * flat[at] + fu * flat[at + 1]
            upper = (1 - fu) * flat[at + nu] + fu * flat[at + (nu + 1)]
            samples = lower + fv * (upper - lower)
        total = total + (w * w * samples).sum(0)
    return volume + total / na


def two_stream(
    xp: Module, tau: Array, ssa: Array, asymmetry: Array, surface: Array, incoming: Array
) -> Arrays:
    gamma1, gamma2 = 2 - ssa * (1.25 + 0.75 * asymmetry), 0.75 * ssa * (1 - asymmetry)
    k = xp.sqrt(xp.clip((gamma1 - gamma2) * (gamma1 + gamma2), 1e-6, None))
    decay = xp.exp(-k * tau)
    twice = decay * decay
    scale = 1 / (k * (1 + twice) + gamma1 * (1 - twice))
    reflect, transmit = scale * gamma2 * (1 - twice), scale * 2 * k * decay
    albedo, passed = [xp.broadcast_to(surface[:, None], tau[:, 0].shape)], []
    for layer in reversed(range(30)):
        passed.append(transmit[:, layer] / (1 - reflect[:, layer] * albedo[-1]))
        albedo.append(reflect[:, layer] + transmit[:, layer] * passed[-1] * albedo[-1])
    flux = [xp.broadcast_to(incoming, tau[:, 0].shape)]
    for share in reversed(passed):
        flux.append(flux[-1] * share)
    albedos, fluxes = xp.stack(albedo[::-1], 1), xp.stack(flux, 1)
    return einsum(xp, "cvg,cvg->cv", albedos, fluxes), fluxes.sum(2)

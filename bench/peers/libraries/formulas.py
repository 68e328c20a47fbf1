"""Each workload's mathematics, as a user of an array library would write it.

A formula takes the module (numpy, jax.numpy or torch) and the inputs, and returns the output or a
tuple of them. Where a library has a routine for the whole operator, the formula calls it.
"""

from job import Array, Module

Arrays = tuple[Array, ...]


def einsum(xp: Module, subscripts: str, *operands: Array) -> Array:
    """Unless it is asked to, NumPy neither orders the products nor calls BLAS."""
    if xp.__name__ == "numpy":
        return xp.einsum(subscripts, *operands, optimize=True)
    return xp.einsum(subscripts, *operands)


def along(xp: Module, matrix: Array, field: Array, axis: int) -> Array:
    """Apply `matrix` along one of the three node axes of field[e, :, :, :]."""
    return einsum(xp, ("io,eojk->eijk", "jo,eiok->eijk", "ko,eijo->eijk")[axis], matrix, field)


def along_all(xp: Module, matrix: Array, field: Array) -> Array:
    for axis in range(3):
        field = along(xp, matrix, field, axis)
    return field


def arange_like(xp: Module, count: int, like: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.arange(count, dtype=like.dtype, device=like.device)
    return xp.arange(count, dtype=like.dtype)


def eye_like(xp: Module, count: int, like: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.eye(count, dtype=like.dtype, device=like.device)
    return xp.eye(count, dtype=like.dtype)


def scatter_add(xp: Module, size: int, where: Array, values: Array) -> Array:
    where, values = where.reshape(-1), values.reshape(-1)
    if xp.__name__ == "torch":
        return values.new_zeros(size).index_add_(0, where, values)
    if xp.__name__ == "numpy":
        return xp.bincount(where, values, size)
    return xp.zeros(size, values.dtype).at[where].add(values)


# Dense products


def gemm(xp: Module, a: Array, b: Array) -> Array:
    return a @ b


def matvec(xp: Module, d: Array, f: Array) -> Array:
    return f @ d.T


def gram(xp: Module, a: Array) -> Array:
    return a.T @ a


def ccsd(xp: Module, t: Array, v: Array) -> Array:
    return einsum(xp, "aebf,dfce->abcd", t, v)


def mttkrp(xp: Module, x: Array, b: Array, c: Array) -> Array:
    return ((x @ c) * b).sum(1)


def conv(xp: Module, u: Array, w: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.nn.functional.conv2d(u, w)
    if xp.__name__ == "jax.numpy":
        import jax

        return jax.lax.conv(u, w, (1, 1), "VALID")
    n = u.shape[2] - 2
    taps = ((u[:, :, a : a + n, b : b + n], w[:, :, a, b]) for a in range(3) for b in range(3))
    return sum(einsum(xp, "bcyx,oc->boyx", *tap) for tap in taps)


# Stencils


def jacobi2d(xp: Module, u: Array) -> Array:
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def wave25(xp: Module, u: Array, old: Array, speed: Array, w: Array) -> Array:
    s = [slice(r, r + len(old)) for r in range(9)]
    c = s[4]
    laplacian = sum(w[r] * (u[s[r], c, c] + u[c, s[r], c] + u[c, c, s[r]]) for r in range(9))
    return 2 * u[c, c, c] - old + speed * laplacian


def harris(xp: Module, u: Array) -> Array:
    gx = u[:-2, 2:] + 2 * u[1:-1, 2:] + u[2:, 2:] - u[:-2, :-2] - 2 * u[1:-1, :-2] - u[2:, :-2]
    gy = u[2:, :-2] + 2 * u[2:, 1:-1] + u[2:, 2:] - u[:-2, :-2] - 2 * u[:-2, 1:-1] - u[:-2, 2:]
    n = len(u) - 4

    def window(p: Array) -> Array:
        return sum(p[a : a + n, b : b + n] for a in range(3) for b in range(3))

    xx, yy, xy = window(gx * gx), window(gy * gy), window(gx * gy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


def blur15(xp: Module, u: Array, w: Array) -> Array:
    n = len(u) - 14
    rows: Array = sum(w[r] * u[:, r : r + n] for r in range(15))
    return sum(w[r] * rows[r : r + n] for r in range(15))


def periodic(xp: Module, u: Array) -> Array:
    return sum(xp.roll(u, step, axis) for step in (1, -1) for axis in range(3)) - 6 * u


# Particles


def nbody(xp: Module, x: Array, mass: Array) -> Array:
    d = [x[None, :, c] - x[:, None, c] for c in range(3)]
    r = 1 / xp.sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01)
    weight = mass * r * r * r
    return xp.stack([(weight * d[c]).sum(1) for c in range(3)], 1)


def neighbours(xp: Module, x: Array, near: Array) -> Array:
    d = x[near] - x[:, None, :]
    r = 1 / ((d * d).sum(2) + 1)
    return ((r * r * r * r * (r * r * r - 0.5))[:, :, None] * d).sum(1)


# Irregular work


def histogram(xp: Module, bins: Array) -> Array:
    if xp.__name__ == "jax.numpy":
        return xp.bincount(bins, length=256)
    return xp.bincount(bins, minlength=256)


def assemble(xp: Module, node: Array, local: Array) -> Array:
    return scatter_add(xp, len(node), node, local)


def spmv(xp: Module, rows: Array, columns: Array, values: Array, x: Array) -> Array:
    shape = (len(x), len(x))
    if xp.__name__ == "torch":
        return xp.sparse_csr_tensor(rows, columns, values, shape, check_invariants=False) @ x
    import scipy.sparse

    return scipy.sparse.csr_array((values, columns, rows), shape) @ x


# Reductions and copies


def softmax(xp: Module, a: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.softmax(a, 1)
    e = xp.exp(a - a.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def short_rows(xp: Module, a: Array) -> Array:
    if xp.__name__ == "numpy":
        return xp.sqrt(xp.einsum("ij,ij->i", a, a))
    return xp.linalg.vector_norm(a, axis=1)


def cumsum(xp: Module, a: Array) -> Array:
    return xp.cumsum(a, 0)


def permute(xp: Module, a: Array) -> Array:
    view = xp.einsum("ljik->ijkl", a)
    return view.contiguous() if xp.__name__ == "torch" else view.copy()


# Elements


def semlap2d(xp: Module, u: Array, g: Array, d: Array) -> Array:
    ur, us = einsum(xp, "ao,eob->eab", d, u), einsum(xp, "bo,eao->eab", d, u)
    first = einsum(xp, "mi,emj->eij", d, g[0] * ur + g[1] * us)
    return first + einsum(xp, "mj,eim->eij", d, g[1] * ur + g[2] * us)


def laplacian(xp: Module, u: Array, g: Array, d: Array) -> Array:
    ur, us, ut = (along(xp, d, u, axis) for axis in range(3))
    fluxes = [g[a] * ur + g[b] * us + g[c] * ut for a, b, c in ((0, 1, 2), (1, 3, 4), (2, 4, 5))]
    return sum(along(xp, d.T, flux, axis) for axis, flux in enumerate(fluxes))


def advect(xp: Module, u: Array, v: Array, w: Array, g: Array, d: Array) -> Arrays:
    speed = [g[3 * a] * u + g[3 * a + 1] * v + g[3 * a + 2] * w for a in range(3)]
    return tuple(sum(speed[a] * along(xp, d, f, a) for a in range(3)) for f in (u, v, w))


def advect_dealias(
    xp: Module, u: Array, v: Array, w: Array, g: Array, d: Array, up: Array, down: Array
) -> Arrays:
    u, v, w = (along_all(xp, up, f) for f in (u, v, w))
    return tuple(along_all(xp, down, f) for f in advect(xp, u, v, w, g, d))


def interp_diff(xp: Module, u: Array, p: Array, up: Array, down: Array) -> Array:
    return along_all(xp, down, p * along_all(xp, up, u))


def dg_volume(xp: Module, *inputs: Array) -> Arrays:
    u, v, w, p, matrices, dx, dy, dz = inputs

    def derivative(metric: Array, field: Array) -> Array:
        return sum(metric[:, c : c + 1] * (field @ matrices[:, :, c].T) for c in range(4))

    divergence = derivative(dx, u) + derivative(dy, v) + derivative(dz, w)
    return (derivative(dx, p), derivative(dy, p), derivative(dz, p), divergence)


def mass_gathered(xp: Module, u: Array, node: Array, w: Array, b: Array) -> Array:
    fine = einsum(xp, "eijk,ai,bj,ck->eabc", u[node], b, b, b) * w
    return scatter_add(xp, len(u), node, einsum(xp, "eabc,ai,bj,ck->eijk", fine, b, b, b))


def dg_tets(xp: Module, u: Array, d: Array, j: Array) -> Array:
    local = [u @ d[r].T for r in range(3)]
    return xp.stack([sum(j[:, x, r, None] * local[r] for r in range(3)) for x in range(3)])


# Small solves in a batch


def thomas(xp: Module, off: Array, rhs: Array) -> Array:
    c, d = [off[:, 0] / 4], [rhs[:, 0] / 4]
    for k in range(1, 64):
        pivot = 4 - off[:, k] * c[-1]
        c.append(off[:, k] / pivot)
        d.append((rhs[:, k] - off[:, k] * d[-1]) / pivot)
    for k in range(62, -1, -1):
        d[k] = d[k] - c[k] * d[k + 1]
    return xp.stack(d, 1)


def cholesky(xp: Module, a: Array) -> Array:
    return xp.linalg.cholesky(a)

"""Loopy schedules for CPUs: one work item to an element, private temporaries, no barriers."""

from collections.abc import Callable, Mapping

import loopy as lp

from loopy_common import DG_VECTORS, DG_VOLUME, PRIVATE, Kernel, Temporary, make
from workloads import M, N


class Stages:
    """Builds a kernel from loop nests that run one after another on each element."""

    def __init__(self) -> None:
        self.domains = ["{[e]: 0<=e<K}"]
        self.lines: list[str] = []
        self.temporaries: list[Temporary] = []
        self.orders: list[str] = []
        self.tags = ["e:g.0"]

    def private(self, shape: tuple[int, ...], *names: str) -> None:
        self.temporaries += [(name, shape, PRIVATE) for name in names]

    def nest(self, extents: tuple[int, ...], terms: int, *statements: str) -> None:
        """Statements over {i}, {j} and {k}, whose sums run over {o} and are unrolled."""
        names = {x: f"{x}{len(self.domains)}" for x in "ijko"}
        loops = list(names.values())[: len(extents)]
        bounds = [f"0<={x}<{n}" for x, n in zip(loops, extents, strict=True)]
        order = ",".join(loops)
        self.domains.append(f"{{[{order}]: {' and '.join(bounds)}}}")
        if terms:
            self.domains.append(f"{{[{names['o']}]: 0<={names['o']}<{terms}}}")
            self.tags.append(f"{names['o']}:unr")
        self.orders.append(order)
        self.lines += [f"for {order}", *(s.format(**names) for s in statements), "end"]

    def resample(self, source: str, target: str, matrix: str, old: int, new: int) -> None:
        """Applies `matrix` along each axis. `source` and `target` lack their last three subscripts."""
        first, second = (f"{x}{len(self.domains)}[" for x in ("first", "second"))
        self.private((new, old, old), first[:-1])
        self.private((new, new, old), second[:-1])
        self.nest((new, old, old), old, first + "{i},{j},{k}] = " + along(matrix, source, 0))
        self.nest((new, new, old), old, second + "{i},{j},{k}] = " + along(matrix, first, 1))
        self.nest((new, new, new), old, target + "{i},{j},{k}] = " + along(matrix, second, 2))

    def advection(self, n: int, source: Callable[[str], str], target: Callable[[str], str]) -> None:
        node = "{i},{j},{k}]"
        speeds = [
            f"<> V{'rst'[a]} = "
            + " + ".join(f"G[{3 * a + c},e,{node}*{source(f)}{node}" for c, f in enumerate("uvw"))
            for a in range(3)
        ]
        terms = [
            f"{target(f)}{node} = "
            + " + ".join(f"V{'rst'[a]}*{along('D', source(f), a)}" for a in range(3))
            for f in "uvw"
        ]
        self.nest((n, n, n), n, *speeds, *terms)

    def kernel(self, name: str) -> Kernel:
        body = "\n".join(["for e", *self.lines, "end"])
        k = make(name, self.domains, body, self.temporaries)
        for order in self.orders:
            k = lp.prioritize_loops(k, order)
        return lp.tag_inames(k, ", ".join(self.tags))


def along(matrix: str, field: str, axis: int) -> str:
    node = ["{i}", "{j}", "{k}"]
    row, node[axis] = node[axis], "{o}"
    return f"simul_reduce(sum, {{o}}, {matrix}[{row},{{o}}]*{field}{','.join(node)}])"


def semlap2d(name: str) -> Kernel:
    s = Stages()
    s.private((N, N), "gr", "gs")
    s.nest(
        (N, N),
        N,
        "<> r = simul_reduce(sum, {o}, D[{i},{o}]*u[e,{o},{j}])",
        "<> s = simul_reduce(sum, {o}, D[{j},{o}]*u[e,{i},{o}])",
        "gr[{i},{j}] = G[0,e,{i},{j}]*r + G[1,e,{i},{j}]*s",
        "gs[{i},{j}] = G[1,e,{i},{j}]*r + G[2,e,{i},{j}]*s",
    )
    s.nest((N, N), N, "lap[e,{i},{j}] = sum({o}, D[{o},{i}]*gr[{o},{j}] + D[{o},{j}]*gs[{i},{o}])")
    return s.kernel(name)


def semlap3d(name: str) -> Kernel:
    k = make(
        name,
        f"{{[e,i,j,k,a,b,c,m,o]: 0<=i,j,k,a,b,c,m,o<{N} and 0<=e<K}}",
        """
        for e
          for i, j, k
            <> r = simul_reduce(sum, o, D[i,o]*u[e,o,j,k])
            <> s = simul_reduce(sum, o, D[j,o]*u[e,i,o,k])
            <> t = simul_reduce(sum, o, D[k,o]*u[e,i,j,o])
            gr[i,j,k] = G[0,e,i,j,k]*r + G[1,e,i,j,k]*s + G[2,e,i,j,k]*t
            gs[i,j,k] = G[1,e,i,j,k]*r + G[3,e,i,j,k]*s + G[4,e,i,j,k]*t
            gt[i,j,k] = G[2,e,i,j,k]*r + G[4,e,i,j,k]*s + G[5,e,i,j,k]*t
          end
          lap[e,a,b,c] = sum(m, D[m,a]*gr[m,b,c] + D[m,b]*gs[a,m,c] + D[m,c]*gt[a,b,m])
        end
        """,
        [(t, (N, N, N), PRIVATE) for t in ("gr", "gs", "gt")],
    )
    k = lp.prioritize_loops(lp.prioritize_loops(k, "i,j,k"), "a,b,c")
    return lp.tag_inames(k, "e:g.0, m:unr, o:unr")


def advect(name: str) -> Kernel:
    s = Stages()
    s.advection(N, lambda f: f"{f}[e,", lambda f: f"N{f}[e,")
    return s.kernel(name)


def advect_dealias(name: str) -> Kernel:
    s = Stages()
    s.private((M, M, M), *(f"{role}{f}" for role in ("fine_", "term_") for f in "uvw"))
    for f in "uvw":
        s.resample(f"{f}[e,", f"fine_{f}[", "I", N, M)
    s.advection(M, lambda f: f"fine_{f}[", lambda f: f"term_{f}[")
    for f in "uvw":
        s.resample(f"term_{f}[", f"IN{f}[e,", "V", M, N)
    return s.kernel(name)


def interp_diff(name: str) -> Kernel:
    s = Stages()
    s.private((M, M, M), "fine", "scaled")
    s.resample("u[e,", "fine[", "I", N, M)
    s.nest((M, M, M), 0, "scaled[{i},{j},{k}] = P[e,{i},{j},{k}]*fine[{i},{j},{k}]")
    s.resample("scaled[", "Pu[e,", "V", M, N)
    return s.kernel(name)


def matvec(name: str) -> Kernel:
    """64 rows share a transposed copy of the matrix, so that the inner loop has unit stride."""
    k = make(name, "{[i,j,k]: 0<=k<K and 0<=i,j<36}", "result[k,i] = sum(j, d[i,j]*f[k,j])")
    k = lp.split_iname(lp.assume(k, "K mod 64 = 0"), "k", 64, outer_tag="g.0")
    k = lp.add_prefetch(
        k, "d[:,:]", fetch_outer_inames="k_outer", default_tag=None, temporary_address_space=PRIVATE
    )
    k = lp.prioritize_loops(lp.tag_array_axes(k, "d_fetch", "N0,N1"), "k_inner,i")
    return lp.tag_inames(k, "j:unr")


def dg_volume(name: str) -> Kernel:
    k = make(name, "{[n,m,k]: 0<=n,m<20 and 0<=k<K}", DG_VOLUME, vectors=DG_VECTORS)
    return lp.tag_inames(k, "k:g.0, m:unr")


def gemm(name: str) -> Kernel:
    """4 x 64 accumulators, which the C compiler keeps in vector registers."""
    k = make(name, "{[i,j,k]: 0<=i,j,k<K}", "c[i,j] = sum(k, a[i,k]*b[k,j])")
    k = lp.assume(k, "K mod 64 = 0")
    k = lp.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="ilp")
    return lp.split_iname(k, "j", 64, outer_tag="g.1", inner_tag="ilp.seq")


SCHEDULES: dict[str, Mapping[str, Callable[[str], Kernel]]] = {
    "semlap2d": {"serial": semlap2d},
    "semlap3d": {"serial": semlap3d},
    "semlap3d_f64": {"serial": semlap3d},
    "advect": {"serial": advect},
    "advect_dealias": {"serial": advect_dealias},
    "interp_diff": {"serial": interp_diff},
    "matvec": {"serial": matvec},
    "dg_volume": {"serial": dg_volume},
    "gemm": {"serial": gemm},
}

"""Loopy schedules for GPUs. "textbook" follows Loopy's own tests; add any that is faster."""

from collections.abc import Callable, Mapping

import loopy as lp

from loopy_common import DG_VECTORS, DG_VOLUME, LOCAL, PRIVATE, Kernel, Temporary, make, unrolled
from workloads import M, N


def semlap2d(name: str) -> Kernel:
    k = make(
        name,
        f"{{[i,j,e,m,o,o2]: 0<=i,j,m,o,o2<{N} and 0<=e<K}}",
        """
        ur(a,b) := simul_reduce(sum, o, D[a,o]*u[e,o,b])
        us(a,b) := simul_reduce(sum, o2, D[b,o2]*u[e,a,o2])
        Gux(a,b) := G$x[0,e,a,b]*ur(a,b) + G$x[1,e,a,b]*us(a,b)
        Guy(a,b) := G$y[1,e,a,b]*ur(a,b) + G$y[2,e,a,b]*us(a,b)
        lap[e,i,j] = simul_reduce(sum, m, D[m,i]*Gux(m,j)) + simul_reduce(sum, m, D[m,j]*Guy(i,m))
        """,
    )
    k = lp.tag_inames(k, "i:l.0, j:l.1, e:g.0")
    k = lp.add_prefetch(k, "D[:,:]", fetch_outer_inames="e", default_tag="l.auto")
    k = lp.add_prefetch(k, "u[e,:,:]", default_tag="l.auto")
    for use, sweep in (
        ("ur(m,j)", "m,j"),
        ("us(i,m)", "i,m"),
        ("Gux(m,j)", "m,j"),
        ("Guy(i,m)", "i,m"),
    ):
        k = lp.precompute(k, use, sweep, default_tag="l.auto")
    for tagged in ("G$x", "G$y"):
        k = lp.add_prefetch(k, f"{tagged}[:,e,:,:]", default_tag="l.auto")
    return lp.tag_inames(k, "o:unr, m:unr")


def semlap2d_packed(name: str, pack: int) -> Kernel:
    tile = (pack, N, N)
    k = make(
        name,
        f"{{[g,b,i,j,m,o]: 0<=i,j,m,o<{N} and 0<=b<{pack} and 0<={pack}g and {pack}g+{pack}<=K}}",
        f"""
        for g, b, i, j
          <> e = {pack}*g + b
          us[b,i,j] = u[e,i,j]
          <> r = simul_reduce(sum, o, D[i,o]*us[b,o,j])
          <> s = simul_reduce(sum, o, D[j,o]*us[b,i,o])
          gx[b,i,j] = G[0,e,i,j]*r + G[1,e,i,j]*s
          gy[b,i,j] = G[1,e,i,j]*r + G[2,e,i,j]*s
          lap[e,i,j] = sum(m, D[m,i]*gx[b,m,j] + D[m,j]*gy[b,i,m])
        end
        """,
        [(t, tile, LOCAL) for t in ("us", "gx", "gy")],
    )
    return lp.tag_inames(k, "g:g.0, j:l.0, i:l.1, b:l.2, m:unr, o:unr")


def semlap3d_textbook(name: str) -> Kernel:
    k = make(
        name,
        f"{{[i,j,k,e,m,o1,o2,o3]: 0<=i,j,k,m,o1,o2,o3<{N} and 0<=e<K}}",
        """
        ur(a,b,c) := simul_reduce(sum, o1, D[a,o1]*u[e,o1,b,c])
        us(a,b,c) := simul_reduce(sum, o2, D[b,o2]*u[e,a,o2,c])
        ut(a,b,c) := simul_reduce(sum, o3, D[c,o3]*u[e,a,b,o3])
        lap[e,i,j,k] = sum(m, \
            D[m,i]*(G[0,e,m,j,k]*ur(m,j,k) + G[1,e,m,j,k]*us(m,j,k) + G[2,e,m,j,k]*ut(m,j,k)) \
          + D[m,j]*(G[1,e,i,m,k]*ur(i,m,k) + G[3,e,i,m,k]*us(i,m,k) + G[4,e,i,m,k]*ut(i,m,k)) \
          + D[m,k]*(G[2,e,i,j,m]*ur(i,j,m) + G[4,e,i,j,m]*us(i,j,m) + G[5,e,i,j,m]*ut(i,j,m)))
        """,
    )
    k = lp.tag_inames(k, "i:l.0, j:l.1, e:g.0")
    for array in ("u[e,:,:,:]", "D[:,:]", "G[:,e,:,:,:]"):
        k = lp.add_prefetch(k, array, fetch_outer_inames="e", default_tag="l.auto")
    for rule in ("ur", "us", "ut"):
        k = lp.precompute(k, rule, "i,j,k,m", precompute_outer_inames="e", default_tag="l.auto")
    return k


def semlap3d_cube(name: str) -> Kernel:
    k = make(
        name,
        f"{{[e,i,j,k,m,o]: 0<=i,j,k,m,o<{N} and 0<=e<K}}",
        """
        for e, i, j, k
          q[i,j,k] = u[e,i,j,k]
          <> r = simul_reduce(sum, o, D[i,o]*q[o,j,k])
          <> s = simul_reduce(sum, o, D[j,o]*q[i,o,k])
          <> t = simul_reduce(sum, o, D[k,o]*q[i,j,o])
          gr[i,j,k] = G[0,e,i,j,k]*r + G[1,e,i,j,k]*s + G[2,e,i,j,k]*t
          gs[i,j,k] = G[1,e,i,j,k]*r + G[3,e,i,j,k]*s + G[4,e,i,j,k]*t
          gt[i,j,k] = G[2,e,i,j,k]*r + G[4,e,i,j,k]*s + G[5,e,i,j,k]*t
          lap[e,i,j,k] = sum(m, D[m,i]*gr[m,j,k] + D[m,j]*gs[i,m,k] + D[m,k]*gt[i,j,m])
        end
        """,
        [(t, (N, N, N), LOCAL) for t in ("q", "gr", "gs", "gt")],
    )
    return lp.tag_inames(k, "e:g.0, k:l.0, j:l.1, i:l.2, m:unr, o:unr")


def semlap3d_columns(name: str, aligned: bool) -> Kernel:
    k = make(
        name,
        f"{{[e,h,i,l,j,k,m,o]: 0<=h,i,l,j,k,m,o<{N} and 0<=e<K}}",
        """
        for e, j, k
          Ds[j,k] = D[j,k]
          col[h] = u[e,h,j,k]
          q[h,j,k] = col[h]
          for i
            <> r = simul_reduce(sum, o, Ds[i,o]*col[o])
            <> s = simul_reduce(sum, o, Ds[j,o]*q[i,o,k])
            <> t = simul_reduce(sum, o, Ds[k,o]*q[i,j,o])
            gr[i] = G[0,e,i,j,k]*r + G[1,e,i,j,k]*s + G[2,e,i,j,k]*t
            gs[i,j,k] = G[1,e,i,j,k]*r + G[3,e,i,j,k]*s + G[4,e,i,j,k]*t
            gt[i,j,k] = G[2,e,i,j,k]*r + G[4,e,i,j,k]*s + G[5,e,i,j,k]*t
          end
          lap[e,l,j,k] = sum(m, Ds[m,l]*gr[m] + Ds[m,j]*gs[l,m,k] + Ds[m,k]*gt[l,j,m])
        end
        """,
        [
            *((t, (N, N, N), LOCAL) for t in ("q", "gs", "gt")),
            ("Ds", (N, N), LOCAL),
            ("col", (N,), PRIVATE),
            ("gr", (N,), PRIVATE),
        ],
        aligned=aligned,
    )
    return lp.tag_inames(k, "e:g.0, k:l.0, j:l.1, h:unr, i:unr, l:unr, m:unr, o:unr")


def advection_terms(store: Callable[[str], str]) -> str:
    """Statements for the advection term at node (i,j,k) of the local fields us, vs, ws."""
    lines = [
        f"<> V{a} = "
        + " + ".join(f"G[{3 * a + c},e,i,j,k]*{f}s[i,j,k]" for c, f in enumerate("uvw"))
        for a in range(3)
    ]
    for f in "uvw":
        m = f"m{f}"
        lines.append(
            f"{store(f)} = V0*simul_reduce(sum, {m}, Ds[i,{m}]*{f}s[{m},j,k])"
            f" + V1*simul_reduce(sum, {m}, Ds[j,{m}]*{f}s[i,{m},k])"
            f" + V2*simul_reduce(sum, {m}, Ds[k,{m}]*{f}s[i,j,{m}])"
        )
    return "\n".join(lines)


def advect(name: str, i_tag: str) -> Kernel:
    loads = "\n".join(f"{f}s[h,j,k] = {f}[e,h,j,k]" for f in "uvw")
    k = make(
        name,
        f"{{[e,h,i,j,k,mu,mv,mw]: 0<=h,i,j,k,mu,mv,mw<{N} and 0<=e<K}}",
        f"for e, j, k\nDs[j,k] = D[j,k]\n{loads}\nfor i\n"
        + advection_terms(lambda f: f"N{f}[e,i,j,k]")
        + "\nend\nend",
        [*((f"{f}s", (N, N, N), LOCAL) for f in "uvw"), ("Ds", (N, N), LOCAL)],
    )
    return lp.tag_inames(k, f"e:g.0, k:l.0, j:l.1, h:unr, i:{i_tag}, mu:unr, mv:unr, mw:unr")


class Pencils:
    """Builds sum-factorised stages in which each work item owns one line of nodes."""

    def __init__(self) -> None:
        self.domains = ["{[e]: 0<=e<K}"]
        self.lines: list[str] = []
        self.tags = ["e:g.0"]
        self.temporaries: list[Temporary] = []

    def local(self, name: str, shape: tuple[int, ...]) -> None:
        self.temporaries.append((name, shape, LOCAL))

    def stage(
        self,
        source: str,
        target: str,
        matrix: str,
        axis: int,
        extents: tuple[int, ...],
        size: int,
        scale: str = "",
    ) -> None:
        n = len(self.domains)
        a, b, r, o, h, line = (f"{x}{n}" for x in ("a", "b", "r", "o", "h", "line"))
        wide, narrow = (x for d, x in enumerate(extents) if d != axis)

        def index(along: str) -> str:
            rest = iter((a, b))
            return ",".join(along if d == axis else next(rest) for d in range(3))

        self.domains.append(
            f"{{[{a},{b},{r},{o},{h}]: 0<={a}<{wide} and 0<={b}<{narrow}"
            f" and 0<={r}<{size} and 0<={o},{h}<{extents[axis]}}}"
        )
        self.temporaries.append((line, (extents[axis],), PRIVATE))
        self.tags += [f"{b}:l.0", f"{a}:l.1", f"{r}:unr", f"{o}:unr", f"{h}:unr"]
        self.lines += [
            f"for {a}, {b}",
            f"{line}[{h}] = {source}{index(h)}]",
            f"{target}{index(r)}] = {scale and scale + index(r) + ']*'}sum({o}, {matrix}[{r},{o}]*{line}[{o}])",
            "end",
        ]

    def interpolate(self, source: str, target: str, scale: str = "") -> None:
        self.stage(source, "s1[", "I", 0, (N, N, N), M)
        self.stage("s1[", "s2[", "I", 1, (M, N, N), M)
        self.stage("s2[", target, "I", 2, (M, M, N), M, scale)

    def project(self, source: str, target: str) -> None:
        self.stage(source, "s2[", "V", 2, (M, M, M), N)
        self.stage("s2[", "s1[", "V", 1, (M, M, N), N)
        self.stage("s1[", target, "V", 0, (M, N, N), N)

    def kernel(self, name: str) -> Kernel:
        self.local("s1", (M, N, N + 1))
        self.local("s2", (M, M, N + 1))
        k = make(
            name,
            self.domains,
            "\n".join(["for e", *self.lines, "end"]),
            self.temporaries,
            constant=("I", "V"),
            seq_dependencies=True,
        )
        return lp.tag_inames(k, ", ".join(self.tags))


def interp_diff(name: str) -> Kernel:
    p = Pencils()
    p.local("s3", (M, M, M + 1))
    p.interpolate("u[e,", "s3[", "P[e,")
    p.project("s3[", "Pu[e,")
    return p.kernel(name)


def advect_dealias(name: str) -> Kernel:
    p = Pencils()
    p.local("Ds", (M, M + 1))
    for f in "uvw":
        p.local(f"{f}s", (M, M, M))
        p.temporaries.append((f"n{f}", (M,), PRIVATE))
        p.interpolate(f"{f}[e,", f"{f}s[")
    p.domains.append(f"{{[i,j,k,mu,mv,mw,l]: 0<=i,j,k,mu,mv,mw,l<{M}}}")
    p.tags += ["k:l.0", "j:l.1", "i:unr", "mu:unr", "mv:unr", "mw:unr", "l:unr"]
    p.lines += [
        "for j, k",
        "Ds[j,k] = D[j,k]",
        "for i",
        advection_terms(lambda f: f"n{f}[i]"),
        "end",
        *(f"{f}s[l,j,k] = n{f}[l]" for f in "uvw"),
        "end",
    ]
    for f in "uvw":
        p.project(f"{f}s[", f"IN{f}[e,")
    return p.kernel(name)


def matvec(name: str, rows: int, ilp: int) -> Kernel:
    k = make(name, "{[i,j,k]: 0<=k<K and 0<=i,j<36}", "result[k,i] = sum(j, d[i,j]*f[k,j])")
    k = lp.assume(k, f"K mod {rows * ilp} = 0")
    k = lp.split_iname(k, "k", rows * ilp, outer_tag="g.0")
    k = lp.split_iname(k, "k_inner", rows, outer_tag="ilp", inner_tag="l.1")
    k = lp.tag_inames(k, "i:l.0, j:unr")
    k = lp.add_prefetch(k, "d[:,:]", fetch_outer_inames="k_outer", default_tag="l.auto")
    k = lp.add_prefetch(
        k, "f", "j,k_inner_inner,k_inner_outer", fetch_outer_inames="k_outer", default_tag="l.auto"
    )
    return lp.tag_array_axes(k, "d_fetch", "N0,N1")


def dg_volume(name: str, rows: int, ilp: int) -> Kernel:
    k = make(name, "{[n,m,k]: 0<=n,m<20 and 0<=k<K}", DG_VOLUME, vectors=DG_VECTORS)
    k = lp.assume(k, f"K mod {rows * ilp} = 0")
    k = lp.split_iname(k, "k", rows * ilp, outer_tag="g.0")
    k = lp.split_iname(k, "k_inner", rows, outer_tag="ilp", inner_tag="l.1")
    k = lp.tag_inames(k, "n:l.0, m:unr")
    k = lp.add_prefetch(k, "DrDsDt[:,:]", fetch_outer_inames="k_outer", default_tag="l.auto")
    for f in "uvwp":
        k = lp.add_prefetch(
            k,
            f,
            "m,k_inner_inner,k_inner_outer",
            fetch_outer_inames="k_outer",
            default_tag="l.auto",
        )
    return lp.tag_array_axes(k, "DrDsDt_fetch", "N0,N1")


def matvec_registers(name: str) -> Kernel:
    """The hand-tuned form: 4 x 12 results to a work item, staged in and out."""
    k = make(
        name,
        [
            "{[g]: 0<=128g and 128g+128<=K}",
            "{[a,b,h,q,z]: 0<=a<32 and 0<=b<3 and 0<=h,z<48 and 0<=q<14}",
            "{[r,c,j,jj,r0,c0,r1,c1]: 0<=r,r0,r1,jj<4 and 0<=c,c0,c1<12 and 0<=j<9}",
        ],
        """
        for g, a, b
          for q
            if 96*q + 32*b + a < 1296
              ms[96*q + 32*b + a] = d[96*q + 32*b + a]
            end
          end
          s[96*h + 32*b + a] = f[4608*g + 96*h + 32*b + a]
          y[r0,c0] = 0
          y[r,c] = y[r,c] + ms[36*(12*b + c) + 4*j + jj]*s[36*(a + 32*r) + 4*j + jj]
          s[36*(a + 32*r1) + 12*b + c1] = y[r1,c1]
          result[4608*g + 96*z + 32*b + a] = s[96*z + 32*b + a]
        end
        """,
        [("ms", (1296,), LOCAL), ("s", (4608,), LOCAL), ("y", (4, 12), PRIVATE)],
        flat=("d", "f", "result"),
        seq_dependencies=True,
    )
    k = lp.prioritize_loops(k, "j,jj,c,r")
    return lp.tag_inames(k, "g:g.0, a:l.0, b:l.1, " + unrolled("h q z r c jj r0 c0 r1 c1"))


def dg_volume_rows(name: str) -> Kernel:
    """The hand-tuned form: an element's fields in registers, the results staged."""
    fields = "uvwp"
    lines = ["for g, t", "ms[64*q + t] = DrDsDt[64*q + t]"]
    lines += [f"{f}r[h] = {f}[64*g + t, h]" for f in fields]
    lines += [f"{d}r[l] = {d}[64*g + t, l]" for d in ("dx", "dy", "dz")]
    lines += ["for n, nn", *(f"g{f}[c0] = 0" for f in fields), "for m, c"]
    lines += [f"g{f}[c] = g{f}[c] + ms[80*(4*n + nn) + 4*m + c]*{f}r[m]" for f in fields]
    lines.append("end")
    terms = {"u": ["xp"], "v": ["yp"], "w": ["zp"], "p": ["xu", "yv", "zw"]}
    for f, pairs in terms.items():
        products = (f"d{p[0]}r[{c}]*g{p[1]}[{c}]" for p in pairs for c in range(4))
        lines.append(f"{f}s[20*t + 4*n + nn] = {' + '.join(products)}")
    lines += ["end", *(f"rhs{f}[1280*g + 64*z + t] = {f}s[64*z + t]" for f in fields), "end"]
    temporaries: list[Temporary] = [("ms", (1600,), LOCAL)]
    temporaries += [(f"d{x}r", (4,), PRIVATE) for x in "xyz"]
    for f in fields:
        temporaries += [
            (f"{f}s", (1280,), LOCAL),
            (f"{f}r", (20,), PRIVATE),
            (f"g{f}", (4,), PRIVATE),
        ]
    domains = [
        "{[g,t]: 0<=64g and 64g+64<=K and 0<=t<64}",
        "{[q,h,l,z]: 0<=q<25 and 0<=h,z<20 and 0<=l<4}",
        "{[n,nn,m,c,c0]: 0<=n<5 and 0<=nn,c,c0<4 and 0<=m<20}",
    ]
    k = make(
        name,
        domains,
        "\n".join(lines),
        temporaries,
        flat=("DrDsDt", *(f"rhs{f}" for f in fields)),
        seq_dependencies=True,
    )
    k = lp.prioritize_loops(k, "n,nn,m,c")
    return lp.tag_inames(k, "g:g.0, t:l.0, " + unrolled("q h l z nn m c c0"))


def gemm(name: str) -> Kernel:
    """The hand-tuned form: 128 x 128 results to a group and 8 x 8 to a work item."""
    domains = [
        "{[gi,gj,ko]: 0<=gi,gj,ko and 128gi+128<=K and 128gj+128<=K and 8ko+8<=K}",
        "{[x,y,h,k]: 0<=x,y<16 and 0<=h<4 and 0<=k<8}",
        "{[i,j,i0,j0,i1,j1]: 0<=i,j,i0,j0,i1,j1<8}",
    ]
    k = make(
        name,
        domains,
        """
        for gi, gj, x, y
          acc[i0,j0] = 0
          for ko
            for h
              at[x % 8, 32*h + 2*y + x // 8] = a[128*gi + 32*h + 2*y + x // 8, 8*ko + x % 8]
              bt[2*h + y // 8, 16*(y % 8) + x] = b[8*ko + 2*h + y // 8, 128*gj + 16*(y % 8) + x]
            end
            acc[i,j] = acc[i,j] + at[k, 64*(i // 4) + 4*y + i % 4]*bt[k, 64*(j // 4) + 4*x + j % 4]
          end
          c[128*gi + 64*(i1 // 4) + 4*y + i1 % 4, 128*gj + 64*(j1 // 4) + 4*x + j1 % 4] = acc[i1,j1]
        end
        """,
        [("at", (8, 132), LOCAL), ("bt", (8, 128), LOCAL), ("acc", (8, 8), PRIVATE)],
        seq_dependencies=True,
    )
    k = lp.prioritize_loops(lp.assume(k, "K mod 128 = 0"), "k,i,j")
    return lp.tag_inames(k, "gj:g.0, gi:g.1, x:l.0, y:l.1, " + unrolled("h k i j i0 j0 i1 j1"))


LAPLACIANS: Mapping[str, Callable[[str], Kernel]] = {
    "textbook": semlap3d_textbook,
    "cube": semlap3d_cube,
    "columns": lambda n: semlap3d_columns(n, False),
    "aligned": lambda n: semlap3d_columns(n, True),
}
SCHEDULES: dict[str, Mapping[str, Callable[[str], Kernel]]] = {
    "semlap2d": {"textbook": semlap2d, "packed": lambda n: semlap2d_packed(n, 4)},
    "semlap3d": LAPLACIANS,
    "semlap3d_f64": LAPLACIANS,
    "advect": {"columns": lambda n: advect(n, "unr"), "rolled": lambda n: advect(n, "for")},
    "advect_dealias": {"pencils": advect_dealias},
    "interp_diff": {"pencils": interp_diff},
    "matvec": {"ilp": lambda n: matvec(n, 8, 16), "registers": matvec_registers},
    "dg_volume": {"ilp": lambda n: dg_volume(n, 8, 4), "rows": dg_volume_rows},
    "gemm": {"registers": gemm},
}

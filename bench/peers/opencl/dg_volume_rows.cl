// Each work item holds one element's fields in registers. Results leave through local memory.
TILE(matrix, 1600); TILE(s, 4 * ITEMS * 20);
global const real *const in[4] = {u, v, w, p};
global real *const out[4] = {rhsu, rhsv, rhsw, rhsp};
const int e = g * ITEMS + t;
real field[4][20], mx[4], my[4], mz[4];
COPY4(400, local, matrix, global, DrDsDt)
FOR(f, 4) LOAD4(field[f], 20, global, in[f] + 20 * e)
LOAD4(mx, 4, global, dx + 4 * e) LOAD4(my, 4, global, dy + 4 * e) LOAD4(mz, 4, global, dz + 4 * e)
#define DOT(metric, f) metric[0] * grad[f][0] + metric[1] * grad[f][1] + metric[2] * grad[f][2] + metric[3] * grad[f][3]
SYNC;
ROLLED for (int n0 = 0; n0 < 5; ++n0) {
  real y[4][4];
  FOR(n, 4) {
    real grad[4][4] = {{0}};
    FOR(m, 20) FOR(c, 4) FOR(f, 4) grad[f][c] += matrix[(4 * n0 + n) * 80 + 4 * m + c] * field[f][m];
    y[0][n] = DOT(mx, 3); y[1][n] = DOT(my, 3); y[2][n] = DOT(mz, 3);
    y[3][n] = DOT(mx, 0) + DOT(my, 1) + DOT(mz, 2);
  }
  FOR(f, 4) STORE(y[f], 4, s + (f * ITEMS + t) * 20 + 4 * n0, 1)
}
SYNC;
FOR(f, 4) COPY4(ITEMS * 5, global, out[f] + g * ITEMS * 20, local, s + f * ITEMS * 20)

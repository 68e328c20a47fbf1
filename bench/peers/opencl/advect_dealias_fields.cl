// Each work item holds the same line of all three fields. The advection term grows one axis at a time.
TILE(a, 3 * 1728); TILE(b, 3 * 1728);
global const real *const in[3] = {u, v, w};
global real *const out[3] = {INu, INv, INw};
real x[3][12], y[3][12], n[3][12], speed[12];
const int coarse = t / 12 * 96 + t % 12, fine = t / 12 * 144 + t % 12;
#define METRIC(c) G[((c) * K + g) * 1728 + 144 * i + t]
#define AT(array, f) array[1728 * f + 144 * i + t]
#define ADD_TERM(axis, line, step) \
  SYNC; FOR(f, 3) LOAD(x[f], 12, a + 1728 * f + line, step) \
  APPLY_ALL(3, y, 12, D_, x, 12) FOR(f, 3) STORE(y[f], 12, b + 1728 * f + line, step) SYNC; \
  FOR(i, 12) speed[i] = METRIC(3 * axis) * AT(a, 0) + METRIC(3 * axis + 1) * AT(a, 1) + METRIC(3 * axis + 2) * AT(a, 2); \
  FOR(f, 3) FOR(i, 12) n[f][i] += speed[i] * AT(b, f);

if (t < 64) {
  FOR(f, 3) LOAD4(x[f], 8, global, in[f] + g * 512 + 8 * t)
  APPLY_ALL(3, y, 12, I_, x, 8) FOR(f, 3) STORE(y[f], 12, a + 1728 * f + 12 * t, 1)
}
SYNC;
if (t < 96) {
  FOR(f, 3) LOAD(x[f], 8, a + 1728 * f + coarse, 12)
  APPLY_ALL(3, y, 12, I_, x, 8) FOR(f, 3) STORE(y[f], 12, b + 1728 * f + fine, 12)
}
SYNC;
FOR(f, 3) LOAD(x[f], 8, b + 1728 * f + t, 144)
APPLY_ALL(3, y, 12, I_, x, 8) FOR(f, 3) STORE(y[f], 12, a + 1728 * f + t, 144)

FOR(i, 12) speed[i] = METRIC(0) * y[0][i] + METRIC(1) * y[1][i] + METRIC(2) * y[2][i];
APPLY_ALL(3, n, 12, D_, y, 12) FOR(f, 3) FOR(i, 12) n[f][i] *= speed[i];
ADD_TERM(1, fine, 12)
ADD_TERM(2, 12 * t, 1)

SYNC;
APPLY_ALL(3, y, 8, V_, n, 12) FOR(f, 3) STORE(y[f], 8, b + 1728 * f + t, 144)
SYNC;
if (t < 96) {
  FOR(f, 3) LOAD(x[f], 12, b + 1728 * f + fine, 12)
  APPLY_ALL(3, y, 8, V_, x, 12) FOR(f, 3) STORE(y[f], 8, a + 1728 * f + coarse, 12)
}
SYNC;
if (t < 64) {
  FOR(f, 3) LOAD(x[f], 12, a + 1728 * f + 12 * t, 1)
  APPLY_ALL(3, y, 8, V_, x, 12) FOR(f, 3) STORE4(y[f], 8, global, out[f] + g * 512 + 8 * t)
}

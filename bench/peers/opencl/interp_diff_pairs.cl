// Each work item holds the same line of two elements, which halves the fetches of I and V.
TILE(a, 2 * 1152); TILE(b, 2 * 1152);
real x[2][8], y[2][12];
const int coarse = t / 12 * 96 + t % 12, fine = t / 12 * 144 + t % 12;
if (t < 64) {
  FOR(e, 2) LOAD4(x[e], 8, global, u + (2 * g + e) * 512 + 8 * t)
  APPLY_ALL(2, y, 12, I_, x, 8) FOR(e, 2) STORE(y[e], 12, a + 1152 * e + 12 * t, 1)
}
SYNC;
if (t < 96) {
  FOR(e, 2) LOAD(x[e], 8, a + 1152 * e + coarse, 12)
  APPLY_ALL(2, y, 12, I_, x, 8) FOR(e, 2) STORE(y[e], 12, b + 1152 * e + fine, 12)
}
SYNC;
real weight[2][12];
FOR(e, 2) LOAD(weight[e], 12, P + (2 * g + e) * 1728 + t, 144)
FOR(e, 2) LOAD(x[e], 8, b + 1152 * e + t, 144)
APPLY_ALL(2, y, 12, I_, x, 8)
FOR(e, 2) FOR(i, 12) y[e][i] *= weight[e][i];
APPLY_ALL(2, x, 8, V_, y, 12) FOR(e, 2) STORE(x[e], 8, a + 1152 * e + t, 144)
SYNC;
if (t < 96) {
  FOR(e, 2) LOAD(y[e], 12, a + 1152 * e + fine, 12)
  APPLY_ALL(2, x, 8, V_, y, 12) FOR(e, 2) STORE(x[e], 8, b + 1152 * e + coarse, 12)
}
SYNC;
if (t < 64) {
  FOR(e, 2) LOAD(y[e], 12, b + 1152 * e + 12 * t, 1)
  APPLY_ALL(2, x, 8, V_, y, 12) FOR(e, 2) STORE4(x[e], 8, global, Pu + (2 * g + e) * 512 + 8 * t)
}

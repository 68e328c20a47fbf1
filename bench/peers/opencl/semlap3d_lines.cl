// 64 work items to an element, each holding one line in registers.
TILE(a, 8 * 72); TILE(b, 8 * 72);
const int p = t / 8, q = t % 8;
const size_t at = (size_t)g * 512 + t, plane = (size_t)K * 512;
real c[8], r[8], x[8], y[8];
LOAD(c, 8, u + at, 64) STORE(c, 8, a + t, 72) STORE(c, 8, b + 9 * p + q, 72) APPLY(r, 8, D_, 8, 1, c, 8) SYNC;
LOAD(x, 8, a + 72 * p + q, 8) APPLY(y, 8, D_, 8, 1, x, 8) STORE(y, 8, a + 72 * p + q, 8)
LOAD(x, 8, b + 9 * t, 1) APPLY(y, 8, D_, 8, 1, x, 8) STORE(y, 8, b + 9 * t, 1) SYNC;
FOR(i, 8) {
  real m[6]; LOAD(m, 6, G + at + 64 * i, plane)
  real us = a[72 * i + t], ut = b[72 * i + 9 * p + q];
  c[i] = m[0] * r[i] + m[1] * us + m[2] * ut;
  a[72 * i + t] = m[1] * r[i] + m[3] * us + m[4] * ut;
  b[72 * i + 9 * p + q] = m[2] * r[i] + m[4] * us + m[5] * ut;
}
APPLY(r, 8, D_, 1, 8, c, 8) SYNC;
LOAD(x, 8, a + 72 * p + q, 8) APPLY(y, 8, D_, 1, 8, x, 8) STORE(y, 8, a + 72 * p + q, 8)
LOAD(x, 8, b + 9 * t, 1) APPLY(y, 8, D_, 1, 8, x, 8) STORE(y, 8, b + 9 * t, 1) SYNC;
FOR(i, 8) lap[at + 64 * i] = r[i] + a[72 * i + t] + b[72 * i + 9 * p + q];

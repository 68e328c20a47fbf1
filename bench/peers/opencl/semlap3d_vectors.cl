// For CPUs: one work item to an element, the last axis as one vector, no barriers.
real8 rows[8], columns[8], gr[64], gs[64], gt[64];
FOR(o, 8) { rows[o] = vload8(o, D); real c[8]; LOAD(c, 8, D + o, 8) columns[o] = vload8(0, c); }
global const real8 *q = (global const real8 *)u + (size_t)g * 64, *m = (global const real8 *)G + (size_t)g * 64;
const size_t plane = (size_t)K * 64;
for (int n = 0; n < 64; ++n) {
  const int i = n / 8, j = n % 8;
  real8 x = 0, y = 0, z = 0;
  FOR(o, 8) { x += D[8 * i + o] * q[8 * o + j]; y += D[8 * j + o] * q[8 * i + o]; z += columns[o] * ((global const real *)(q + n))[o]; }
  gr[n] = m[n] * x + m[plane + n] * y + m[2 * plane + n] * z;
  gs[n] = m[plane + n] * x + m[3 * plane + n] * y + m[4 * plane + n] * z;
  gt[n] = m[2 * plane + n] * x + m[4 * plane + n] * y + m[5 * plane + n] * z;
}
for (int n = 0; n < 64; ++n) {
  const int i = n / 8, j = n % 8;
  real8 x = 0, y = 0, z = 0;
  FOR(o, 8) { x += D[8 * o + i] * gr[8 * o + j]; y += D[8 * o + j] * gs[8 * i + o]; z += rows[o] * ((real *)(gt + n))[o]; }
  ((global real8 *)lap)[(size_t)g * 64 + n] = x + y + z;
}

// Eight work items to an element, each holding one line in registers.
TILE(s, 16 * 72);
local real *m = s + t / 8 * 72; const int j = t % 8;
const size_t at = (size_t)(g * 16 + t / 8) * 64 + j, plane = (size_t)K * 64;
real c[8], r[8], x[8], y[8], g0[8], g1[8], g2[8];
LOAD(c, 8, u + at, 8) LOAD(g0, 8, G + at, 8) LOAD(g1, 8, G + plane + at, 8) LOAD(g2, 8, G + 2 * plane + at, 8)
STORE(c, 8, m + j, 9) APPLY(r, 8, D_, 8, 1, c, 8) SYNC;
LOAD(x, 8, m + 9 * j, 1) APPLY(y, 8, D_, 8, 1, x, 8) STORE(y, 8, m + 9 * j, 1) SYNC;
FOR(i, 8) { real us = m[9 * i + j]; c[i] = g0[i] * r[i] + g1[i] * us; m[9 * i + j] = g1[i] * r[i] + g2[i] * us; }
APPLY(r, 8, D_, 1, 8, c, 8) SYNC;
LOAD(x, 8, m + 9 * j, 1) APPLY(y, 8, D_, 1, 8, x, 8) STORE(y, 8, m + 9 * j, 1) SYNC;
FOR(i, 8) lap[at + 8 * i] = r[i] + m[9 * i + j];

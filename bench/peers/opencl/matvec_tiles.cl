// Each work item owns 4 rows by 12 columns, and a warp reads one matrix entry at a time.
TILE(m, 36 * 36); TILE(s, 128 * 36);
const int row = t % 32, column = t / 32 * 12;
COPY4(324, local, m, global, d) COPY4(1152, local, s, global, f + g * 128 * 36)
real y[4][12] = {{0}};
SYNC;
ROLLED for (int j0 = 0; j0 < 9; ++j0)
  FOR(j, 4) FOR(c, 12) FOR(r, 4) y[r][c] += m[(column + c) * 36 + 4 * j0 + j] * s[(row + 32 * r) * 36 + 4 * j0 + j];
SYNC; FOR(r, 4) STORE(y[r], 12, s + (row + 32 * r) * 36 + column, 1) SYNC;
COPY4(1152, global, result + g * 128 * 36, local, s)

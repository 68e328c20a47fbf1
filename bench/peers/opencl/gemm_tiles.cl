// A group makes 128 x 128 entries and a work item 8 x 8, in runs of four. Square matrices only.
TILE(as, 16 * 132); TILE(bs, 16 * 128);
const int i0 = get_group_id(1) * 128, j0 = g * 128, tx = t % 16, ty = t / 16;
#define RUN(item, x) ((x) / 4 * 64 + item * 4 + (x) % 4)
real sums[8][8] = {{0}};
ROLLED for (int k0 = 0; k0 < K; k0 += 16) {
  real x[2][4], y[2][4];
  SYNC;
  FOR(h, 2) LOAD4(x[h], 4, global, a + (i0 + 64 * h + t / 4) * K + k0 + t % 4 * 4)
  FOR(h, 2) LOAD4(y[h], 4, global, b + (k0 + 8 * h + t / 32) * K + j0 + t % 32 * 4)
  FOR(h, 2) STORE(x[h], 4, as + t % 4 * 4 * 132 + 64 * h + t / 4, 132)
  FOR(h, 2) STORE(y[h], 4, bs + 1024 * h + 4 * t, 1)
  SYNC;
  FOR(k, 16) FOR(i, 8) FOR(j, 8) sums[i][j] += as[132 * k + RUN(ty, i)] * bs[128 * k + RUN(tx, j)];
}
FOR(i, 8) FOR(h, 2) STORE4((sums[i] + 4 * h), 4, global, c + (i0 + RUN(ty, i)) * K + j0 + RUN(tx, 4 * h))

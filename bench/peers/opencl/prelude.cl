// Shared by the other files here, each of which is the body of a kernel with group `g` and item `t`.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define FOR(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define TILE(name, n) local real name[n] __attribute__((aligned(16)))
// out[r] = sum over o of matrix[r * rs + o * os] * in[o], on private lines.
#define APPLY(out, rows, matrix, rs, os, in, cols) \
  FOR(r_, rows) { real s_ = 0; FOR(o_, cols) s_ += matrix(r_ * rs + o_ * os) * in[o_]; out[r_] = s_; }
#define LOAD(line, n, from, step) FOR(q_, n) line[q_] = (from)[q_ * step];
#define STORE(line, n, to, step) FOR(q_, n) (to)[q_ * step] = line[q_];
#define LOAD4(line, n, space, from) FOR(q_, n / 4) { real4 v_ = ((space const real4 *)(from))[q_]; \
  line[4*q_] = v_.x; line[4*q_+1] = v_.y; line[4*q_+2] = v_.z; line[4*q_+3] = v_.w; }
#define STORE4(line, n, space, to) FOR(q_, n / 4) \
  ((space real4 *)(to))[q_] = (real4)(line[4*q_], line[4*q_+1], line[4*q_+2], line[4*q_+3]);
// APPLY on several lines at once, so that each matrix entry is fetched once for all of them.
#define APPLY_ALL(lines, out, rows, matrix, in, cols) FOR(r_, rows) { \
  FOR(f_, lines) out[f_][r_] = 0; \
  FOR(o_, cols) FOR(f_, lines) out[f_][r_] += matrix(r_ * cols + o_) * in[f_][o_]; }
// The group's ITEMS work items copy `n` vectors of four.
#define COPY4(n, to_space, to, from_space, from) FOR(p_, (n + ITEMS - 1) / ITEMS) { \
  const int x_ = t + p_ * ITEMS; \
  if (n % ITEMS == 0 || x_ < n) ((to_space real4 *)(to))[x_] = ((from_space const real4 *)(from))[x_]; }
#define ROLLED _Pragma("unroll 1")

#include "deep.h"
#include "diffuse.h"
#include "fft.h"
#include "gather.h"
#include "halvings.h"
#include "product.h"
#define Product Single
#include "single.h"
#undef Product
#include "weigh.h"

#include <complex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(test) ((test) ? 0 : (printf("line %d: %s\n", __LINE__, #test), exit(1), 0))

static void diffuse(void) {
  // At rate 1 each step turns the ring by one place.
  double u[6] = {0, 1, 2, 3, 4, 5}, total = -1;
  CHECK(Diffuse(u, 1, 4, &total, 6) == KERNEL_OK);
  CHECK(u[0] == 4 && u[1] == 5 && u[2] == 0 && total == 15);

  CHECK(Diffuse(u, 1, 1, &total, 5) == KERNEL_ERROR_ASSUMPTION);
  CHECK(strstr(Diffuse_error(), "n % 2 == 0"));
  CHECK(Diffuse(u, 1, -1, &total, 6) == KERNEL_ERROR_SIZE && strstr(Diffuse_error(), "`steps`"));
  CHECK(Diffuse(u, 1, 1, &total, INT64_MAX - 1) == KERNEL_ERROR_SIZE);
  CHECK(Diffuse(NULL, 1, 1, &total, 6) == KERNEL_ERROR_NULL && strstr(Diffuse_error(), "`u`"));
  CHECK(Diffuse(u, 1, 1, u + 5, 6) == KERNEL_ERROR_OVERLAP);
  CHECK(u[0] == 4 && u[5] == 3 && total == 15);

  Diffuse_release();
  CHECK(Diffuse(NULL, 1, 3, &total, 0) == KERNEL_OK && total == 0);
}

static void product(int64_t n, int64_t l, int64_t m) {
  // One element in, so that nothing is aligned.
  double *all = malloc(sizeof(double) * (1 + n * l + l * m + n * m));
  double *a = all + 1, *b = a + n * l, *c = b + l * m;
  for (int64_t at = 0; at < n * l + l * m + n * m; ++at) a[at] = at % 7 - 3;
  CHECK(Product(a, b, c, n, l, m) == KERNEL_OK);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < m; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < l; ++k) sum += a[i * l + k] * b[k * m + j];
      CHECK(c[i * m + j] == sum);
    }
  }
  free(all);
}

static void strides_and_types(void) {
  const double complex in[3] = {1, 99, I};
  const float by[3] = {0, 0, 10};
  double complex out[6] = {7, 7, 7, 7, 7, 7};
  CHECK(FFT(in, (int64_t[]){2}, 2 * I, by, out, (int64_t[]){1, 3}, 2) == KERNEL_OK);
  CHECK(out[0] == 0 && out[1] == 0 && out[2] == 7 && out[3] == 10 + 2 * I && out[4] == 8 && out[5] == 7);
  CHECK(FFT(in, (int64_t[]){2}, 0, by, out, (int64_t[]){1, 1}, 2) == KERNEL_ERROR_OVERLAP);
  CHECK(FFT(in, (int64_t[]){-1}, 0, by, out, (int64_t[]){1, 3}, 2) == KERNEL_ERROR_SIZE);
}

static void structs(void) {
  struct Body { uint8_t id; float x[2]; double mass; } in[2] = {{7, {1, 2}, 3}, {8, {4, 5}, 2}}, out[2];
  uint8_t ids[2];
  float x[2][2];
  double masses[2];
  memcpy(out, in, sizeof in);
  CHECK(Weigh(in, out, ids, *x, masses, 2) == KERNEL_OK);
  CHECK(out[0].x[0] == 3 && out[1].x[1] == -10 && out[1].id == 0 && out[1].mass == 0);
  CHECK(ids[1] == 8 && x[1][0] == 4 && masses[0] == 3);
  CHECK(Weigh(in, in, ids, *x, masses, 2) == KERNEL_ERROR_OVERLAP && strstr(Weigh_error(), "`bodies`"));
}

int main(void) {
  diffuse();
  const int64_t shapes[][3] = {{1, 1, 1}, {130, 67, 259}, {3, 20000, 5}, {3000, 4, 7}, {5, 0, 5}};
  for (int at = 0; at < 5; ++at) product(shapes[at][0], shapes[at][1], shapes[at][2]);
#ifdef _OPENMP
#pragma omp parallel for
#endif
  for (int at = 0; at < 6; ++at) product(40 + at, 50, 60);

  float c;
  CHECK(Single((float[]){1, 2}, (float[]){3, 4}, &c, 1, 2, 1) == KERNEL_OK && c == 11);
  strides_and_types();
  structs();

  int64_t sums[3];
  CHECK(Deep((int64_t[]){1, 2, 3}, sums, 3) == KERNEL_OK && sums[0] == 2000000 && sums[2] == 2000000);

  int32_t values[3] = {5, 40, 17}, rounds;
  CHECK(Halvings(values, &rounds, 3) == KERNEL_OK && rounds == 5 && values[1] == 1 && values[2] == 0);

  int32_t out[2];
  CHECK(Gather((int32_t[]){5, 6}, (int32_t[]){1, 2}, out, 2, 2) == KERNEL_ERROR_FAULT);
  CHECK(out[0] == 6 && strstr(Gather_error(), "`table`"));
  CHECK(Gather((int32_t[]){5, 6}, (int32_t[]){1, 0}, out, 2, 2) == KERNEL_OK && out[1] == 5);
  return 0;
}

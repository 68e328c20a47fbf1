//@ always
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

static __thread char krl_message[512];

#define KRL_FAIL(code, ...) return snprintf(krl_message, sizeof krl_message, __VA_ARGS__), (code)
#define KRL_HELPER static inline __attribute__((unused))

// Arithmetic on sizes. A result that does not fit sets `*lost`.
KRL_HELPER int64_t krl_add(bool *lost, int64_t a, int64_t b) {
  *lost |= __builtin_add_overflow(a, b, &a);
  return a;
}

KRL_HELPER int64_t krl_mul(bool *lost, int64_t a, int64_t b) {
  *lost |= __builtin_mul_overflow(a, b, &a);
  return a;
}

KRL_HELPER int64_t krl_floor(int64_t a, int64_t by) { return a / by - (a % by < 0); }
KRL_HELPER int64_t krl_ceil(int64_t a, int64_t by) { return a / by + (a % by > 0); }
KRL_HELPER int64_t krl_min(int64_t a, int64_t b) { return a < b ? a : b; }
KRL_HELPER int64_t krl_max(int64_t a, int64_t b) { return a > b ? a : b; }

KRL_HELPER bool krl_overlap(const void *a, int64_t a_bytes, const void *b, int64_t b_bytes) {
  const uintptr_t x = (uintptr_t)a, y = (uintptr_t)b;
  return a_bytes > 0 && b_bytes > 0 && (x <= y ? y - x < (uint64_t)a_bytes : x - y < (uint64_t)b_bytes);
}

// Whether two indices might name one element. The span is known to fit in 64 bits.
KRL_HELPER bool krl_repeats(int rank, const int64_t *extents, const int64_t *strides) {
  for (int axis = 0; axis < rank; ++axis) {
    int64_t reach = 0;
    for (int other = 0; other < rank; ++other) {
      if (other != axis && strides[other] <= strides[axis]) reach += strides[other] * (extents[other] - 1);
    }
    if (extents[axis] > 1 && strides[axis] <= reach) return true;
  }
  return false;
}

KRL_HELPER void krl_zero(char *start, int64_t bytes, int rank, const int64_t *extents, const int64_t *strides) {
  if (rank == 0) {
    memset(start, 0, (size_t)bytes);
    return;
  }
  for (int64_t at = 0; at < *extents; ++at) {
    krl_zero(start + at * *strides * bytes, bytes, rank - 1, extents + 1, strides + 1);
  }
}

// The least and greatest values of index arithmetic. It is empty where `low > high`.
typedef struct { double low, high; } krl_range;
enum { KRL_ZERO, KRL_SIZE, KRL_SUM, KRL_PRODUCT, KRL_QUOTIENT, KRL_MIN, KRL_MAX, KRL_BETWEEN, KRL_BOTH, KRL_RESULT };
typedef struct { int op, a, b; double a_low, a_high, b_low, b_high; } krl_formula;

// Each formula is in terms of those before it. Rounding is far below the margin at the end.
KRL_HELPER bool krl_indices_fit(const krl_formula *all, int count, krl_range *known, const int64_t *values) {
  for (int at = 0; at < count; ++at) {
    const krl_formula f = all[at];
    krl_range *r = known + at;
    if (f.op <= KRL_SIZE) {
      r->low = r->high = f.op == KRL_SIZE ? (double)values[f.a] : 0;
      continue;
    }
    *r = (krl_range){1, 0};
    if (known[f.a].low > known[f.a].high || known[f.b].low > known[f.b].high) continue;
    const krl_range a = {known[f.a].low + f.a_low, known[f.a].high + f.a_high};
    const krl_range b = {known[f.b].low + f.b_low, known[f.b].high + f.b_high};
    const double p = a.low * b.low, q = a.low * b.high, s = a.high * b.low, t = a.high * b.high;
    switch (f.op) {
      case KRL_SUM: *r = (krl_range){a.low + b.low, a.high + b.high}; break;
      case KRL_PRODUCT: *r = (krl_range){fmin(fmin(p, q), fmin(s, t)), fmax(fmax(p, q), fmax(s, t))}; break;
      case KRL_QUOTIENT: *r = (krl_range){floor(a.low / b.low), floor(a.high / b.low)}; break;
      case KRL_MIN: *r = (krl_range){fmin(a.low, b.low), fmin(a.high, b.high)}; break;
      case KRL_MAX: *r = (krl_range){fmax(a.low, b.low), fmax(a.high, b.high)}; break;
      case KRL_BETWEEN: *r = (krl_range){a.low, b.high}; break;
      case KRL_BOTH: *r = (krl_range){0, 0}; break;
      default: if (!(b.low > -9.2e18 && b.high < 9.2e18)) return false;
    }
  }
  return true;
}

typedef struct { char bytes[128]; } __attribute__((aligned(16))) krl_slot;
typedef void krl_entry(void *const *args, int64_t first, int64_t end);

// A block of scratch memory starts with its size. The last call's is kept for the next.
static char *krl_kept;
#define KRL_ALIGNMENT 128

KRL_HELPER char *krl_take_scratch(int64_t bytes) {
  char *block = __atomic_exchange_n(&krl_kept, NULL, __ATOMIC_ACQ_REL);
  if (block && *(int64_t *)block >= bytes) return block;
  free(block);
  void *fresh;
  if ((uint64_t)bytes > SIZE_MAX || posix_memalign(&fresh, 4096, (size_t)bytes) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  if (bytes >= 4 << 20) madvise(fresh, (size_t)bytes, MADV_HUGEPAGE);
#endif
  *(int64_t *)fresh = bytes;
  return (char *)fresh;
}

KRL_HELPER void krl_keep_scratch(char *block) {
  free(__atomic_exchange_n(&krl_kept, block, __ATOMIC_ACQ_REL));
}

typedef struct { krl_entry *entry; void *const *args; int64_t groups, piece, next; } krl_work;

static void *krl_take_pieces(void *shared) {
  krl_work *work = (krl_work *)shared;
  for (;;) {
    const int64_t first = __atomic_fetch_add(&work->next, work->piece, __ATOMIC_RELAXED);
    if (first >= work->groups) return NULL;
    work->entry(work->args, first, first + krl_min(work->piece, work->groups - first));
  }
}

//@ small stacks
static void krl_help(krl_work *work, int64_t stack_bytes) {
  (void)stack_bytes;
  krl_take_pieces(work);
}

//@ large stacks
#include <pthread.h>

// A thread that gets no stack leaves its pieces to the others.
static void krl_help(krl_work *work, int64_t stack_bytes) {
  pthread_attr_t attributes;
  pthread_t thread;
  if (stack_bytes <= KRL_SMALL_STACK) {
    krl_take_pieces(work);
  } else if (pthread_attr_init(&attributes) == 0) {
    if (pthread_attr_setstacksize(&attributes, (size_t)(stack_bytes / (1 << 20) + 9) << 20) == 0 &&
        pthread_create(&thread, &attributes, krl_take_pieces, work) == 0) {
      pthread_join(thread, NULL);
    }
    pthread_attr_destroy(&attributes);
  }
}

//@ always
KRL_HELPER int64_t krl_threads(void) {
#ifdef _OPENMP
  return omp_get_active_level() < omp_get_max_active_levels() ? omp_get_max_threads() : 1;
#else
  return 1;
#endif
}

// Says whether every group ran. There are enough pieces that a late thread holds nobody up.
KRL_HELPER bool krl_spread(krl_entry *entry, krl_slot *slots, void **args, int count, int64_t groups, int64_t stack_bytes) {
  for (int at = 0; at < count; ++at) args[at] = slots + at;
  const int64_t threads = krl_min(krl_threads(), groups);
  krl_work work = {entry, args, groups, krl_ceil(groups, 16 * threads), 0};
#ifdef _OPENMP
#pragma omp parallel if (threads > 1)
#endif
  krl_help(&work, stack_bytes);
  return work.next >= groups;
}

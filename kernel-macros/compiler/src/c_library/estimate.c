// The time that a schedule is estimated to take on a CPU. It decides speed, never results.
typedef struct { double groups, items, instructions, turns, cache_bytes, waits, memory_bytes, contention; } krl_usage;
enum { KRL_LOAD, KRL_STORE, KRL_ATOMIC };
enum { KRL_INSTRUCTION = 1, KRL_GROUP, KRL_LAUNCH };

KRL_HELPER void krl_extend(double *runs, double *run, double block, double count, double step) {
  if (step <= fmax(*run, block)) *run += (count - 1) * step;
  else *runs *= count;
}

// How many blocks some accesses reach. For each axis, from the fastest, `axes` has its extent, its
// shifts and its number of loops; then for each loop its step, or NAN, and its count at each reach.
KRL_HELPER double krl_blocks(double stride, int rank, const double *axes, int reach, double block) {
  double runs = 1, run = stride, whole = 0;
  for (; rank > 0; --rank) {
    const double extent = fmax(axes[0], 1), *loop = axes + 3, *const end = loop + 4 * (int)axes[2];
    double span = reach == KRL_INSTRUCTION ? 1 : axes[1] + 1, scattered = 1;
    for (; loop < end && !isnan(loop[0]) && !(loop[reach] > 1 && loop[0] > span); loop += 4) {
      span += (fmax(loop[reach], 1) - 1) * loop[0];
    }
    krl_extend(&runs, &run, block, fmin(span, extent), stride);
    for (; loop < end; loop += 4) {
      const double count = fmax(loop[reach], 1);
      if (isnan(loop[0])) scattered *= count;
      else krl_extend(&runs, &run, block, fmin(count, ceil(extent / loop[0])), loop[0] * stride);
    }
    krl_extend(&runs, &run, block, ceil(scattered * 0.25), HUGE_VAL);
    whole = stride *= extent;
    axes = end;
  }
  return fmin(runs * ceil(run / block), fmax(ceil(whole / block), 1));
}

// Gives the bytes that the accesses move to or from memory.
KRL_HELPER double krl_traffic(krl_usage *u, int kind, bool is_scattered, double count, double again, double element, int rank, const double *axes) {
  const double lines = krl_blocks(element, rank, axes, KRL_INSTRUCTION, KRL_LINE);
  const double each = count * lines * KRL_LINE, held = krl_blocks(element, rank, axes, KRL_GROUP, KRL_LINE) * KRL_LINE;
  const double all_lines = krl_blocks(element, rank, axes, KRL_LAUNCH, KRL_LINE);
  u->turns += count * lines;
  u->cache_bytes += fmin(each, held <= KRL_NEAREST_CACHE / 4 ? held : held * again);
  if (kind == KRL_ATOMIC && u->groups * u->items > 1) {
    const bool is_apart = !is_scattered && krl_blocks(element, rank, axes, KRL_INSTRUCTION, 1) > 16;
    u->waits += count * KRL_ATOMIC_CYCLES;
    u->contention += u->groups * count * (is_apart ? lines : 1) / all_lines * 20;
  }
  return (kind == KRL_ATOMIC ? 2 : 1) * all_lines * KRL_LINE;
}

KRL_HELPER double krl_cycles(const krl_usage *u, double cores) {
  const double each = ceil(u->groups / cores);
  const double alone[] = {
    u->memory_bytes / KRL_MEMORY_RATE, each * u->cache_bytes / KRL_CACHE_RATE, each * u->turns / KRL_TURN_RATE,
    each * fmax(u->instructions / KRL_INSTRUCTION_RATE, KRL_GROUP_CYCLES), u->contention * 2, each * u->waits,
  };
  double sum = 0;
  for (int at = 0; at < 6; ++at) sum += alone[at] * alone[at] * alone[at] * alone[at];
  return KRL_LAUNCH_CYCLES + sqrt(sqrt(sum));
}

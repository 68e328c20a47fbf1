#!/usr/bin/env bash
# Installs the test tools that are missing, runs every test on every target, then runs the kernels
# again under Oclgrind.
#
#   ./test.sh                 everything
#   ./test.sh native ARGS...  only `cargo test ARGS...`
#   ./test.sh oclgrind ARGS...  only that, under Oclgrind
#   ./test.sh aborting        only a program built with panic = "abort", with `jit` and without
#   ./test.sh bless           write the golden files again
#   ./test.sh soak ARGS...    a long run of random scripts: see docs/guarantees.md
#   ./test.sh questions ARGS...  random questions for the solver and for isl
#   ./test.sh soak-oclgrind ARGS...  the same, running each accepted script under Oclgrind
set -euo pipefail
cd "$(dirname "$0")"
source .ci/tools.sh

native() {
    cargo test "$@"
}

# Oclgrind is not thread-safe, and exits with 0 whatever it finds: each test reads its log. Its
# check for uninitialised values cannot follow optimised code.
under_oclgrind() {
    local log="$tools/oclgrind.$BASHPID.log"
    KERNEL_TEST_TARGETS=oclgrind KERNEL_DEVICE=Oclgrind RUST_TEST_THREADS=1 \
        OPENCL_DYLIB_PATH=/usr/lib/oclgrind/liboclgrind-rt.so \
        OCLGRIND_LOG="$log" OCLGRIND_DATA_RACES=1 \
        OCLGRIND_LOCAL_MEM_SIZE=262144 OCLGRIND_BUILD_OPTIONS=-cl-opt-disable \
        "$@"
    [ ! -s "$log" ] || fail "Oclgrind found faults: see $log"
    rm -f "$log"
}

simulated=(--skip large:: --skip native::)

oclgrind() {
    OCLGRIND_UNINITIALIZED=1 under_oclgrind cargo test "$@" -- "${simulated[@]}"
}

# A suite, and then tests of it.
oclgrind-batch() {
    OCLGRIND_UNINITIALIZED=1 under_oclgrind \
        cargo test --workspace --all-features --quiet --test "$1" -- --exact "${@:2}"
}

# Oclgrind's tests take one core each, so they go in batches, two at a time.
oclgrind_on_two_cores() {
    local suite
    for suite; do
        cargo test --workspace --all-features --quiet --test "$suite" -- --list "${simulated[@]}" |
            sed -n 's/: test$//p' | xargs -n 16 echo "$suite"
    done | xargs -P 2 -L 1 ./test.sh oclgrind-batch
}

aborting() {
    local tree run=(cargo run --quiet --config 'profile.dev.panic="abort"' --package aborting)
    tree=$(cargo tree --package aborting --edges normal,no-proc-macro)
    [[ $tree != *kernel-compiler* ]] || fail "a build without the feature jit links the compiler"
    "${run[@]}" --features jit
    "${run[@]}"
}

bless() {
    UPDATE_EXPECT=1 cargo test --package golden
}

soak() {
    CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS=true CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true \
        cargo run --release -p kernel-guarantees --bin soak -- "$@"
}

questions() {
    CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS=true CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true \
        cargo run --release -p isl-oracle -- "$@"
}

# With its check for uninitialised values, the larger kernels would take minutes each.
soak-oclgrind() {
    under_oclgrind soak --devices "$@"
}

case "${1-all}" in
all)
    native --workspace --all-features
    aborting
    oclgrind_on_two_cores guarantees schedules kernels targets
    ;;
native | oclgrind | oclgrind-batch | aborting | bless | questions | soak | soak-oclgrind) "$@" ;;
*) fail "usage: ./test.sh [native | oclgrind | aborting | bless | questions | soak | soak-oclgrind] [arguments]" ;;
esac

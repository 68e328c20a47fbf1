#!/usr/bin/env bash
# Installs the test tools that are missing, runs every test on every target, then runs the kernels
# again under Oclgrind.
#
#   ./test.sh                 everything
#   ./test.sh native ARGS...  only `cargo test ARGS...`
#   ./test.sh oclgrind ARGS...  only that, under Oclgrind
set -euo pipefail
cd "$(dirname "$0")"
source .ci/tools.sh

native() {
    cargo test "$@"
}

# Oclgrind is not thread-safe, and exits with 0 whatever it finds: each test reads its log. Its
# check for uninitialised values cannot follow optimised code.
oclgrind() {
    KERNEL_TEST_TARGETS=oclgrind KERNEL_DEVICE=Oclgrind RUST_TEST_THREADS=1 \
        OPENCL_DYLIB_PATH=/usr/lib/oclgrind/liboclgrind-rt.so \
        OCLGRIND_LOG="$tools/oclgrind.log" OCLGRIND_DATA_RACES=1 OCLGRIND_UNINITIALIZED=1 \
        OCLGRIND_LOCAL_MEM_SIZE=262144 OCLGRIND_BUILD_OPTIONS=-cl-opt-disable \
        cargo test "$@" -- --skip large:: --skip native::
    [ ! -s "$tools/oclgrind.log" ] || fail "Oclgrind found faults: see $tools/oclgrind.log"
}

case "${1-all}" in
all)
    native --workspace --all-features
    oclgrind --workspace --all-features --test kernels --test schedules --test targets \
        --test guarantees
    ;;
native | oclgrind) "$@" ;;
*) fail "usage: ./test.sh [native | oclgrind] [arguments of cargo test]" ;;
esac

# shellcheck shell=bash
# Sourced from the repository's root. Installs the test tools that are missing, and puts them on
# the search paths. System packages come from apt; everything else goes into .tools/.

tools="$PWD/.tools"
export PATH="$tools/ispc/bin:$tools/python/bin:$PATH"
export KERNEL_TEST_OLD_GCC="$tools/gcc8/bin/x86_64-conda-linux-gnu-gcc"
export KERNEL_TEST_OLD_NVRTC="$tools/nvrtc11/nvidia/cuda_nvrtc/lib"
export LD_LIBRARY_PATH="$tools/nvrtc/nvidia/cu13/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# Only the random tests load it, each time in a process of its own, so no other test sees its device.
export KERNEL_TEST_INTEL_OPENCL="$tools/intel/lib/libintelocl.so"

fail() {
    echo "error: $*" >&2
    exit 1
}

install_system_packages() {
    command -v dpkg-query >/dev/null ||
        fail "this script needs apt. Elsewhere, install $* and run: cargo test --workspace"
    local package missing=() as_root=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# The mpi crate needs libclang to build.
install_system_packages gcc clang-19 pkg-config python3-venv ocl-icd-libopencl1 pocl-opencl-icd \
    oclgrind gfortran openmpi-bin libopenmpi-dev libclang-dev

if ! command -v ispc >/dev/null; then
    command -v micromamba >/dev/null || fail "install ispc, or micromamba to fetch it with"
    micromamba create --quiet --yes --prefix "$tools/ispc" --channel conda-forge ispc
fi

if [ ! -x "$tools/python/bin/ruff" ] || [ ! -x "$tools/python/bin/mypy" ]; then
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet ruff mypy numpy
fi

# VTK's readers need none of its plotting dependencies.
if ! compgen -G "$tools/python/lib/*/site-packages/vtkmodules" >/dev/null; then
    "$tools/python/bin/pip" install --quiet --no-deps --no-compile vtk
fi

if [ ! -e "$tools/nvrtc/nvidia/cu13/lib/libnvrtc.so.13" ]; then
    "$tools/python/bin/pip" install --quiet --upgrade --target "$tools/nvrtc" 'nvidia-cuda-nvrtc==13.*'
fi

if [ ! -e "$KERNEL_TEST_INTEL_OPENCL" ]; then
    "$tools/python/bin/pip" install --quiet --no-compile --prefix "$tools/intel" \
        'intel-opencl-rt==2026.*' 'intel-cmplr-lib-rt==2026.*'
fi

if [ ! -e "$KERNEL_TEST_OLD_NVRTC/libnvrtc.so.11.2" ]; then
    "$tools/python/bin/pip" install --quiet --upgrade --target "$tools/nvrtc11" nvidia-cuda-nvrtc-cu11
fi

if [ ! -x "$KERNEL_TEST_OLD_GCC" ]; then
    command -v micromamba >/dev/null || fail "install micromamba, to fetch GCC 8.5 with"
    micromamba create --quiet --yes --prefix "$tools/gcc8" --channel conda-forge gcc_impl_linux-64=8.5
fi

#!/bin/sh
# Runs the quick tests, first installing whatever it lacks on Debian or Ubuntu.
# Arguments go to `cargo test`.
set -eu
cd "$(dirname "$0")/.."

has() { command -v "$1" > /dev/null; }

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2> /dev/null)" = installed ]
}

updated=
update() {
    # One unreachable source must not stop the others from being used.
    [ -n "$updated" ] || as_root apt-get update || true
    updated=yes
}

need() {
    for package; do
        installed "$package" && continue
        echo "Installing $package, which the tests need." >&2
        update
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y --no-install-recommends "$package"
    done
}

# The AMD device libraries are LLVM bitcode, which an older clang cannot read. The package's name
# carries the LLVM version on newer releases; Debian 12's is read by clang 19.
need_amd_compiler() {
    dpkg-query -S '*/ocml.bc' > /dev/null 2>&1 || need rocm-device-libs
    owner=$(dpkg-query -S '*/ocml.bc' | head -n 1)
    version=$(echo "$owner" | sed -n 's/^rocm-device-libs-\([0-9][0-9]*\):.*/\1/p')
    if [ -n "$version" ]; then
        need "clang-$version"
    elif installed clang-19 || { update && apt-cache show clang-19 > /dev/null 2>&1; }; then
        need clang-19
    else
        need clang
    fi
}

# Older releases have promtool only in the server's package, and installing that starts a server.
unpack_promtool() {
    echo "Unpacking promtool, which the tests need, in $tools." >&2
    update
    package=prometheus
    if apt-cache show promtool 2> /dev/null | grep -q '^Filename:'; then package=promtool; fi
    mkdir -p "$tools"
    (
        cd "$tools"
        apt-get download "$package"
        dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components 3 ./usr/bin/promtool
        rm "$package"_*.deb
    )
}

tools=$(realpath -m "${CARGO_TARGET_DIR:-target}/tools")
PATH=$PATH:$tools

if has apt-get; then
    has cc || need gcc libc6-dev
    has clinfo || need clinfo
    clinfo --list 2> /dev/null | grep -q 'Device #' || need pocl-opencl-icd
    need oclgrind
    need_amd_compiler
    has systemd-analyze || need systemd
    python3 -c 'import ensurepip' 2> /dev/null || need python3-venv
    [ -z "${MERSENNARY_AUTOPRIMENET:-}" ] || python3 -c 'import requests' 2> /dev/null ||
        need python3-requests
    has promtool || unpack_promtool
else
    echo "No apt-get here: the tests need an OpenCL device, Oclgrind, clang, the ROCm" \
        "device libraries, systemd-analyze and promtool." >&2
fi

# Many tests wait for a process more than they compute.
export RUST_TEST_THREADS="${RUST_TEST_THREADS:-$((2 * $(nproc)))}"
exec cargo test --locked "$@"

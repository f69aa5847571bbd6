#!/bin/sh
# Runs cargo for another target: `cargo-cross.sh TARGET build --release`.
# It uses rustup's standard library for the target. Where rustup can fetch none, it builds one from
# the sources, once, and gets those with micromamba if the toolchain lacks them.
set -eu
target=$1
shift

has_target() { [ -d "$(rustc --print target-libdir --target "$target")" ]; }

build_library() (
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    sources=$(rustc --print sysroot)
    if [ ! -d "$sources/lib/rustlib/src" ]; then
        sources=$work/sources
        micromamba create -y -q -p "$sources" -c conda-forge --no-deps "rust-src=$version"
    fi
    mkdir "$work/src" && cd "$work" && : > src/lib.rs
    printf '[package]\nname = "empty"\nedition = "2024"\n' > Cargo.toml
    RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$sources/lib/rustlib/src/rust/library \
        cargo build --release -Zbuild-std=std,panic_abort,test --target "$target" --target-dir out
    mkdir -p "${library%/lib}"
    mv -T "out/$target/release/deps" "$library" || [ -d "$library" ]
)

if ! has_target && ! rustup target add "$target" 2> /dev/null; then
    version=$(rustc --version | cut -d ' ' -f 2)
    sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/mersennary-build/rust-$version
    library=$sysroot/lib/rustlib/$target/lib
    [ -d "$library" ] || build_library >&2
    export RUSTFLAGS="${RUSTFLAGS:-} --sysroot $sysroot"
fi
CARGO_BUILD_TARGET=$target exec cargo "$@"

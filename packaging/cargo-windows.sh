#!/bin/sh
# Runs cargo for 64-bit Windows: `cargo-windows.sh build --release` writes
# target/x86_64-pc-windows-gnu/release/mersennary.exe.
# It links with MinGW, which Debian and Ubuntu have in gcc-mingw-w64-x86-64-win32.
exec "$(dirname "$0")/cargo-cross.sh" x86_64-pc-windows-gnu "$@"

#!/bin/bash
# Builds for Windows and runs the tests under Wine, on PoCL, first installing whatever it lacks on
# Debian or Ubuntu. With arguments, it runs only `cargo test` with those.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
for package in gcc-mingw-w64-x86-64-win32 wine wine64 pocl-opencl-icd; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' $package 2> /dev/null)" = installed ] ||
        missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
    # One unreachable source must not stop the others from being used.
    "${as_root[@]}" apt-get update || true
    "${as_root[@]}" apt-get install -y --no-install-recommends "${missing[@]}"
fi

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tmp=$target/x86_64-pc-windows-gnu/tmp
mkdir -p "$tmp"
# Debian's `wine` is a script that complains at each start if there is no 32-bit Wine.
wine=$(dpkg -L wine64 | grep -m 1 '/wine64$')
export WINEPREFIX=$tmp/wine WINEDEBUG=-all
# Wine starts its debugger at a crash, even in a process that has asked for no dialog.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
# PoCL runs on the Linux side, which gets none of the variables that a test sets.
export POCL_CACHE_DIR=$target/tmp/pocl POCL_WORK_GROUP_SPECIALIZATION=0
system=$WINEPREFIX/drive_c/windows/system32

if [ ! -f "$system/bcryptprimitives.dll" ]; then
    "$wine" wineboot --init 2> /dev/null
    # Without a display, only this driver lets a process have a window.
    "$wine" reg add 'HKCU\Software\Wine\Drivers' /v Graphics /d null /f > /dev/null
    wineserver --kill --wait || true
    # std takes its random numbers from this library, which Wine 8 lacks.
    x86_64-w64-mingw32-gcc -shared -x c - -o "$system/bcryptprimitives.dll" <<'END'
char SystemFunction036(void *, unsigned long);
int ProcessPrng(void *bytes, unsigned long long size) { return SystemFunction036(bytes, size); }
END
fi
# This ends the processes of that prefix only.
trap 'wineserver --kill || true; rm -rf "$WINEPREFIX"/drive_c/users/*/Temp/.tmp*' EXIT

# Windows looks for a function only in the library that it is asked about, so the stand-in must
# forward each one that it does not define.
{
    echo EXPORTS
    x86_64-w64-mingw32-objdump -p "$system/opencl.dll" | grep -oP '\] \Kcl\w+$' |
        grep -vxFf <(grep -oP 'fn \Kcl[A-Z]\w+' tests/stand_in/library.rs) | sed 's/.*/& = opencl.&/'
} > "$tmp/forwarded.def"
{
    printf '[workspace]\n[package]\nname = "stand_ins"\nedition = "2024"\n'
    printf '[[example]]\nname = "%s"\npath = "%s"\ncrate-type = ["cdylib"]\n' \
        library "$PWD/tests/stand_in/library.rs" nvml "$PWD/tests/stand_in/nvml.rs"
} > "$tmp/Cargo.toml"
build=(packaging/cargo-windows.sh rustc --quiet --manifest-path "$tmp/Cargo.toml" --target-dir "$tmp")
"${build[@]}" --example library -- -Clink-arg="$tmp/forwarded.def"
"${build[@]}" --example nvml
cp "$tmp"/x86_64-pc-windows-gnu/debug/examples/{library,nvml}.dll "$tmp"

# A folder that Linux has begun, for `a_folder_begun_on_linux_finishes_here`.
begun=$tmp/begun-on-linux
rm -rf "$begun" && mkdir "$begun"
on_linux() { cargo run --locked --quiet -- "$@" --dir "$begun" > /dev/null; }
on_linux prp 9689 --engine fp64 --proof-power 5 --iters 5000
on_linux ll 9689 --engine builtin --iters 5000
on_linux pm1 9697 --engine builtin --b1 300 --b2 0 --keep-checkpoints
rm "$begun"/{results.txt,pm1-9697/reported}

# Many tests wait for a process more than they compute.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((2 * $(nproc)))}
# Linux puts Wine's heap at a random address, which now and then covers the page that Windows keeps at
# 0x7ffe0000. That process then fails to start. Some containers forbid `setarch`.
runner=$wine
if setarch --addr-no-randomize true 2> /dev/null; then runner="setarch --addr-no-randomize $wine"; fi
export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=$runner
cargo_test() { packaging/cargo-windows.sh test --locked "$@" < /dev/null; }
if [ $# -gt 0 ]; then
    cargo_test "$@"
    exit
fi

# A journey that Wine cannot run must be shown as ignored, and not just be left out.
names() { grep -oP '\w+(?=: test$)' | sort; }
cargo test --locked --quiet --test journeys -- --list | names > "$tmp/on-linux"
cargo_test --quiet --test journeys -- --list | names > "$tmp/on-windows"
if comm -23 "$tmp/on-linux" "$tmp/on-windows" | grep .; then
    echo "These journeys must run on Windows, or stand in tests/journeys/windows/not_run.rs." >&2
    exit 1
fi
cargo_test --bin mersennary -- os:: store:: worktodo::
cargo_test --test journeys

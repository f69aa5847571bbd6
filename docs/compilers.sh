# Compiles a dumped program for a GPU that need not be there. The two scripts beside this source it.

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Debian 12's device libraries predate gfx1100, and those of gfx1030 do for it.
cp -r "$(dirname "$(dpkg -L rocm-device-libs | grep /ocml.bc)")" "$work/bitcode"
cp -n "$work"/bitcode/oclc_isa_version_{1030,1100}.bc

clang() { clang-19 -x cl -cl-std=CL1.2 -O3 -S -w -o - "$@"; }

# value SOURCE NAME: what the host defined first. A fused program defines some names for each pass.
value() { sed -n "/^#define $2 /{s///p;q}" "$1"; }

# dump CHIP EXPONENT [OPTIONS]: writes the first guess to $work/source, less the kernels outside the loops.
dump() {
    rm -rf "$work/source"
    mersennary compile --chip "$@" --dump "$work/source" --source-only 2>&1 | sed "s/^[^ ]*/$1/"
    sed -i -E '/^KERNEL (prepare_columns|rows_to_words|absorb_carries|words_to_rows)/,/^}/d' "$work"/source/*.cl
}

# nvidia_binary CHIP SOURCE: writes $work/cubin, and prints the assembler's report.
nvidia_binary() {
    local ptx registers
    # Chips that are given the same source share its PTX.
    ptx=$work/$(cksum < "$2" | tr ' ' -).ptx
    [ -e "$ptx" ] || clang -target nvptx64-unknown-nvidiacl -march=sm_75 -Xclang -target-feature -Xclang +ptx70 \
        -Xclang -mlink-builtin-bitcode -Xclang "$(dpkg -L libclc-15 | grep /nvptx64--nvidiacl.bc)" "$2" > "$ptx"
    registers=$(value "$2" REGISTERS)
    ptxas -arch="$1" -maxrregcount="${registers:-255}" -v "$ptx" -o "$work/cubin" 2>&1
}

# amd_assembly CHIP SOURCE
amd_assembly() {
    clang -target amdgcn-amd-amdhsa -mcpu="$1" -mcode-object-version=4 --rocm-device-lib-path="$work/bitcode" "$2"
}

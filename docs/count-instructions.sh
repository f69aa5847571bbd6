#!/bin/bash
# Counts the instructions of one squaring without FP64, for a GeForce (sm_89) and a Radeon (gfx1100).
# It needs no GPU. performance.md names the tools.
#
#   count-instructions.sh EXPONENT [OPTIONS OF mersennary compile]
set -euo pipefail

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mersennary compile "$@" --engine ntt --dump "$work" --source-only \
    --define NO_ASM=0 --define ON_A_GPU=1 --define HANDOVER=1
cd "$work"

# Debian 12's device libraries predate gfx1100, and those of gfx1030 do for it.
cp -r "$(dirname "$(dpkg -L rocm-device-libs | grep /ocml.bc)")" bitcode
cp -n bitcode/oclc_isa_version_{1030,1100}.bc
clang() { clang-15 -x cl -cl-std=CL1.2 -O3 -S -w -o - "$@"; }

# Each prints the instructions of a kernel, one to a line.
sm_89() {
    clang -target nvptx64-unknown-nvidiacl -march=sm_80 -Xclang -mlink-builtin-bitcode \
        -Xclang "$(dpkg -L libclc-15 | grep /nvptx64--nvidiacl.bc)" "$1" |
        sed -E 's/(\.shared .*)\[[0-9]{5,}\]/\1[49152]/' > kernel.ptx
    ptxas -arch=sm_89 -e "$2" kernel.ptx -o kernel.cubin
    nvdisasm -c kernel.cubin 2> /dev/null | grep -E '^\s+/\*[0-9a-f]+\*/' | grep -v NOP
}
gfx1100() {
    clang -target amdgcn-amd-amdhsa -mcpu=gfx1100 --rocm-device-lib-path=bitcode \
        -mllvm -amdgpu-limit-to-128-vgprs=false "$1" |
        sed -n "/^$2:/,/^.Lfunc_end/p" | grep -E '^\s+(v|ds|global|scratch|buffer)_'
}
declare -A slow=([sm_89]='IMAD\.(WIDE|HI)' [gfx1100]='v_(mad_[iu]64|mul_(lo|hi)_[iu]32)')

value() { sed -n "s/^#define $2 //p" "$1"; }

# Prints the instructions and the slow multiplications of so many groups for each piece of the pass.
count() {
    local chip=$1 source=$2 kernel=$3 groups=$4 threads
    threads=$((groups * $(value "$source" PIECES) * $(value "$source" THREADS)))
    "$chip" "$source" "$kernel" > listing
    echo "$(($(wc -l < listing) * threads)) $(($(grep -cE "${slow[$chip]}" listing || true) * threads))"
}

sed 's/if (takes_fp32())/if (true)/' columns-*.cl > fp32.cl
sed 's/if (takes_fp32())/if (false)/' columns-*.cl > prime.cl
for chip in sm_89 gfx1100; do
    {
        count $chip rows-*.cl carry_rows_measured 1
        count $chip fp32.cl square_columns 1
        count $chip prime.cl square_columns "$(value prime.cl PRIMES)"
    } | awk -v chip=$chip '{ all += $1; slow += $2 }
        END { printf "%s: %.0f million instructions, %.0f million of them slow\n", chip, all / 1e6, slow / 1e6 }'
done

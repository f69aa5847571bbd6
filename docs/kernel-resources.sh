#!/bin/bash
# Compiles the first guess at a plan for each chip and exponent, and prints a row for each kernel in
# the loops of PRP and P-1. It needs no GPU. devices.md names the tools and explains the columns.
#
#   [CHIPS=...] [EXPONENTS=...] kernel-resources.sh [OPTIONS OF mersennary compile]
set -euo pipefail
source "$(dirname "$0")/compilers.sh"

: "${CHIPS:=gfx906 gfx1030 gfx1100 sm_75 sm_86 sm_89 sm_120}"
: "${EXPONENTS:=85000007 130000001 148800013 170000009 332192831}"

# Each of these two prints: kernel, registers, scratch bytes, local bytes, code bytes, groups on a compute unit.
nvidia() {
    nvidia_binary "$@" > "$work/report"
    readelf -sW --sym-base=10 "$work/cubin" 2> /dev/null | cat - "$work/report" | awk -v groups="$(value "$2" GROUPS_PER_UNIT)" '
        $4 == "FUNC" { code[$NF] = $3 }
        /Function properties/ { kernel = $NF }
        /stack frame/ { scratch = $1 }
        /Used/ { local = 0; for (i = 3; i <= NF; ++i) if ($i ~ /^smem/) local = $(i - 2)
                 print kernel, $5, scratch, local, code[kernel], groups }'
}
amd() {
    # The compiler may take more registers than the plan counts on. A unit has four SIMDs.
    amd_assembly "$@" | awk -v planned="$(value "$2" GROUPS_PER_UNIT)" -v threads="$(value "$2" THREADS)" -v wave=64 '
        $1 == ".amdhsa_wavefront_size32" && $2 == 1 { wave = 32 }
        $1 == ".amdhsa_kernel" { kernel = $2 }
        $2 == "codeLenInByte" { code = $4 }
        $2 == "NumVgprs:" { registers = $3 }
        $2 == "ScratchSize:" { scratch = $3 }
        $2 == "LDSByteSize:" { local = $3 }
        $2 == "Occupancy:" { groups = int(4 * $3 / int((threads + wave - 1) / wave))
                             print kernel, registers, scratch, local, code, planned && planned < groups ? planned : groups }'
}

row() { printf '  %-20s %7s %9s %7s %7s %7s %6s\n' "$@"; }
for exponent in $EXPONENTS; do
    for chip in $CHIPS; do
        dump "$chip" "$exponent" "$@"
        row kernel threads registers scratch local code groups
        for source in "$work"/source/*.cl; do
            case $chip in sm_*) nvidia "$chip" "$source" ;; *) amd "$chip" "$source" ;; esac |
                while read -r kernel registers scratch local code groups; do
                    row "$kernel" "$(value "$source" THREADS)" "$registers" "$scratch" "$local" "$code" "$groups"
                done
        done
    done
done

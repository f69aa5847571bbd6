#!/bin/bash
# Counts the instructions of one squaring without FP64, for a GeForce (sm_89) and a Radeon (gfx1100).
# It needs no GPU. devices.md names the tools.
#
#   count-instructions.sh EXPONENT [OPTIONS OF mersennary compile]
set -euo pipefail
source "$(dirname "$0")/compilers.sh"

# Each prints the instructions of a kernel in a source, one to a line.
sm_89() {
    nvidia_binary sm_89 "$1" > /dev/null
    nvdisasm -c "$work/cubin" 2> /dev/null | sed -n "/^\.text\.$2:/,/^\/\/---/p" | grep -E '^\s+/\*[0-9a-f]+\*/' | grep -v NOP
}
gfx1100() {
    amd_assembly gfx1100 "$1" | sed -n "/^$2:/,/^.Lfunc_end/p" | grep -E '^\s+(v|ds|global|scratch|buffer)_'
}
declare -A slow=([sm_89]='IMAD\.(WIDE|HI)' [gfx1100]='v_(mad_[iu]64|mul_(lo|hi)_[iu]32)')

# Prints the instructions and the slow multiplications of so many groups for each piece of the pass.
# A group that runs in rounds counts as one with a thread for each id, which overstates its first stage.
count() {
    local chip=$1 source=$2 kernel=$3 groups=$4 threads
    threads=$(value "$source" IDS)
    threads=$((groups * $(value "$source" PIECES) * ${threads:-$(value "$source" THREADS)}))
    "$chip" "$source" "$kernel" > "$work/listing"
    echo "$(($(wc -l < "$work/listing") * threads)) $(($(grep -cE "${slow[$chip]}" "$work/listing" || true) * threads))"
}

# Counts a kernel that has its work twice: once for FP32, and once for each prime.
count_components() {
    sed 's/takes_fp32())/true)/' "$2" > "$work/fp32.cl"
    sed 's/takes_fp32())/false)/' "$2" > "$work/prime.cl"
    count "$1" "$work/fp32.cl" "$3" 1
    count "$1" "$work/prime.cl" "$3" "$(value "$2" PRIMES)"
}

for chip in sm_89 gfx1100; do
    dump $chip "$@" --engine ntt
    for source in "$work"/source/*.cl; do
        case ${source##*/} in
            rows-*) count $chip "$source" carry_rows_measured 1 ;;
            columns-*) count_components $chip "$source" square_columns ;;
            middle-*) for kernel in split_columns merge_columns; do count_components $chip "$source" $kernel; done ;;
        esac
    done | awk '{ all += $1; slow += $2 }
        END { printf "  %.0f million instructions, %.0f million of them slow\n", all / 1e6, slow / 1e6 }'
done

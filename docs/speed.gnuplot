# Draws speed.svg: run `gnuplot speed.gnuplot` in this folder. performance.md has the methods.

# Exponent in millions, and µs an iteration by `bench`.
$ntt_lengths << END
49.9 53.2
52.0 63.1
56.2 71.3
69.1 75.7
74.7 88.1
96.4 99.1
99.4 105.7
116.2 137.2
133.2 141.0
148.5 168.5
149.1 178.9
191.6 193.9
197.5 206.9
221.6 256.0
246.0 282.1
263.9 323.8
295.3 345.5
304.9 412.2
343.8 436.2
391.1 468.5
440.0 627.5
487.8 693.5
521.7 782.3
587.2 826.7
604.6 910.2
683.7 963.7
END
$fp64_lengths << END
53.4 42.5
58.1 43.4
62.8 49.1
67.6 50.0
72.3 53.7
77.0 55.8
79.3 62.2
86.4 64.0
95.8 70.2
105.1 78.7
114.5 82.5
123.8 91.2
133.1 94.9
142.4 104.0
151.7 108.6
156.3 128.6
170.2 132.0
188.6 143.8
207.1 176.6
225.4 193.0
243.8 235.6
262.1 248.4
280.4 266.2
298.7 268.0
307.8 297.0
335.1 319.5
371.5 355.6
407.7 410.6
443.9 439.2
480.0 533.9
516.1 563.8
552.1 588.3
588.0 612.9
END

# Exponent in millions, then mersennary and PRPLL by `race`.
$ntt_races << END
77.9 96.9 129.6
85.0 99.4 159.5
99.0 106.2 159.5
130.0 141.8 229.5
148.8 182.6 272.8
197.0 207.8 339.3
332.2 438.2 817.4
END
$fp64_races << END
77.9 62.5 104.7
85.0 64.2 105.4
136.3 107.1 191.2
148.8 112.0 226.5
155.0 130.2 277.1
332.2 299.6 612.9
END

set terminal svg size 960,440 font "sans-serif,14" background "white"
set output "speed.svg"
set multiplot layout 1,2
set logscale xy
set xrange [45:720]
set yrange [40:1400]
set xtics (50, 100, 200, 500)
set ytics (50, 100, 200, 500, 1000)
set xlabel "Exponent, millions"
set ylabel "µs an iteration"
set grid
set key top left reverse Left samplen 1

do for [engine in "ntt fp64"] {
    set title engine eq "ntt" ? "Without FP64" : "With FP64"
    plot "$".engine."_races" using 1:3 with points lc "#d55e00" pt 5 title "PRPLL", \
         "" using 1:2 with points lc "#0072b2" pt 7 title "mersennary", \
         "$".engine."_lengths" with points lc "#0072b2" pt 6 title "mersennary, by bench"
}
unset multiplot

# Draws speed.svg: run `gnuplot speed.gnuplot` in this folder. performance.md has the methods.

# Exponent in millions, and µs an iteration by `bench`.
$ntt_lengths << END
33.9 37.9
50.0 53.5
52.1 62.7
56.3 74.2
69.2 74.4
74.8 87.0
96.5 97.2
99.5 100.9
100.0 111.5
116.3 130.0
133.3 137.0
148.6 165.6
149.2 170.1
191.7 185.8
197.6 198.2
198.2 235.0
221.7 252.3
246.1 277.8
264.0 317.8
295.4 337.1
305.0 412.0
343.9 429.3
391.2 449.1
440.1 563.5
487.9 625.6
521.8 707.6
587.3 754.6
604.7 824.7
683.8 881.2
END
$fp64_lengths << END
58.2 44.0
77.1 56.7
95.9 75.3
114.6 87.3
133.2 102.0
151.8 114.9
156.5 127.0
170.4 133.6
188.8 152.3
207.3 177.0
225.7 200.8
244.1 233.4
262.4 243.8
280.7 261.8
299.0 265.4
335.5 327.1
371.9 418.0
444.4 488.0
516.7 563.8
END

# Exponent in millions, then mersennary and PRPLL by `race`.
$ntt_races << END
77.9 91.4 129.2
85.0 96.9 155.5
99.0 102.0 155.1
130.0 136.8 212.3
148.8 182.2 270.7
197.0 201.6 317.7
332.2 432.5 773.5
END
$fp64_races << END
77.9 63.8 104.9
85.0 69.3 105.9
136.3 110.8 191.3
148.8 116.2 225.4
155.0 128.3 277.9
332.2 306.5 612.6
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
         "$".engine."_lengths" with points lc "#0072b2" pt 6 title "top of a length"
}
unset multiplot

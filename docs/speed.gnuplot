# Draws speed.svg: run `gnuplot speed.gnuplot` in this folder. performance.md has the methods.

# Exponent in millions, and µs an iteration by `bench`.
$lengths << END
58.2 44.0
77.1 56.7
95.9 75.3
114.6 87.3
133.2 102.0
151.8 114.9
156.5 155.1
170.4 164.4
188.8 182.7
225.7 231.0
262.4 269.9
299.0 296.4
335.5 402.8
371.9 418.0
444.4 488.0
516.7 563.8
END

# Exponent in millions, then mersennary and PRPLL by `race`.
$races << END
77.9 64.0 101.2
136.3 111.5 187.7
147.0 116.3 226.7
332.2 355.3 655.2
1000.0 1479.7 1957.0
END

set terminal svg size 720,440 font "sans-serif,14" background "white"
set output "speed.svg"
set logscale xy
set xrange [50:1100]
set yrange [40:2400]
set xtics (50, 100, 200, 500, 1000)
set ytics (50, 100, 200, 500, 1000, 2000)
set xlabel "Exponent, millions"
set ylabel "µs an iteration on an H100"
set grid
set key top left reverse Left

plot $races using 1:3 with points lc "#d55e00" pt 5 title "PRPLL, tuned", \
     $races using 1:2 with points lc "#0072b2" pt 7 title "mersennary, in the same runs", \
     $lengths with points lc "#0072b2" pt 6 title "mersennary, at the top of a length"

//! The chance (probability) that P-1 finds a factor.

use std::sync::LazyLock;

/// The table of [`rho`] has this many values for each unit of its argument.
const RESOLUTION: usize = 128;
/// The table of [`rho`] ends here, where rho is about 10^-21.
const LARGEST_ARGUMENT: usize = 16;
const SLICES: u32 = 16;

/// The chance that P-1 finds a factor, given that M has none of up to `depth` bits. Pass `b2` equal
/// to `b1` for stage 1 alone.
///
/// For small w, M has on average w / b prime factors of between b and b + w bits. Only those below
/// sqrt(M) count. Each is 2kp + 1, and k is assumed to factor like a random number of its size.
pub(super) fn chance(exponent: u32, depth: f64, b1: f64, b2: f64) -> f64 {
    let (known_bits, b1_bits) = ((2.0 * f64::from(exponent)).log2(), b1.log2());
    let end = (known_bits + LARGEST_ARGUMENT as f64 * b1_bits).min(f64::from(exponent) / 2.0);
    let sizes = (0..).map(|step| depth.max(known_bits) + f64::from(step) + 0.5);
    let found = |bits: f64| semismooth((bits - known_bits) / b1_bits, b2.log2() / b1_bits) / bits;
    1.0 - (-sizes.take_while(|&bits| bits < end).map(found).sum::<f64>()).exp()
}

/// The fraction of numbers near B^u whose prime factors are at most B, except that one may be as
/// large as B^v.
fn semismooth(u: f64, v: f64) -> f64 {
    let width = (v.min(u) - 1.0).max(0.0) / f64::from(SLICES);
    let middles = (0..SLICES).map(|slice| 1.0 + (f64::from(slice) + 0.5) * width);
    rho(u) + middles.map(|t| rho(u - t) / t * width).sum::<f64>()
}

/// Dickman's function: the fraction of numbers near B^u with no prime factor above B.
fn rho(u: f64) -> f64 {
    // u rho(u) is the integral of rho from u - 1 to u, here by trapezoids.
    static TABLE: LazyLock<Vec<f64>> = LazyLock::new(|| {
        let mut table = vec![1.0; RESOLUTION + 1];
        for index in RESOLUTION + 1..=RESOLUTION * LARGEST_ARGUMENT {
            let unit = &table[index - RESOLUTION..];
            table.push((unit.iter().sum::<f64>() - unit[0] / 2.0) / (index as f64 - 0.5));
        }
        table
    });
    let place = u.max(0.0) * RESOLUTION as f64;
    match TABLE.get(place as usize..place as usize + 2) {
        Some(&[below, above]) => below + (above - below) * place.fract(),
        _ => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rho_has_its_closed_form_between_1_and_2() {
        for u in [1.0, 1.3, 1.77, 2.0f64] {
            assert!((rho(u) - (1.0 - u.ln())).abs() < 1e-4, "{u}");
        }
    }

    /// The output of GpuOwl's calculator for p = 100,000,000 and 77 bits, as published in
    /// pm1/calculator.ipynb of github.com/preda/gpuowl at commit 2c71820.
    #[test]
    fn agrees_with_gpuowls_calculator() {
        for (b1, b2, stage1, both) in
            [(260e3, 7e6, 0.80, 2.38), (600e3, 20e6, 1.22, 3.38), (1e6, 34e6, 1.53, 4.01)]
        {
            for (b2, percent) in [(b1, stage1), (b2, both)] {
                let ours = 100.0 * chance(100_000_000, 77.0, b1, b2);
                assert!((ours / percent - 1.0).abs() < 0.02, "{b1}, {b2}: {ours} for {percent}");
            }
        }
    }
}

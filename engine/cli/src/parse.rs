//! Numbers on the command line.

/// Reads a whole number, such as `2500000`, `2_500_000`, `2.5e6` or `2.5M`.
pub fn count(text: &str) -> Result<usize, &'static str> {
    let text = text.replace('_', "").replace(['k', 'K'], "e3").replace(['m', 'M'], "e6");
    match text.parse::<f64>() {
        Ok(count) if (0.0..=1e12).contains(&count) && count.fract() == 0.0 => Ok(count as usize),
        _ => Err("give a whole number up to 1e12, such as 2500, 100k or 10M"),
    }
}

/// As [`count`], for a count that must be from `MIN` to `MAX`.
pub fn count_within<const MIN: usize, const MAX: usize>(text: &str) -> Result<usize, String> {
    let count = Some(count(text)?).filter(|count| (MIN..=MAX).contains(count));
    count.ok_or_else(|| format!("give a number from {MIN} to {MAX}"))
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("give a share from 0 to 1, such as 0.7 for 70%")
}

pub fn bits(text: &str) -> Result<f64, &'static str> {
    let bits = text.trim().parse().ok().filter(|bits| (0.0..=64.0).contains(bits));
    bits.ok_or("give a number of bits from 0 to 64")
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.replace('%', "e-2").parse().ok().filter(|rate| (1e-7..1.0).contains(rate));
    rate.ok_or("give a rate of at least 1e-7 and below 1, such as 0.01 or 1%")
}

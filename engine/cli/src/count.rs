//! Counts on the command line.

/// Reads a whole number, such as `2500000`, `2_500_000`, `2.5e6` or `2.5M`.
pub fn parse(text: &str) -> Result<usize, &'static str> {
    let text = text.replace('_', "").replace(['k', 'K'], "e3").replace(['m', 'M'], "e6");
    match text.parse::<f64>() {
        Ok(count) if (0.0..=1e12).contains(&count) && count.fract() == 0.0 => Ok(count as usize),
        _ => Err("give a whole number up to 1e12, such as 2500, 100k or 10M"),
    }
}

/// As [`parse`], for a count that must be from `MIN` to `MAX`.
pub fn within<const MIN: usize, const MAX: usize>(text: &str) -> Result<usize, String> {
    let count = Some(parse(text)?).filter(|count| (MIN..=MAX).contains(count));
    count.ok_or_else(|| format!("give a number from {MIN} to {MAX}"))
}

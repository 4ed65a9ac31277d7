//! Numbers as people read them.

use indicatif::{DecimalBytes, HumanCount};

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// A count with its noun: "1 run", "2 runs".
pub fn counted(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(amount), if amount == 1 { "" } else { "s" })
}

pub fn bytes(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

/// Two decimals, or as many more as show two digits.
pub fn percent(share: f64) -> String {
    let percent = share * 100.0;
    if 0.0 < percent && percent < 1e-6 {
        return "<0.000001%".into();
    }
    let decimals = if percent > 0.0 { 1.0 - percent.log10().floor() } else { 0.0 };
    format!("{percent:.*}%", decimals.max(2.0) as usize)
}

/// A share by which something is over its bound: "+12%".
pub fn excess(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:+.0}%", share * 100.0))
}

pub fn nanos(nanos: f64) -> String {
    match nanos {
        ..100.0 => format!("{nanos:.1} ns"),
        ..1e4 => format!("{nanos:.0} ns"),
        ..1e7 => format!("{:.0} µs", nanos / 1e3),
        _ => format!("{:.0} ms", nanos / 1e6),
    }
}

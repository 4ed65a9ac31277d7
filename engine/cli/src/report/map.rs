//! A keyspace's runs, with each table drawn across the keys that it covers.

use std::collections::BTreeMap;

use maud::{Markup, html};
use seekless::{Keyspace, RunStats, TableStats};

use crate::output::Escaped;
use crate::output::figure::{bytes, count, percent};

/// The predicted rates at which tables change colour, and what the legend calls each band.
const BANDS: [(f64, &str); 4] = [
    (0.003, "under 0.3%"),
    (0.015, "under 1.5%"),
    (0.05, "under 5%"),
    (f64::INFINITY, "5% or more"),
];
const SHOWN_KEY_BYTES: usize = 48;

/// Places each key by the share of the data that lies before it. Keys themselves make a poor
/// scale, as most of them crowd under a few prefixes.
struct Axis<'a>(BTreeMap<&'a [u8], f64>);

impl<'a> Axis<'a> {
    fn new(keyspace: &Keyspace, runs: &'a [RunStats]) -> Self {
        let tables = runs.iter().flat_map(|run| &run.tables);
        let edges =
            tables.flat_map(|table| [Some(&table.start[..]), table.end.as_deref()]).flatten();
        let total_bytes = keyspace.approximate_size::<&[u8]>(..).max(1) as f64;
        let place = |key| (key, 100.0 * keyspace.approximate_size(..key) as f64 / total_bytes);
        Self(edges.map(place).collect())
    }

    fn style_of(&self, table: &TableStats) -> String {
        let left = self.0[&table.start[..]];
        let right = table.end.as_deref().map_or(100.0, |end| self.0[end]);
        format!("left:{left:.2}%;width:{:.2}%", (right - left).max(0.0))
    }
}

pub fn draw(keyspace: &Keyspace, runs: &[RunStats]) -> Markup {
    let axis = Axis::new(keyspace, runs);
    let band = |rate| BANDS.iter().take_while(|(limit, _)| rate >= *limit).count();
    html! {
        div.map {
            @for (index, run) in runs.iter().enumerate() {
                span.faint { "run " (index) }
                div.run {
                    @for table in &run.tables {
                        i.{ "band" (band(table.filter.predicted_rate)) }
                            style=(axis.style_of(table)) title=(tooltip(table)) {
                            span { "table " (table.number) }
                        }
                    }
                }
            }
            span {}
            div.ends.faint {
                @for key in [axis.0.keys().next(), axis.0.keys().next_back()].into_iter().flatten() {
                    code { (shortened(key)) }
                }
            }
        }
    }
}

pub fn legend() -> Markup {
    html! {
        p.faint {
            "Below, each row is a run, newest first, and each box a table, drawn across its keys. "
            "A lookup asks the filter of one box in each row. Point at a box for more."
        }
        p.legend.faint {
            span { "Predicted false positives:" }
            @for (index, (_, name)) in BANDS.iter().enumerate() {
                span { i.swatch.{ "band" (index) } {} (name) }
            }
        }
    }
}

fn tooltip(TableStats { number, size_bytes, start, end, filter, .. }: &TableStats) -> String {
    format!(
        "table {number}: {} keys, {}, {} false positives (filter: {})\nfrom {}\nto {}",
        count(filter.keys),
        bytes(*size_bytes),
        percent(filter.predicted_rate),
        filter.kind,
        shortened(start),
        end.as_deref().map_or("the end".into(), shortened),
    )
}

fn shortened(key: &[u8]) -> String {
    // A range ends just past its last key: at that key and a zero.
    let key = key.strip_suffix(&[0]).filter(|key| str::from_utf8(key).is_ok()).unwrap_or(key);
    match key.split_at_checked(SHOWN_KEY_BYTES) {
        Some((shown, [_, ..])) => format!("{}…", Escaped(shown)),
        _ => Escaped(key).to_string(),
    }
}

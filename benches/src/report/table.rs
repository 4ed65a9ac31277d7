//! The Markdown table: a line for each target of each metric.

use super::{Figures, amount, ratio};
use crate::engines::Setup;
use crate::metric::{Metric, Target};

pub fn table(metrics: &[Metric], figures: &Figures) -> String {
    let setups = figures.setups();
    let mut header = vec!["Workload"];
    header.extend(setups.iter().map(|setup| setup.title()));
    header.extend(["Against", "Ratio", "Target", "Result"]);
    let mut lines = vec![header.into_iter().map(String::from).collect::<Vec<_>>()];

    for metric in metrics {
        let cell = |&setup: &Setup| {
            figures.get(setup, &metric.name).map(|figure| amount(figure, metric.unit))
        };
        let mut line = vec![metric.title.clone()];
        line.extend(setups.iter().map(|setup| cell(setup).unwrap_or_default()));
        let mut verdicts: Vec<_> =
            metric.targets.iter().map(|&target| judge(metric, target, figures)).collect();
        verdicts.dedup_by(|later, earlier| later[1].is_empty() || later[0] == earlier[0]);
        for verdict in verdicts {
            lines.push([&line[..], &verdict].concat());
            line.fill(String::new());
        }
    }
    let is_text = |column| column == 0 || column == setups.len() + 1 || column == setups.len() + 4;
    align(&lines, is_text)
}

/// The cells under Against, Ratio, Target and Result.
fn judge(metric: &Metric, target: Target, figures: &Figures) -> [String; 4] {
    let (against, achieved, goal, is_met) = match target {
        Target::Ratio(baseline, least) => {
            let comparison = figures.compare(&metric.name, baseline);
            let achieved = comparison.as_ref().and_then(|comparison| comparison.ratio);
            let is_met = achieved.zip(least).map(|(achieved, least)| achieved >= least);
            (comparison.map(|comparison| comparison.against), achieved, least.map(ratio), is_met)
        }
        Target::AtMost(limit) => {
            let is_met = figures.get(Setup::Seekless, &metric.name).map(|ours| ours <= limit);
            (None, None, Some(format!("≤ {}", amount(limit, metric.unit))), is_met)
        }
    };
    let result = is_met.map(|is_met| if is_met { "met" } else { "missed" }.to_owned());
    [against, achieved.map(ratio), goal, result].map(Option::unwrap_or_default)
}

/// Text goes to the left of its column, and numbers to the right.
fn align(lines: &[Vec<String>], is_text: impl Fn(usize) -> bool) -> String {
    let width_of = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<usize> = (0..lines[0].len()).filter_map(width_of).collect();
    let render = |cell: &dyn Fn(usize, usize) -> String| {
        let cells = widths.iter().enumerate().map(|(column, &width)| cell(column, width));
        format!("|{}|", cells.collect::<Vec<_>>().join("|"))
    };
    let render_line = |line: &Vec<String>| {
        render(&|column, width| match &line[column] {
            cell if is_text(column) => format!(" {cell:<width$} "),
            cell => format!(" {cell:>width$} "),
        })
    };
    let mut rendered: Vec<String> = lines.iter().map(render_line).collect();
    let rule = |column, width| "-".repeat(width + 1) + if is_text(column) { "-" } else { ":" };
    rendered.insert(1, render(&rule));
    rendered.join("\n")
}

#[test]
fn seekless_is_judged_against_the_best_rival_and_lmdb_apart() {
    use crate::metric::{Baseline, time};
    let mut figures = Figures::default();
    figures.insert(Setup::Seekless, "get", 500.0);
    figures.insert(Setup::RocksdbStock, "get", 12_000.0);
    figures.insert(Setup::FjallTuned, "get", 2_100.0);
    figures.insert(Setup::Lmdb, "get", 600.0);
    let metric = time("get", "Get", 4.0).also(Baseline::Rival(Setup::Lmdb), 1.5);
    let expected = "\
| Workload | seekless | RocksDB stock | fjall tuned |   LMDB | Against     | Ratio | Target | Result |
|----------|---------:|--------------:|------------:|-------:|-------------|------:|-------:|--------|
| Get      |   500 ns |       12.0 µs |    2,100 ns | 600 ns | fjall tuned | 4.20x |  4.00x | met    |
|          |          |               |             |        | LMDB        | 1.20x |  1.50x | missed |";
    assert_eq!(table(&[metric], &figures), expected);
}

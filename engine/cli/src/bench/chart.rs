//! The results as an SVG image: four panels of bars, with a pair of bars for each trial.

use maud::{Markup, html};

use super::pass::Pass;
use super::results::{Results, Trial};
use crate::output::figure::{bytes, count, nanos, percent};

const MARGIN: usize = 24;
const HEADING_HEIGHT: usize = 100;
const PANEL_WIDTH: usize = 420;
const PANEL_HEADING_HEIGHT: usize = 46;
const LABEL_WIDTH: usize = 92;
const LONGEST_BAR: f64 = 220.0;
const BAR_PITCH: usize = 20;
const PAIR_PITCH: usize = 2 * BAR_PITCH + 10;
const COLOURS: [&str; 2] = ["#1769c2", "#b4bcc8"];
const FAINT: &str = "#59636e";

type Pair = [f64; 2];

struct Panel {
    title: &'static str,
    legend: [&'static str; 2],
    figures: Box<dyn Fn(&Trial) -> Pair>,
    format: fn(f64) -> String,
}

impl Panel {
    fn of_passes(title: &'static str, figure: fn(&Pass) -> f64, format: fn(f64) -> String) -> Self {
        let figures = Box::new(move |trial: &Trial| trial.passes().map(figure));
        Self { title, legend: ["with filters", "without"], figures, format }
    }

    fn draw(&self, trials: &[Trial]) -> Markup {
        let greatest = trials.iter().flat_map(&self.figures).fold(f64::MIN_POSITIVE, f64::max);
        html! {
            text font-size="14" font-weight="600" y="12" { (self.title) }
            @for (series, name) in self.legend.iter().enumerate() {
                @let x = LABEL_WIDTH + 100 * series;
                rect x=(x) y="24" width="10" height="10" rx="2" fill=(COLOURS[series]) {}
                text x=(x + 15) y="33" fill=(FAINT) { (name) }
            }
            @for (pair, trial) in trials.iter().enumerate() {
                @let top = PANEL_HEADING_HEIGHT + pair * PAIR_PITCH;
                text y=(top + BAR_PITCH + 3) fill=(FAINT) { (trial.label()) }
                @for (series, figure) in (self.figures)(trial).into_iter().enumerate() {
                    @let y = top + series * BAR_PITCH;
                    @let width = (figure / greatest * LONGEST_BAR).ceil() as usize;
                    rect x=(LABEL_WIDTH) y=(y) width=(width) height=(BAR_PITCH - 3) rx="2"
                        fill=(COLOURS[series]) {}
                    text x=(LABEL_WIDTH + width + 6) y=(y + 13) { ((self.format)(figure)) }
                }
            }
        }
    }
}

fn panels(cold: bool) -> [Panel; 4] {
    let whole = |figure| count(figure as u64);
    let bytes_read = |pass: &Pass| pass.bytes_read.unwrap_or(0) as f64;
    [
        Panel::of_passes("Lookups per second", |pass| pass.lookups_per_second, whole),
        Panel::of_passes("Seeks made", |pass| pass.seeks as f64, whole),
        if cold {
            Panel::of_passes("Read from disk", bytes_read, |read| bytes(read as u64))
        } else {
            Panel::of_passes("Median latency", |pass| pass.p50_nanos, nanos)
        },
        Panel {
            title: "False positives",
            legend: ["measured", "predicted"],
            figures: Box::new(|trial| [trial.measured_rate.unwrap_or(0.0), trial.predicted_rate]),
            format: percent,
        },
    ]
}

pub fn draw(results: &Results) -> Markup {
    let panel_height = PANEL_HEADING_HEIGHT + results.trials.len() * PAIR_PITCH + MARGIN / 2;
    let (width, height) = (2 * (MARGIN + PANEL_WIDTH), HEADING_HEIGHT + 2 * panel_height);
    let heading = "The same lookups, with filters and without";
    html! {
        svg xmlns="http://www.w3.org/2000/svg" role="img" width=(width) height=(height)
            viewBox={ "0 0 " (width) " " (height) }
            font-family="system-ui, sans-serif" font-size="12" fill="#1f2328" {
            title { (heading) }
            rect width="100%" height="100%" rx="8" fill="#fff" {}
            text x=(MARGIN) y="36" font-size="19" font-weight="600" { (heading) }
            @for (index, line) in results.summary().iter().enumerate() {
                text x=(MARGIN) y=(58 + 17 * index) fill=(FAINT) { (line) }
            }
            @for (index, panel) in panels(results.method.cold).iter().enumerate() {
                @let x = MARGIN + index % 2 * PANEL_WIDTH;
                @let y = HEADING_HEIGHT + index / 2 * panel_height;
                g transform={ "translate(" (x) " " (y) ")" } { (panel.draw(&results.trials)) }
            }
        }
    }
}

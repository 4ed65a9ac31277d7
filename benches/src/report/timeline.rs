//! Amounts over time, in panels one above the other: one SVG file that needs nothing else.

use super::chart::{FAINT_INK, begin_svg};
use super::{MEBIBYTE, amount};
use crate::metric::Unit;
use crate::timing::peak;
use anyhow::Result;
use std::fmt::Write;

const PLOT_LEFT: f64 = 90.0;
const PLOT_WIDTH: f64 = 650.0;
const PLOT_HEIGHT: f64 = 120.0;
const FIRST_PLOT_TOP: f64 = 116.0;
const PANEL_PITCH: f64 = 164.0;
const COLOURS: [&str; 3] = ["#2f7fd1", "#d1762f", "#3d9160"];

pub struct Panel {
    pub title: &'static str,
    /// Times are drawn on a logarithmic scale, and bytes from zero.
    pub unit: Unit,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub name: &'static str,
    /// Minutes, and the amount then.
    pub points: Vec<(f64, f64)>,
}

/// All text comes from this program and holds no markup.
pub fn timeline(title: &str, remarks: [&str; 2], panels: &[Panel]) -> Result<String> {
    let top_of = |index: usize| FIRST_PLOT_TOP + PANEL_PITCH * index as f64;
    let bottom = top_of(panels.len().saturating_sub(1)) + PLOT_HEIGHT;
    let minutes = peak(panels.iter().flat_map(Panel::points).map(|(minutes, _)| minutes));
    let mut svg = begin_svg(bottom + 40.0, title, remarks);
    for (index, panel) in panels.iter().enumerate() {
        panel.draw(&mut svg, top_of(index), minutes)?;
    }
    let step = round_step(minutes / 7.0);
    for number in 0..=(minutes / step) as u32 {
        let mark = f64::from(number) * step;
        let decimals = usize::from(step < 1.0);
        let text = format!("{mark:.decimals$} min");
        label(&mut svg, PLOT_LEFT + PLOT_WIDTH * mark / minutes, bottom + 20.0, "middle", &text)?;
    }
    Ok(svg + "</svg>\n")
}

impl Panel {
    fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.lines.iter().flat_map(|line| line.points.iter().copied())
    }

    /// The amounts that get a grid line, evenly spaced from the panel's bottom to its top.
    fn marks(&self) -> Vec<f64> {
        let amounts = || self.points().map(|(_, amount)| amount);
        let highest = peak(amounts()).max(1.0);
        if self.unit == Unit::Nanos {
            let first = amounts().fold(highest, f64::min).max(1.0).log10() as i32;
            (first..=highest.log10() as i32 + 1).map(|power| 10f64.powi(power)).collect()
        } else {
            let step = round_step(highest / MEBIBYTE / 5.0) * MEBIBYTE;
            (0..=(highest / step) as u32 + 1).map(|number| f64::from(number) * step).collect()
        }
    }

    fn draw(&self, svg: &mut String, top: f64, minutes: f64) -> Result<()> {
        let marks = self.marks();
        let scaled =
            |amount: f64| if self.unit == Unit::Nanos { amount.max(1.0).log10() } else { amount };
        let low = scaled(marks[0]);
        let high = scaled(marks[marks.len() - 1]);
        let y_of = |amount| top + PLOT_HEIGHT * (high - scaled(amount)) / (high - low);

        let title = self.title;
        writeln!(
            svg,
            r#"<text x="{PLOT_LEFT}" y="{}" font-weight="bold">{title}</text>"#,
            top - 12.0
        )?;
        for mark in marks {
            let y = y_of(mark);
            writeln!(svg, r##"<path d="M{PLOT_LEFT} {y:.1}h{PLOT_WIDTH}" stroke="#d8dee4"/>"##)?;
            let text = amount(mark, self.unit).replace(".0 ", " ");
            label(svg, PLOT_LEFT - 8.0, y + 4.0, "end", &text)?;
        }
        for (index, (line, colour)) in self.lines.iter().zip(COLOURS).enumerate() {
            write!(svg, r#"<polyline fill="none" stroke="{colour}" stroke-width="1.5" points=""#)?;
            for &(time, amount) in &line.points {
                write!(svg, "{:.1},{:.1} ", PLOT_LEFT + PLOT_WIDTH * time / minutes, y_of(amount))?;
            }
            writeln!(svg, r#""/>"#)?;
            let x = PLOT_LEFT + PLOT_WIDTH + 14.0;
            let y = top + 14.0 + 20.0 * index as f64;
            writeln!(svg, r#"<text x="{x}" y="{y}" fill="{colour}">{}</text>"#, line.name)?;
        }
        Ok(())
    }
}

fn label(svg: &mut String, x: f64, y: f64, anchor: &str, text: &str) -> std::fmt::Result {
    writeln!(
        svg,
        r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" font-size="12" fill="{FAINT_INK}">{text}</text>"#
    )
}

/// The least of 1, 2 and 5 times a power of ten that reaches `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
    steps.find(|&step| step >= least).unwrap_or(10.0 * power)
}

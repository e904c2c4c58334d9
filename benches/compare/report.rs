//! Rounds, medians and Markdown tables. Rows are printed as they finish.

use crate::Result;
use crate::options::Options;

pub const MB: f64 = 1e6;

/// Measures every contender in each round, rotating who goes first. One that fails drops out.
pub fn alternate<C: Copy, T>(
    options: &Options,
    contenders: &[C],
    mut measure: impl FnMut(C) -> Result<T>,
) -> Vec<Result<Vec<T>>> {
    let mut outcomes: Vec<Result<Vec<T>>> = contenders.iter().map(|_| Ok(Vec::new())).collect();
    for round in 0..options.rounds.get() {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            if let Ok(samples) = &mut outcomes[index] {
                match measure(contenders[index]) {
                    Ok(sample) => samples.push(sample),
                    Err(error) => outcomes[index] = Err(error),
                }
            }
        }
    }
    outcomes
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// Three significant digits at least, with commas between thousands.
pub fn figure(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => indicatif::HumanFloatCount(value.round()).to_string(),
    }
}

pub fn verdict(target: &str, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "**missed**" })
}

pub struct Table {
    widths: Vec<usize>,
    rows: usize,
    failures: usize,
}

impl Table {
    /// Prints the heading. Each column has a title and the least width of its cells.
    pub fn new(columns: &[(&str, usize)]) -> Self {
        let widths = columns
            .iter()
            .map(|(title, width)| title.chars().count().max(*width));
        let table = Self {
            widths: widths.collect(),
            rows: 0,
            failures: 0,
        };
        table.print(columns.iter().map(|(title, _)| title.to_string()));
        table.print(table.widths.iter().map(|&width| "-".repeat(width)));
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows += 1;
        self.print(cells);
    }

    /// Counts a failure, and returns the cell that reports it.
    pub fn failed(&mut self, error: impl ToString) -> String {
        self.failures += 1;
        format!(
            "**failed**: {}",
            error.to_string().replace('\n', " ").replace('|', "\\|")
        )
    }

    pub fn finish(self) -> Result {
        match (self.rows, self.failures) {
            (0, _) => Err("no row matches the filter".into()),
            (_, 0) => Ok(()),
            (_, failures) => Err(format!("{failures} of the measurements failed").into()),
        }
    }

    fn print(&self, cells: impl IntoIterator<Item = String>) {
        let cells = cells.into_iter().chain(std::iter::repeat(String::new()));
        let padded = self
            .widths
            .iter()
            .zip(cells)
            .map(|(&width, cell)| format!("{cell:width$}"));
        println!("| {} |", padded.collect::<Vec<_>>().join(" | "));
    }
}

//! Prints to standard output.

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{Table, presets};
use moorline_core::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    /// The table, with a row for each resource
    Wide,
    Json,
}

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn line(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn is_closed(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Columns as kubectl prints them.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let rows = rows.into_iter().map(Vec::from);
    lines_as_table(&Vec::from_iter([header.map(String::from).into()].into_iter().chain(rows)))
}

/// The first line is the heading.
pub fn lines_as_table(lines: &[Vec<String>]) -> Result<()> {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_rows(lines.iter().map(|row| row.iter().map(|cell| text::printable(cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    line(table.trim_fmt())
}

pub fn csv(lines: &[Vec<String>]) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for cells in lines {
        writer.write_record(cells.iter().map(|cell| as_spreadsheet_text(cell)))?;
    }
    Ok(io::stdout().write_all(&writer.into_inner()?)?)
}

/// A spreadsheet would run a cell that starts like a formula, and take `1/2` for a date.
fn as_spreadsheet_text(cell: &str) -> String {
    let cell = text::printable(cell);
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    let is_fraction = cell.contains('/') && cell.split('/').all(|part| part.parse::<u64>().is_ok());
    if is_formula || is_fraction { format!("'{cell}") } else { cell }
}

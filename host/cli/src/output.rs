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
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows.into_iter().map(|row| row.map(|cell| text::printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    line(table.trim_fmt())
}

//! Fetches a search's answer and prints it. Warnings and counts go to standard error.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use moorline_core::text::printable;
use serde_json::Value;

use super::format::{self, Format};
use crate::commands::subject::each;
use crate::{client, output};

const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

pub struct Printer {
    pub host: kube::Client,
    pub format: Format,
    pub with_namespace: bool,
}

impl Printer {
    pub async fn list(&self, url: &str) -> Result<()> {
        if let Format::Json | Format::Yaml = self.format {
            let accept = if matches!(self.format, Format::Yaml) {
                "application/yaml"
            } else {
                "application/json"
            };
            let mut body = self.open(url, accept).await?;
            while let Some(bytes) = next(&mut body).await? {
                io::stdout().write_all(&bytes)?;
            }
            return Ok(());
        }
        let body = self.open(url, self.accept()).await?.collect_bytes().await.context(BROKE_OFF)?;
        let answer: Value = serde_json::from_slice(&body)?;
        if self.format.is_table() {
            let mut grid = Grid::new(self, &answer["columnDefinitions"]);
            let lines = Vec::from_iter(
                [grid.heading.clone()]
                    .into_iter()
                    .chain(each(&answer["rows"]).map(|row| grid.cells(row))),
            );
            match self.format {
                Format::Csv => output::csv(&lines)?,
                _ if lines.len() > 1 => grid.print(lines)?,
                _ => {}
            }
        } else {
            self.print_objects(&answer, Vec::from_iter(each(&answer["items"])), true)?;
        }
        if each(&answer["rows"]).chain(each(&answer["items"])).next().is_none() {
            eprintln!("Nothing matches.");
        }
        // A collection has them at its top.
        let paging =
            if answer["kind"] == "CollectionResource" { &answer } else { &answer["metadata"] };
        match paging["remainingItemCount"].as_u64() {
            Some(count) => eprintln!("{count} more"),
            None if paging["continue"].is_string() => eprintln!("There are more."),
            None => {}
        }
        Ok(())
    }

    /// Runs until it fails: a watch that the host ends is taken up again where it was.
    pub async fn watch(&self, url: &str) -> Result<()> {
        let mut revision = None::<String>;
        let mut grid = None;
        loop {
            let start = revision.as_ref().map_or_else(
                || "sendInitialEvents=true&resourceVersionMatch=NotOlderThan".to_owned(),
                |revision| format!("resourceVersion={revision}"),
            );
            let url = format!("{url}&watch=true&allowWatchBookmarks=true&{start}");
            let mut body = self.open(&url, self.accept()).await?;
            let mut unread = Vec::new();
            while let Some(bytes) = next(&mut body).await? {
                unread.extend_from_slice(&bytes);
                let whole = memchr::memrchr(b'\n', &unread).map_or(0, |end| end + 1);
                let lines =
                    serde_json::Deserializer::from_slice(&unread[..whole]).into_iter::<Value>();
                let mut events = lines.collect::<Result<Vec<_>, _>>()?;
                unread.drain(..whole);
                let failure = events.pop_if(|event| event["type"] == "ERROR");
                // A stream that ends cleanly ends with a bookmark.
                for bookmark in events.extract_if(.., |event| event["type"] == "BOOKMARK") {
                    revision = bookmark["object"]["metadata"]["resourceVersion"]
                        .as_str()
                        .map(String::from);
                }
                self.print_events(&events, &mut grid)?;
                if let Some(failure) = failure {
                    bail!("the watch failed: {}", text(&failure["object"]["message"]));
                }
            }
        }
    }

    fn print_events(&self, events: &[Value], grid: &mut Option<Grid>) -> Result<()> {
        let mut lines = Vec::new();
        for event in events {
            match self.format {
                Format::Json => output::line(event)?,
                Format::Yaml => output::line(format_args!(
                    "---\n{}",
                    serde_saphyr::to_string(event)?.trim_end()
                ))?,
                Format::Name | Format::JsonPath(_) | Format::Columns(_) => {
                    self.print_objects(&event["object"], vec![&event["object"]], false)?
                }
                Format::Table | Format::Wide | Format::Csv => {
                    let grid = grid.get_or_insert_with(|| {
                        let grid = Grid::new(self, &event["object"]["columnDefinitions"]);
                        lines.push(
                            [
                                vec![
                                    if matches!(self.format, Format::Csv) {
                                        "EVENT"
                                    } else {
                                        "EVENT   "
                                    }
                                    .to_owned(),
                                ],
                                grid.heading.clone(),
                            ]
                            .concat(),
                        );
                        grid
                    });
                    lines.push(
                        [vec![text(&event["type"])], grid.cells(&event["object"]["rows"][0])]
                            .concat(),
                    );
                }
            }
        }
        match (&self.format, grid) {
            (Format::Csv, _) => output::csv(&lines),
            (_, grid) => grid.as_mut().map_or(Ok(()), |grid| grid.print(lines)),
        }
    }

    /// A template gets `whole`, and the other formats get each of the objects.
    fn print_objects(&self, whole: &Value, objects: Vec<&Value>, with_heading: bool) -> Result<()> {
        match &self.format {
            Format::JsonPath(template) => {
                let shown = if io::stdout().is_terminal() { printable } else { str::to_owned };
                io::stdout().write_all(template.fill(whole, shown).as_bytes())?;
                Ok(io::stdout().flush()?)
            }
            Format::Columns(columns) if !objects.is_empty() => {
                let heading = with_heading
                    .then(|| columns.iter().map(|(heading, _)| heading.clone()).collect());
                let rows = objects.into_iter().map(|object| format::cells(columns, object));
                output::lines_as_table(&Vec::from_iter(heading.into_iter().chain(rows)))
            }
            _ => objects.into_iter().try_for_each(|object| output::line(format::name_of(object))),
        }
    }

    fn accept(&self) -> &'static str {
        if self.format.is_table() { TABLE } else { "application/json" }
    }

    async fn open(&self, url: &str, accept: &str) -> Result<Body> {
        let request = http::Request::get(url).header("accept", accept).body(Body::empty())?;
        let (head, body) = self.host.send(request).await.map_err(client::explain)?.into_parts();
        if !head.status.is_success() {
            let status: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
            bail!("{}", text(&status["message"]));
        }
        for warning in head.headers.get_all("warning") {
            let warning = String::from_utf8_lossy(warning.as_bytes());
            eprintln!(
                "warning: {}",
                printable(warning.trim_start_matches("299 - ").trim_matches('"'))
            );
        }
        Ok(body)
    }
}

const BROKE_OFF: &str = "the host broke off its answer; see its log";

async fn next(body: &mut Body) -> Result<Option<Bytes>> {
    let frame = body.frame().await.transpose().context(BROKE_OFF)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn text(cell: &Value) -> String {
    match cell {
        Value::String(text) => printable(text),
        Value::Null => String::new(),
        other => printable(&other.to_string()),
    }
}

/// Columns that widen as rows come, since a watch cannot know its rows beforehand.
struct Grid {
    shown: Vec<usize>,
    with_namespace: bool,
    heading: Vec<String>,
    widths: Vec<usize>,
}

impl Grid {
    fn new(printer: &Printer, columns: &Value) -> Self {
        let is_shown = |(_, column): &(usize, &Value)| {
            !matches!(printer.format, Format::Table) || column["priority"] == 0
        };
        let shown = each(columns).enumerate().filter(is_shown);
        let (shown, mut heading): (_, Vec<_>) =
            shown.map(|(at, it)| (at, text(&it["name"]).to_uppercase())).unzip();
        let with_namespace = printer.with_namespace && !heading.is_empty();
        if with_namespace {
            heading.insert(1, "NAMESPACE".into());
        }
        Self { shown, with_namespace, heading, widths: Vec::new() }
    }

    fn cells(&self, row: &Value) -> Vec<String> {
        let mut cells: Vec<_> = self.shown.iter().map(|&at| text(&row["cells"][at])).collect();
        if self.with_namespace {
            cells.insert(1, text(&row["object"]["metadata"]["namespace"]));
        }
        cells
    }

    fn print(&mut self, lines: Vec<Vec<String>>) -> Result<()> {
        for line in &lines {
            self.widths.resize(self.widths.len().max(line.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(line) {
                *width = cell.chars().count().max(*width);
            }
        }
        for line in lines {
            let padded =
                line.iter().zip(&self.widths).map(|(cell, width)| format!("{cell:width$}   "));
            output::line(padded.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

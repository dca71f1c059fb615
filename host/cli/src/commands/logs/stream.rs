//! Prints one container's log, and knows where to go on after a break.

use std::collections::BTreeMap;

use futures::{AsyncBufReadExt, AsyncReadExt};
use jiff::Timestamp;
use moorline_core::identity::FLEET_PATH;
use moorline_core::text;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{client, output};

/// A longer line is printed in parts.
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_REMEMBERED_TIMES: usize = 200;

pub struct Source {
    pub member: String,
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    pub container: String,
    pub restarts: u64,
    pub is_running: bool,
}

impl Source {
    fn origin(&self) -> String {
        let Self { member, namespace, pod, container, .. } = self;
        text::printable(&format!("{member}/{namespace}/{pod}/{container}"))
    }

    pub fn key(&self) -> [String; 3] {
        [&self.member, &self.uid, &self.container].map(String::clone)
    }
}

/// A member can go back only to a whole second, and the times of a log's lines are not quite in order.
#[derive(Clone)]
pub struct Position {
    since: Option<Timestamp>,
    tail: Option<u32>,
    /// How many lines are printed of each of the latest times.
    printed: BTreeMap<Timestamp, usize>,
    /// The container's restarts when it was last opened.
    pub restarts: Option<u64>,
}

impl Position {
    pub fn start(since: Option<Timestamp>, tail: Option<u32>) -> Self {
        Self { since, tail, printed: BTreeMap::new(), restarts: None }
    }

    /// Takes a line of this time off what is to be skipped.
    fn skips(&mut self, time: Timestamp) -> bool {
        if let Some(count @ 1..) = self.printed.get_mut(&time) {
            *count -= 1;
            return true;
        }
        self.since.take_if(|since| time >= *since);
        self.since.is_some()
    }

    fn advance(&mut self, time: Timestamp) {
        if self.printed.is_empty() {
            (self.since, self.tail) = (Some(time), None);
        }
        *self.printed.entry(time).or_default() += 1;
        if self.printed.len() > MAX_REMEMBERED_TIMES {
            self.printed.pop_first();
            self.since = self.since.max(self.printed.keys().next().copied());
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    PreviousRun,
    Present,
    Following,
}

pub enum Failure {
    /// Asking again would not help.
    Refused(String),
    Broken(String),
    Output(anyhow::Error),
}

pub async fn read(
    host: &kube::Client,
    source: Source,
    mut position: Position,
    follow: bool,
    with_times: bool,
) -> (Source, Position, Result<(), Failure>) {
    let before = position.restarts.replace(source.restarts);
    let restarts = before.map_or(0, |before| source.restarts.saturating_sub(before));
    match restarts {
        0 => {}
        1 => eprintln!("{} has restarted", source.origin()),
        _ => eprintln!(
            "warning: {} has restarted {restarts} times; a member keeps the logs of only the last two runs",
            source.origin()
        ),
    }
    let outcome = async {
        // The mirror may not know of a restart yet, so this is asked after every break.
        if before.is_some() && (restarts > 0 || position.since.is_some()) {
            print(host, &source, &mut position, Part::PreviousRun, with_times).await?;
        }
        let part = if follow { Part::Following } else { Part::Present };
        print(host, &source, &mut position, part, with_times).await
    };
    let outcome = outcome.await;
    (source, position, outcome)
}

async fn print(
    host: &kube::Client,
    source: &Source,
    position: &mut Position,
    part: Part,
    with_times: bool,
) -> Result<(), Failure> {
    let request = http::Request::get(url(source, position, part)).body(Vec::new());
    let request = request.map_err(|error| Failure::Refused(error.to_string()))?;
    let log = match host.request_stream(request).await {
        Ok(log) => log,
        // There has been none.
        Err(kube::Error::Api(status)) if status.code == 400 && part == Part::PreviousRun => {
            return Ok(());
        }
        Err(kube::Error::Api(status)) if status.code == 403 => {
            return Err(Failure::Refused(status.message));
        }
        Err(error) => return Err(Failure::Broken(client::explain(error).to_string())),
    };
    let mut log = std::pin::pin!(log);
    let origin = source.origin();
    let mut to_skip = position.clone();
    if position.tail == Some(0) {
        // With no line to go on from, a second attempt would skip what came since the first.
        (position.since, position.tail) = (Some(Timestamp::now()), None);
    }
    loop {
        let mut line = Vec::new();
        let read = log.as_mut().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await;
        if read.map_err(|_| Failure::Broken("a log broke off".into()))? == 0 {
            return Ok(());
        }
        let line = String::from_utf8_lossy(&line);
        let timed = line.split_once(' ').and_then(|(time, rest)| Some((time.parse().ok()?, rest)));
        let shown = match timed {
            Some((time, _)) if to_skip.skips(time) => continue,
            Some((time, rest)) => {
                position.advance(time);
                if with_times { &line } else { rest }
            }
            None => &line,
        };
        output::line(format_args!("{origin} {}", harmless(shown))).map_err(Failure::Output)?;
    }
}

fn url(source: &Source, from: &Position, part: Part) -> String {
    let [member, namespace, pod] = [&source.member, &source.namespace, &source.pod]
        .map(|segment| utf8_percent_encode(segment, NON_ALPHANUMERIC));
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("container", &source.container)
        .append_pair("timestamps", "true")
        .append_pair("follow", &(part == Part::Following).to_string())
        .append_pair("previous", &(part == Part::PreviousRun).to_string())
        .extend_pairs(from.since.map(|time| ("sinceTime", format!("{time:.0}"))))
        .extend_pairs(from.tail.map(|count| ("tailLines", count.to_string())))
        .finish();
    format!("{FLEET_PATH}/clusters/{member}/api/v1/namespaces/{namespace}/pods/{pod}/log?{query}")
}

/// The whole line with its indentation, but unable to drive a terminal or to pass as another pod's.
fn harmless(line: &str) -> String {
    let mut shown = String::new();
    for letter in line.trim_end_matches(['\n', '\r']).chars() {
        match letter.is_control() && letter != '\t' {
            true => shown.extend(letter.escape_unicode()),
            false => shown.push(letter),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_is_read_again_from_any_line_adds_only_what_is_new() {
        // Some times are equal, and some out of order.
        let times = (0..3 * MAX_REMEMBERED_TIMES as i64)
            .map(|line| line + [0, -1, 2, 0, -3][line as usize % 5]);
        let times = Vec::from_iter(times.map(|time| Timestamp::from_millisecond(time).unwrap()));
        let mut position = Position::start(None, None);
        for (line, time) in times.iter().enumerate() {
            position.advance(*time);
            let mut again = position.clone();
            let new = times.iter().filter(|time| !again.skips(**time)).count();
            assert!(line < 5 || new == times.len() - line - 1, "{new} after line {line}");
        }
    }
}

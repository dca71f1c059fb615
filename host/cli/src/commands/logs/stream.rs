//! Prints one container's log, and knows where to go on after a break.

use futures::{AsyncBufReadExt, AsyncReadExt};
use jiff::Timestamp;
use moorline_core::identity::FLEET_PATH;
use moorline_core::text;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{client, output};

/// A longer line is printed in parts.
const MAX_LINE_BYTES: u64 = 1 << 20;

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
    pub fn key(&self) -> [String; 3] {
        [&self.member, &self.uid, &self.container].map(String::clone)
    }
}

#[derive(Clone)]
pub struct Position {
    since: Option<Timestamp>,
    tail: Option<u32>,
    /// How many lines of exactly the time `since` are printed.
    printed: usize,
}

impl Position {
    pub fn start(since: Option<Timestamp>, tail: Option<u32>) -> Self {
        Self { since, tail, printed: 0 }
    }

    /// Takes a line of this time off what is to be skipped. A member goes back to the start of the second.
    fn skips(&mut self, time: Timestamp) -> bool {
        if self.since == Some(time) && self.printed > 0 {
            self.printed -= 1;
            return true;
        }
        let is_earlier = self.since.is_some_and(|since| time < since);
        if !is_earlier {
            self.since = None;
        }
        is_earlier
    }

    fn advance(&mut self, time: Timestamp) {
        let printed = if self.since == Some(time) { self.printed + 1 } else { 1 };
        *self = Self { since: Some(time), tail: None, printed };
    }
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
    let outcome = print(host, &source, &mut position, follow, with_times).await;
    (source, position, outcome)
}

async fn print(
    host: &kube::Client,
    source: &Source,
    position: &mut Position,
    follow: bool,
    with_times: bool,
) -> Result<(), Failure> {
    let request = http::Request::get(url(source, position, follow)).body(Vec::new());
    let request = request.map_err(|error| Failure::Refused(error.to_string()))?;
    let log = host.request_stream(request).await.map_err(|error| {
        let is_refusal = matches!(&error, kube::Error::Api(status) if status.code == 403);
        let why = client::explain(error).to_string();
        if is_refusal { Failure::Refused(why) } else { Failure::Broken(why) }
    })?;
    let mut log = std::pin::pin!(log);
    let Source { member, namespace, pod, container, .. } = source;
    let origin = text::printable(&format!("{member}/{namespace}/{pod}/{container}"));
    let mut to_skip = position.clone();
    if position.tail == Some(0) {
        // With no line to go on from, a second attempt would skip what came since the first.
        *position = Position::start(Some(Timestamp::now()), None);
    }
    loop {
        let mut line = Vec::new();
        let read = log.as_mut().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await;
        if read.map_err(|error| Failure::Broken(format!("a log broke off: {error}")))? == 0 {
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

fn url(source: &Source, from: &Position, follow: bool) -> String {
    let [member, namespace, pod] = [&source.member, &source.namespace, &source.pod]
        .map(|segment| utf8_percent_encode(segment, NON_ALPHANUMERIC));
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("container", &source.container)
        .append_pair("timestamps", "true")
        .append_pair("follow", &follow.to_string())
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

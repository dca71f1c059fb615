//! A server for sinks to post to. It keeps the copy of the mirror that the webhook's events describe.

mod replica;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use self::replica::Replica;
use crate::{Api, eventually};

pub struct Receiver {
    url: String,
    state: Arc<Mutex<State>>,
}

/// How it treats requests.
#[derive(Clone, Copy, Default)]
pub enum Answer {
    #[default]
    Take,
    Refuse,
    /// Refuses a body above this many bytes.
    TakeUpTo(usize),
    /// Refuses one request in five, and takes another without saying so.
    Flaky,
}

#[derive(Default)]
struct State {
    answer: Answer,
    requests: usize,
    last_head: String,
    last_body: Vec<u8>,
    replica: Replica,
    violation: Option<String>,
}

impl Receiver {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let state = Arc::new(Mutex::default());
        let shared = Arc::clone(&state);
        thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = serve(&it, &shared)));
        Ok(Self { url, state })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The configuration of a webhook that posts here.
    pub fn webhook(&self) -> Value {
        json!({"settings": {"url": format!("{}/events", self.url)}, "grants": {"http": [self.url]}})
    }

    pub fn answer(&self, answer: Answer) {
        self.state().answer = answer;
    }

    /// The head and the body of the last request that it took.
    pub fn last_request(&self) -> (String, Vec<u8>) {
        let state = self.state();
        (state.last_head.clone(), state.last_body.clone())
    }

    /// What it has been told of a kind, less repeats, such as `reset start`, `complete` and `added east/web`.
    pub fn story(&self, kind: &str) -> Vec<String> {
        self.state().replica.story(kind)
    }

    pub fn wait_story_ends(&self, kind: &str, end: &[&str]) -> Result<()> {
        eventually(&format!("the receiver has been told {end:?}"), || {
            self.check_events()?;
            let story = self.story(kind);
            ensure!(story.iter().rev().take(end.len()).rev().eq(end), "it was told {story:?}");
            Ok(())
        })
    }

    /// Fails for good once an event has broken a rule.
    pub fn check_events(&self) -> Result<()> {
        self.state().violation.as_ref().map_or(Ok(()), |it| bail!("the sink got {it}"))
    }

    pub fn objects(&self, kind: &str) -> Vec<Value> {
        self.state().replica.objects(kind)
    }

    /// Waits until its objects of a kind are those at the path.
    pub fn wait_equal(&self, kind: &str, api: &Api, path: &str) -> Result<()> {
        eventually("the receiver equals the mirror", || {
            self.check_events()?;
            let versions = |objects: Vec<Value>| {
                let mut all = Vec::from_iter(objects.iter().map(|it| it["metadata"].to_string()));
                all.sort();
                all
            };
            let [own, mirrored] = [self.objects(kind), api.items(path)?].map(versions);
            ensure!(own == mirrored, "it has {own:?}, not {mirrored:?}");
            Ok(())
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

fn serve(mut client: &TcpStream, state: &Mutex<State>) -> Result<()> {
    let mut reader = BufReader::new(client);
    let head: Vec<_> =
        (&mut reader).lines().map_while(|line| line.ok().filter(|it| !it.is_empty())).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let status =
        state.lock().expect("nothing panics under this lock").answer(head.join("\n"), body);
    Ok(write!(client, "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 0\r\n\r\n")?)
}

impl State {
    fn answer(&mut self, head: String, body: Vec<u8>) -> u16 {
        self.requests += 1;
        let status = match (self.answer, self.requests % 5) {
            (Answer::Refuse, _) | (Answer::Flaky, 0) => return 503,
            (Answer::TakeUpTo(limit), _) if body.len() > limit => return 413,
            (Answer::Flaky, 2) => 504,
            _ => 200,
        };
        for event in serde_json::from_slice::<Vec<Value>>(&body).unwrap_or_default() {
            if let Err(rule) = self.replica.take_in(&event) {
                self.violation.get_or_insert(format!("{:.1000}, but {rule}", event.to_string()));
            }
        }
        self.last_head = head;
        self.last_body = body;
        status
    }
}

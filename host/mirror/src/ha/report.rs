//! The notes that hosts leave for each other in storage. It does no I/O.

use std::collections::BTreeMap;

use moorline_hub::admin::Command;
use moorline_hub::member_state::{Member, State, Stream};
use moorline_store::storage::Note;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MEMBER: &str = "member/";
const COMMAND: &str = "command/";

/// What only the host that mirrors a member knows of it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    host: String,
    server: String,
    labels: BTreeMap<String, String>,
    state: State,
    failure: Option<moorline_client::connection::Failure>,
    version: Option<Value>,
    cluster: Option<String>,
    discovered: bool,
    refilling: bool,
    notices: Vec<String>,
    relists: u64,
    refusal: Option<String>,
    streams: Vec<Stream>,
}

pub enum Message {
    /// None once the member has been purged.
    Member(String, Option<Box<Report>>),
    /// From this host.
    Command(String, Command),
}

impl Report {
    pub fn of(member: &Member) -> Self {
        Self {
            host: member.host.clone(),
            server: member.server.clone(),
            labels: member.labels.clone(),
            state: member.state.clone(),
            failure: member.failure,
            version: member.version.clone(),
            cluster: member.cluster.clone(),
            discovered: member.discovered,
            refilling: member.refilling,
            notices: member.notices.clone(),
            relists: member.relists,
            refusal: member.refusal.clone(),
            streams: member.streams.values().cloned().collect(),
        }
    }

    pub fn show_in(self, member: &mut Member) {
        let is_unhealthy = |state: &State| matches!(state, State::Unhealthy(_));
        match &member.connection {
            // As on the host that probes it, nothing is left waiting for it.
            Some(connection) if is_unhealthy(&self.state) && !is_unhealthy(&member.state) => {
                connection.disconnect()
            }
            Some(_) => {}
            None => (member.server, member.labels) = (self.server, self.labels),
        }
        (member.host, member.state, member.version) = (self.host, self.state, self.version);
        (member.discovered, member.refilling, member.relists) =
            (self.discovered, self.refilling, self.relists);
        (member.notices, member.refusal, member.failure) =
            (self.notices, self.refusal, self.failure);
        member.cluster = self.cluster.or(member.cluster.take());
        member.streams =
            self.streams.into_iter().map(|stream| (stream.info.id.clone(), stream)).collect();
    }
}

pub fn member_note(member: &str, fence: u64, report: Option<&Report>) -> Note {
    let text =
        report.map(|report| serde_json::to_string(report).expect("it has only strings for keys"));
    Note { name: format!("{MEMBER}{member}"), fence, text }
}

pub fn command_note(host: &str, command: Command) -> Note {
    Note { name: format!("{COMMAND}{}", json!(command)), fence: 0, text: Some(host.to_owned()) }
}

/// None for a note that this version does not understand.
pub fn read(Note { name, text, .. }: Note) -> Option<Message> {
    if let Some(command) = name.strip_prefix(COMMAND) {
        return Some(Message::Command(text?, serde_json::from_str(command).ok()?));
    }
    let report = text.map(|text| serde_json::from_str(&text)).transpose().ok()?;
    Some(Message::Member(name.strip_prefix(MEMBER)?.to_owned(), report))
}

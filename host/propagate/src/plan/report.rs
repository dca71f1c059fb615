//! A plan, as text and as JSON. It does no I/O.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use moorline_core::id::Id;
use moorline_core::text::printable;
use moorline_store::plugins::Answer;
use serde::Serialize;

use crate::bind::{Asked, Question};

#[derive(Default, Serialize)]
pub struct Plan {
    pub(super) changes: Vec<Change>,
    pub(super) verdicts: Vec<GateAnswer>,
    pub(super) waiting: Vec<Wait>,
    /// What cannot be known, or may be a mistake.
    pub(super) notes: Vec<String>,
    pub(super) errors: Vec<String>,
    #[serde(skip)]
    is_brief: bool,
}

#[derive(Serialize)]
pub struct Change {
    pub member: String,
    pub action: Action,
    pub object: Id,
    pub held: Option<String>,
    pub remark: Option<&'static str>,
    pub diff: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    /// It is withdrawn, but stays, without the hub's label.
    Disown,
    /// It is withdrawn, but stays as it is.
    Keep,
}

#[derive(Clone, Serialize)]
pub struct GateAnswer {
    object: Id,
    predicate: String,
    question: &'static str,
    member: Option<String>,
    answer: &'static str,
    reason: String,
}

#[derive(Serialize)]
pub struct Wait {
    pub object: Id,
    pub reason: String,
}

const PROCEED: &str = "proceed";

impl GateAnswer {
    pub fn of(id: &Id, Asked { question, member, verdict }: Asked) -> Self {
        let question = match question {
            Question::Sync => "sync",
            Question::Place => "place",
            Question::Write => "write",
        };
        let answer = match verdict.answer {
            Answer::Proceed => PROCEED,
            Answer::Hold { .. } => "hold",
            Answer::Refuse { evicts: false, .. } => "refuse",
            Answer::Refuse { evicts: true, .. } => "evict",
            Answer::Failed => "fail",
        };
        let predicate = verdict.plugin;
        let reason = verdict.reason;
        Self { object: id.clone(), predicate, question, member, answer, reason }
    }
}

impl Action {
    fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Disown => "disown",
            Self::Keep => "keep",
        }
    }
}

impl Plan {
    /// Without the approvals of what does not change, and with each error once.
    pub(super) fn finished(mut self) -> Self {
        let changing: BTreeSet<_> = self.changes.iter().map(|change| &change.object).collect();
        self.verdicts.retain(|said| said.answer != PROCEED || changing.contains(&said.object));
        let mut seen = BTreeSet::new();
        self.errors.retain(|error| seen.insert(error.clone()));
        self
    }

    /// With one line for each change.
    pub fn without_diffs(mut self) -> Self {
        for change in &mut self.changes {
            change.diff.clear();
            change.remark = None;
        }
        Self { is_brief: true, ..self }
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn has_changes(&self) -> bool {
        self.changes.iter().any(|change| change.action != Action::Keep)
    }

    fn summary(&self) -> String {
        let count = |action| self.changes.iter().filter(|change| change.action == action).count();
        let actions =
            [Action::Create, Action::Update, Action::Replace, Action::Delete, Action::Disown];
        let parts = actions.map(|action| (count(action), format!("to {}", action.verb())));
        let held = self.changes.iter().filter(|change| change.held.is_some()).count();
        let errors = if self.errors.len() == 1 { "error" } else { "errors" };
        let rest = [(held, "of them held".into()), (self.errors.len(), errors.into())];
        let parts = parts.into_iter().chain(rest).filter(|(count, _)| *count > 0);
        let parts: Vec<_> = parts.map(|(count, what)| format!("{count} {what}")).collect();
        if parts.is_empty() {
            "Nothing to do.".into()
        } else {
            format!("Plan: {}.", parts.join(", "))
        }
    }
}

impl Display for Plan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.summary())?;
        for (index, Change { member, action, object, held, remark, diff }) in
            self.changes.iter().enumerate()
        {
            let gap = if self.is_brief && index > 0 { "\n" } else { "\n\n" };
            write!(out, "{gap}{}", printable(&format!("{member}: {} {object}", action.verb())))?;
            held.iter().try_for_each(|why| write!(out, "\n# held: {}", printable(why)))?;
            remark.iter().try_for_each(|remark| write!(out, "\n# {remark}"))?;
            diff.lines().try_for_each(|line| write!(out, "\n{line}"))?;
        }
        let verdicts = self.verdicts.iter().map(|said| {
            let GateAnswer { object, predicate, question, member, answer, reason } = said;
            let member = member.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
            format!("{object}, {question}{member}: `{predicate}` says {answer}{reason}")
        });
        let waiting =
            self.waiting.iter().map(|Wait { object, reason }| format!("{object}: {reason}"));
        for (title, lines) in [
            ("Predicates", &verdicts.collect()),
            ("Waiting", &waiting.collect()),
            ("Notes", &self.notes),
            ("Errors", &self.errors),
        ] {
            if !lines.is_empty() {
                write!(out, "\n\n{title}:")?;
                lines.iter().try_for_each(|line| write!(out, "\n  {}", printable(line)))?;
            }
        }
        Ok(())
    }
}

//! Puts the three questions to the predicates that match a binding. What follows from the answers is the caller's.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use moorline_core::resource::ResourceInfo;
use moorline_core::text::shortened;
use moorline_sandbox::wit::Member;
use moorline_sandbox::wit::gate::{Binding, Hold, Placement, Timing};
use moorline_sandbox::{CallError, Gate, ManifestSource, QuestionContext, World};

use super::Question;
use super::call_counts::Export;
use super::chain::Chain;
use super::link::Link;
use super::shadow::{Shadow, title};

/// A hold that names a time already past would otherwise be asked again without a pause.
const OVERDUE_PAUSE_MILLISECONDS: u64 = 1000;

/// The predicates of one binding, in order. Each question gives one verdict for each that it is for.
#[derive(Clone)]
pub struct Predicates(Vec<Arc<Link>>);

/// What a question is about.
#[derive(Clone)]
pub struct Subject {
    pub binding: Arc<Binding>,
    /// None for a withdrawal.
    pub manifest: Option<ManifestSource>,
    pub rendering: Rendering,
}

/// A Bundle's gates are asked whether a member may be written before its objects are rendered. The answer of a gate that
/// reads the manifest is then put off until each object is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rendering {
    /// Every gate's answer counts.
    NotBundled,
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PredicateResult {
    pub plugin: String,
    /// Printable, and at most 300 bytes.
    pub reason: String,
    pub answer: Answer,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Proceed,
    /// The time is in milliseconds since the Unix epoch, and later than the question's.
    Hold {
        ask_again_at: Option<u64>,
    },
    Refuse {
        evicts: bool,
        ask_again_at: Option<u64>,
    },
    /// An error, a trap, a timeout, or a plugin that cannot run.
    Failed,
}

impl Chain {
    pub fn has_predicates(&self) -> bool {
        self.enforced(World::Predicate).next().is_some()
    }

    pub fn predicates(&self, info: &ResourceInfo, namespace: &str) -> Predicates {
        let applies = |link: &&Arc<Link>| {
            link.matching().covers_namespace(namespace) && link.covers_type(info)
        };
        Predicates(self.of(World::Predicate).filter(applies).cloned().collect())
    }
}

impl Predicates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_asked(&self, question: Question) -> bool {
        self.0.iter().any(|link| link.is_asked(question))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|link| &link.name)
    }

    pub async fn may_sync(&self, subject: &Subject, now: u64) -> Vec<PredicateResult> {
        let question = |gate, _, context| async move {
            Ok(timed(Gate::may_sync(gate, &subject.binding, now, &context).await?, now))
        };
        self.ask(Question::Sync, subject, None, question).await
    }

    pub async fn may_place(
        &self,
        subject: &Subject,
        member: &Member,
        now: u64,
    ) -> Vec<PredicateResult> {
        let question = |gate, evicts, context: Arc<QuestionContext>| async move {
            Ok(match Gate::may_place(gate, &subject.binding, member, &context).await? {
                Placement::Allow(reason) => (Answer::Proceed, reason),
                Placement::Refuse(reason) => {
                    let ask_again_at = context.ask_again_in().map(|wait| {
                        let wait = wait.as_millis().try_into().unwrap_or(u64::MAX);
                        now.saturating_add(OVERDUE_PAUSE_MILLISECONDS.max(wait))
                    });
                    (Answer::Refuse { evicts, ask_again_at }, reason)
                }
            })
        };
        self.ask(Question::Place, subject, Some(member), question).await
    }

    pub async fn may_write(
        &self,
        subject: &Subject,
        member: &Member,
        placed: &[Member],
        now: u64,
    ) -> Vec<PredicateResult> {
        let question = |gate, _, context| async move {
            let timing = Gate::may_write(gate, &subject.binding, member, placed, now, &context);
            Ok(timed(timing.await?, now))
        };
        self.ask(Question::Write, subject, Some(member), question).await
    }

    /// `question` is given a plugin, whether it may evict, and what it may ask of the host.
    async fn ask<'a, F>(
        &'a self,
        asked: Question,
        subject: &Subject,
        member: Option<&Member>,
        question: impl Fn(&'a Gate, bool, Arc<QuestionContext>) -> F,
    ) -> Vec<PredicateResult>
    where
        F: Future<Output = Result<(Answer, String), CallError>>,
    {
        let is_early = asked == Question::Write && subject.rendering == Rendering::Before;
        let is_due = |link: &&Arc<Link>| {
            subject.rendering != Rendering::After || link.needs_rendered.load(Ordering::Relaxed)
        };
        let mut verdicts = Vec::new();
        for link in self.0.iter().filter(|link| link.is_asked(asked)).filter(is_due) {
            let (answer, reason) = match link.plugin::<Gate>() {
                _ if member.is_some_and(|member| !link.matching().covers_member(&member.name)) => {
                    (Answer::Proceed, "it does not match this member".into())
                }
                _ if link.shadow.as_ref().is_some_and(Shadow::is_paused) => continue,
                Ok(gate) => {
                    let context = QuestionContext::new(subject.manifest.clone());
                    let answer = question(gate, link.evicts, context.clone()).await;
                    link.tally.note(link.export(asked), answer.is_ok());
                    match &link.shadow {
                        _ if is_early && context.has_read_manifest() => {
                            link.needs_rendered.store(true, Ordering::Relaxed);
                            (Answer::Proceed, "it is asked once the object is rendered".into())
                        }
                        Some(shadow) => {
                            (Answer::Proceed, in_shadow(shadow, &subject.binding, member, answer))
                        }
                        None => answer.unwrap_or_else(|error| (Answer::Failed, error.to_string())),
                    }
                }
                Err(cause) => (Answer::Failed, format!("it cannot run: {cause}")),
            };
            verdicts.push(PredicateResult {
                plugin: link.name.clone(),
                reason: shortened(reason),
                answer,
            });
        }
        verdicts
    }
}

impl Link {
    fn is_asked(&self, question: Question) -> bool {
        !self.can_run() || self.matching().covers_question(question)
    }

    fn export(&self, question: Question) -> Export {
        let last = self.matching().questions.iter().flatten().max();
        match question {
            Question::Sync if last != Some(&question) => Export::MaySync,
            Question::Place if last != Some(&question) => Export::MayPlace,
            _ => Export::Last,
        }
    }
}

/// Notes what would have happened, and returns that as the reason to proceed.
fn in_shadow(
    shadow: &Shadow,
    Binding { template, .. }: &Binding,
    member: Option<&Member>,
    answer: Result<(Answer, String), CallError>,
) -> String {
    let place = member.map(|member| format!(" in {}", member.name)).unwrap_or_default();
    let subject = title(&template.kind, &template.namespace, &template.name) + &place;
    let effect = match answer {
        Ok((Answer::Proceed, reason)) => return reason,
        Ok((Answer::Refuse { .. }, reason)) => format!("would be refused: {reason}"),
        Ok((_, reason)) => format!("would be held: {reason}"),
        Err(error) => {
            shadow.note_failure(&subject, &error);
            return format!("but for shadow mode, it would fail: {error}");
        }
    };
    shadow.note(&format!("{subject}: {effect}"));
    format!("but for shadow mode, it {effect}")
}

fn timed(timing: Timing, now: u64) -> (Answer, String) {
    match timing {
        Timing::Proceed(reason) => (Answer::Proceed, reason),
        Timing::Hold(Hold { reason, ask_again_at }) => {
            let ahead = |time| if time > now { time } else { now + OVERDUE_PAUSE_MILLISECONDS };
            (Answer::Hold { ask_again_at: ask_again_at.map(ahead) }, reason)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_is_asked_again_in_the_future_or_not_at_all() {
        for (named, want) in [
            (None, None),
            (Some(5001), Some(5001)),
            (Some(5000), Some(6000)),
            (Some(0), Some(6000)),
        ] {
            let hold = Timing::Hold(Hold { reason: String::new(), ask_again_at: named });
            assert_eq!(timed(hold, 5000).0, Answer::Hold { ask_again_at: want }, "{named:?}");
        }
    }

    /// Compiles only if every question can be asked from a spawned task.
    fn _spawn(predicates: Predicates, binding: Subject, member: Member) {
        tokio::spawn(async move {
            predicates.may_sync(&binding, 0).await;
            predicates.may_place(&binding, &member, 0).await;
            predicates.may_write(&binding, &member, &[], 0).await
        });
    }
}

//! Logs each change.

use moorline_sdk::sink::{Action, Event, ObjectEvent, Sink};
use moorline_sdk::{Result, log};
use serde::Deserialize;

/// What the operator may write under `settings`.
#[derive(Deserialize)]
struct Settings {
    prefix: Option<String>,
}

struct Reporter {
    prefix: String,
}

impl Sink for Reporter {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        let prefix = settings.prefix.unwrap_or_else(|| "news".into());
        Ok(Self { prefix })
    }

    fn deliver(&self, events: &[Event]) -> Result<()> {
        for event in events {
            if let Event::Object(event) = event
                && let Some(line) = self.line(event)
            {
                // To send it somewhere, use `moorline_sdk::http`.
                log::info(line);
            }
        }
        Ok(())
    }
}

impl Reporter {
    fn line(&self, event: &ObjectEvent) -> Option<String> {
        let what = match event.action {
            // It was there before the sink started.
            Action::Present => return None,
            Action::Added => "added",
            Action::Modified => "modified",
            Action::Deleted => "deleted",
        };
        let prefix = &self.prefix;
        let name = &event.object.header.name;
        let member = &event.member.name;
        Some(format!("{prefix}: {name} was {what} in {member}"))
    }
}

moorline_sdk::export_sink!(Reporter);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deletion_is_reported() -> Result<()> {
        let reporter = Reporter::new(moorline_sdk::parse_settings("{}")?)?;
        let pod = r#"{"metadata": {"name": "web"}}"#;
        let line = reporter.line(&ObjectEvent::new(Action::Deleted, "prod", pod));
        assert_eq!(line.as_deref(), Some("news: web was deleted in prod"));
        Ok(())
    }
}

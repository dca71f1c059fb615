//! Tells a chat channel when a Deployment comes, goes or gets new images. It posts `{"text": ...}`, as the incoming
//! webhooks of Slack and Mattermost expect, and needs an `http` grant.

use moorline_sdk::http::{Request, Url};
use moorline_sdk::json::Json;
use moorline_sdk::sink::{Action, Event, ObjectEvent, Reset, ResetReason, Sink};
use moorline_sdk::{GroupKind, Object, Result};
use serde::Deserialize;
use serde_json::json;

/// A member that joins brings all its Deployments at once.
const MAX_LINES: usize = 20;

#[derive(Deserialize)]
struct Settings {
    url: Url,
}

struct ChatMessage {
    url: Url,
}

impl Sink for ChatMessage {
    type Settings = Settings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("apps", "Deployment")]
    }

    fn new(settings: Settings) -> Result<Self> {
        Ok(Self { url: settings.url })
    }

    fn deliver(&self, events: &[Event]) -> Result<()> {
        let Some(text) = message(events) else { return Ok(()) };
        let request = Request::new("POST", &self.url);
        // After an error the host gives the batch again, so no retry is needed here.
        request
            .body("application/json", json!({"text": text}).to_string())
            .send()?
            .error_for_status()?;
        Ok(())
    }
}

fn message(events: &[Event]) -> Option<String> {
    let lines = events.iter().filter_map(|event| match event {
        Event::Object(event) => line(event),
        Event::Reset(Reset { reason: ResetReason::Gap, .. }) => {
            Some("Some changes were missed.".into())
        }
        Event::Reset(_) | Event::Complete(_) => None,
    });
    let mut lines: Vec<_> = lines.collect();
    if lines.len() > MAX_LINES {
        let more = lines.split_off(MAX_LINES).len();
        lines.push(format!("and {more} more"));
    }
    // An image's name is anyone's text, and `<!channel>` would notify everyone.
    let text = lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    (!text.is_empty()).then_some(text)
}

fn line(event: &ObjectEvent) -> Option<String> {
    let now = images(&event.object);
    let news = match event.action {
        Action::Present => return None,
        Action::Added => format!("was created with {now}"),
        Action::Deleted => "was deleted".into(),
        Action::Modified if event.previous.as_ref().is_some_and(|it| images(it) == now) => {
            return None;
        }
        Action::Modified => format!("was changed to {now}"),
    };
    let header = &event.object.header;
    Some(format!("{}/{} in {} {news}", header.namespace, header.name, event.member.name))
}

fn images(deployment: &Object) -> String {
    let containers = deployment.json().at(&["spec", "template", "spec", "containers"]);
    let images = containers.into_iter().flat_map(Json::elements).filter_map(|it| it.str("image"));
    Vec::from_iter(images.map(|image| format!("`{}`", image.replace(['`', '\n'], " ")))).join(", ")
}

moorline_sdk::export_sink!(ChatMessage);

#[cfg(test)]
mod tests {
    use super::*;

    fn updated(from: &str, to: &str) -> Event {
        let json = |image| {
            let spec = json!({"template": {"spec": {"containers": [{"image": image}]}}});
            json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": spec}).to_string()
        };
        let previous = Some(Object::from_json(json(from)));
        Event::Object(ObjectEvent {
            previous,
            ..ObjectEvent::new(Action::Modified, "east", json(to))
        })
    }

    #[test]
    fn only_a_new_image_is_news_and_it_stays_text() {
        assert_eq!(message(&[updated("web:1", "web:1")]), None);
        let text = message(&[updated("web:1", "`<!channel>")]);
        assert_eq!(text.as_deref(), Some("shop/web in east was changed to ` &lt;!channel&gt;`"));
    }
}

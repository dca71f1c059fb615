//! Answers a predicate's three questions by expressions. True lets a binding pass.

use std::num::NonZeroU32;

use chrono::DateTime;
use moorline_expression::{self as expression, Expression, Value, Variables};
use moorline_sdk::predicate::{Binding, Placement, Timing};
use moorline_sdk::{Header, Member, Result};
use serde::Deserialize;
use serde_json::json;

const DEFAULT_RECHECK_SECONDS: u32 = 60;
const NO_OBJECTION: &str = "no objection";

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected an expression, or `expression` and `message`"
)]
pub enum Question {
    Bare(String),
    Explained { expression: String, message: Option<String> },
}

struct Rule {
    expression: Expression,
    /// The reason when it is false.
    message: String,
}

pub struct Gate {
    sync: Option<Rule>,
    place: Option<Rule>,
    write: Option<Rule>,
    recheck_milliseconds: u64,
}

impl Gate {
    pub fn new(
        sync: Option<Question>,
        place: Option<Question>,
        write: Option<Question>,
        recheck_seconds: Option<NonZeroU32>,
    ) -> Result<Self> {
        let binding = Binding::from_json(r#"{"metadata":{"name":"a"}}"#);
        let member = Member::new("a", &[]);
        let place = Rule::of("mayPlace", place, &for_place(&binding, &member)?)?;
        if place.as_ref().is_some_and(|rule| rule.expression.uses("now")) {
            return Err(
                "setting `mayPlace`: a placement cannot depend on `now`; use `mayWrite`".into()
            );
        }
        let seconds = recheck_seconds.map_or(DEFAULT_RECHECK_SECONDS, NonZeroU32::get);
        Ok(Self {
            sync: Rule::of("maySync", sync, &for_sync(&binding, 0)?)?,
            place,
            write: Rule::of(
                "mayWrite",
                write,
                &for_write(&binding, &member, std::slice::from_ref(&member), 0)?,
            )?,
            recheck_milliseconds: u64::from(seconds) * 1000,
        })
    }

    pub fn may_sync(&self, binding: &Binding, now: u64) -> Result<Timing> {
        self.timing(self.sync.as_ref(), binding, now, || for_sync(binding, now))
    }

    pub fn may_place(&self, binding: &Binding, member: &Member) -> Result<Placement> {
        Ok(match &self.place {
            None => Placement::Allow(NO_OBJECTION.into()),
            Some(rule) if rule.holds(binding, for_place(binding, member)?)? => {
                Placement::Allow(rule.passed())
            }
            Some(rule) => Placement::Refuse(rule.message.clone()),
        })
    }

    pub fn may_write(
        &self,
        binding: &Binding,
        member: &Member,
        placed: &[Member],
        now: u64,
    ) -> Result<Timing> {
        self.timing(self.write.as_ref(), binding, now, || for_write(binding, member, placed, now))
    }

    fn timing(
        &self,
        rule: Option<&Rule>,
        binding: &Binding,
        now: u64,
        variables: impl FnOnce() -> Result<Variables>,
    ) -> Result<Timing> {
        Ok(match rule {
            None => Timing::Proceed(NO_OBJECTION.into()),
            Some(rule) if rule.holds(binding, variables()?)? => Timing::Proceed(rule.passed()),
            // At round times, since those are what expressions tend to name.
            Some(rule) if rule.expression.uses("now") => Timing::hold_until(
                (now + 1).next_multiple_of(self.recheck_milliseconds),
                &rule.message,
            ),
            Some(rule) => Timing::hold(&rule.message),
        })
    }
}

impl Rule {
    fn of(
        setting: &'static str,
        question: Option<Question>,
        sample: &Variables,
    ) -> Result<Option<Self>> {
        let (source, message) = match question {
            None => return Ok(None),
            Some(Question::Bare(expression)) => (expression, None),
            Some(Question::Explained { expression, message }) => (expression, message),
        };
        let message = message.unwrap_or_else(|| format!("`{}` is false", source.trim()));
        let sample = [&sample[..], &[("manifest", expression::convert(json!({})))]].concat();
        Ok(Some(Self { expression: Expression::compile(setting, &source, &sample)?, message }))
    }

    /// A rule about the manifest has nothing to say about a withdrawal, which has none.
    fn holds(&self, binding: &Binding, mut variables: Variables) -> Result<bool> {
        if self.expression.uses("manifest") {
            let Some(manifest) = binding.manifest() else { return Ok(true) };
            variables.push(("manifest", expression::convert(manifest.parse()?)));
        }
        self.expression.holds(&variables)
    }

    fn passed(&self) -> String {
        format!("`{}` is true", self.expression.setting())
    }
}

fn for_sync(binding: &Binding, now: u64) -> Result<Variables> {
    Ok([bound(binding)?, vec![("now", timestamp(now)?)]].concat())
}

fn for_place(binding: &Binding, member: &Member) -> Result<Variables> {
    Ok([bound(binding)?, vec![("member", expression::member(member))]].concat())
}

fn for_write(binding: &Binding, member: &Member, placed: &[Member], now: u64) -> Result<Variables> {
    let placed: Vec<_> = placed.iter().map(expression::member).collect();
    Ok([for_place(binding, member)?, vec![("placed", placed.into()), ("now", timestamp(now)?)]]
        .concat())
}

/// `template.labels` is always there, so that an expression need not test for it.
fn bound(binding: &Binding) -> Result<Variables> {
    let object: serde_json::Value = binding.object.parse()?;
    let labels = object["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    let Header { group, version, kind, namespace, name, uid } = &binding.template;
    let template = json!({
        "group": group, "version": version, "kind": kind,
        "namespace": namespace, "name": name, "uid": uid, "labels": labels,
    });
    Ok(vec![("binding", expression::convert(object)), ("template", expression::convert(template))])
}

fn timestamp(milliseconds: u64) -> Result<Value> {
    let time = DateTime::from_timestamp_millis(milliseconds.try_into()?);
    Ok(Value::Timestamp(time.ok_or("the time is out of range")?.fixed_offset()))
}

#[cfg(test)]
mod tests {
    use moorline_sdk::predicate::Predicate;

    use super::*;
    use crate::Cel;

    /// 08:00:30 UTC.
    const NOW: u64 = (8 * 3600 + 30) * 1000;

    fn configured(settings: &serde_json::Value) -> Result<Cel> {
        Cel::new(moorline_sdk::parse_settings(&settings.to_string())?)
    }

    fn binding() -> Binding {
        let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let binding = json!({"metadata": {"labels": {"app": "shop"}}, "spec": {"resource": resource, "replicas": 3}});
        Binding::from_json(binding.to_string())
    }

    fn may_write(settings: &serde_json::Value) -> Result<Timing> {
        let placed = [Member::new("east", &[("env", "prod")]), Member::new("west", &[])];
        configured(settings)?.may_write(&binding(), &placed[0], &placed, NOW)
    }

    #[test]
    fn an_expression_sees_all_that_the_question_shows() {
        for (expression, passes) in [
            ("binding.spec.replicas + 1 == 4", true),
            (
                "template.group == 'apps' && template.kind == 'Deployment' && template.name == 'web'",
                true,
            ),
            ("template.labels.app == 'shop' && member.labels.env == 'prod'", true),
            ("'approved' in template.labels", false),
            ("placed.map(m, m.name) == ['east', 'west']", true),
            ("now.getHours('Asia/Tokyo') == 17", true),
            ("now > timestamp('1970-01-01T08:00:00Z') + duration('1m')", false),
        ] {
            let timing = may_write(&json!({"mayWrite": expression})).unwrap();
            assert_eq!(matches!(timing, Timing::Proceed(_)), passes, "{expression}");
        }
    }

    #[test]
    fn only_a_hold_that_uses_now_is_asked_again() {
        let late = json!({"expression": "now.getHours() > 20", "message": "too early"});
        for (settings, want) in [
            (
                json!({"mayWrite": "member.name == 'now'"}),
                Timing::hold("`member.name == 'now'` is false"),
            ),
            (json!({"mayWrite": late}), Timing::hold_until(NOW + 30_000, "too early")),
            (
                json!({"mayWrite": late, "recheckSeconds": 5}),
                Timing::hold_until(NOW + 5000, "too early"),
            ),
            (json!({"maySync": late}), Timing::Proceed(NO_OBJECTION.into())),
        ] {
            assert_eq!(may_write(&settings).unwrap(), want, "{settings}");
        }
    }

    #[test]
    fn each_question_has_its_own_expression() {
        let place = json!({"expression": "member.name == 'east'", "message": "too far"});
        let cel = configured(&json!({"maySync": "false", "mayPlace": place})).unwrap();
        let place = |name| cel.may_place(&binding(), &Member::new(name, &[])).unwrap();
        assert_eq!(cel.may_sync(&binding(), NOW).unwrap(), Timing::hold("`false` is false"));
        assert_eq!(place("east"), Placement::Allow("`mayPlace` is true".into()));
        assert_eq!(place("west"), Placement::Refuse("too far".into()));
    }

    #[test]
    fn a_mistake_is_named() {
        for (settings, want) in [
            (json!({"keep": "true", "mayWrite": "true"}), "or else `maySync`"),
            (json!({"keep": "true", "recheckSeconds": 5}), "`recheckSeconds` is for a predicate"),
            (json!({"mayWrite": "true", "recheckSeconds": 0}), "setting `recheckSeconds`"),
            (json!({"mayWrit": "true"}), "unknown setting `mayWrit`"),
            (
                json!({"mayWrite": {"expression": "true", "mesage": ""}}),
                "`expression` and `message`",
            ),
            (
                json!({"maySync": "member.name == 'a'"}),
                "`member` is unknown; the variables here are `binding`, `template`, `now`",
            ),
            (json!({"mayPlace": "true || now.getHours() > 1"}), "cannot depend on `now`"),
            (
                json!({"mayWrite": "member.name"}),
                "setting `mayWrite`: the expression gives a string",
            ),
            (
                json!({"mayWrite": "member.labels.tier == 'a'"}),
                "`mayWrite`: there is no field `tier`",
            ),
        ] {
            let error = may_write(&settings).unwrap_err().to_string();
            assert!(error.contains(want), "{settings}: {error}");
        }
    }
}

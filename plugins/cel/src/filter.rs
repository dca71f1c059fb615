//! Keeps or drops objects by expressions over `object`, `member` and `direction`.

use moorline_expression::{self as expression, Expression, Variables};
use moorline_sdk::transform::{Context, Direction, Verdict};
use moorline_sdk::{Object, Result};

pub struct Filter {
    /// Each with the answer that drops an object.
    rules: Vec<(Expression, bool)>,
}

impl Filter {
    pub fn new(keep: Option<String>, drop: Option<String>) -> Result<Self> {
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "a"}});
        let sample = variables(pod, &Context::inbound("a"));
        let mut rules = Vec::new();
        for (setting, source, drops_when) in [("keep", keep, false), ("drop", drop, true)] {
            if let Some(source) = source {
                rules.push((Expression::compile(setting, &source, &sample)?, drops_when));
            }
        }
        Ok(Self { rules })
    }

    pub fn apply(&self, object: &Object, context: &Context) -> Result<Verdict> {
        let variables = variables(object.parse()?, context);
        for (expression, drops_when) in &self.rules {
            if expression.holds(&variables)? == *drops_when {
                return Ok(Verdict::Drop);
            }
        }
        Ok(Verdict::Unchanged)
    }
}

fn variables(object: serde_json::Value, context: &Context) -> Variables {
    let direction = if context.direction == Direction::Inbound { "inbound" } else { "outbound" };
    vec![
        ("object", expression::convert(object)),
        ("member", expression::member(&context.member)),
        ("direction", direction.into()),
    ]
}

#[cfg(test)]
mod tests {
    use moorline_sdk::Member;
    use moorline_sdk::transform::Transform;
    use serde_json::json;

    use super::*;
    use crate::Cel;

    fn judge(settings: serde_json::Value) -> Result<Verdict> {
        let object = json!({"kind": "Deployment", "metadata": {"name": "web", "labels": {"app": "shop"}},
            "spec": {"replicas": 2, "containers": [{"image": "nginx:1.27"}]}});
        let context = Context {
            direction: Direction::Inbound,
            member: Member::new("prod", &[("region", "eu")]),
        };
        Cel::new(moorline_sdk::parse_settings(&settings.to_string())?)?
            .apply(&Object::from_json(object.to_string()), &context)
    }

    #[test]
    fn keep_and_drop_are_opposites() {
        for (expression, holds) in [
            ("object.spec.replicas + 1 == 3", true),
            ("object.spec.containers.exists(c, c.image.matches('^nginx:'))", true),
            (
                "member.name == 'prod' && member.labels.region == 'eu' && direction == 'inbound'",
                true,
            ),
            ("object.metadata.name.upperAscii() == 'WEB'", true),
            ("has(object.status) && object.status.ready", false),
            ("object.metadata.?labels.?tier.orValue('') == 'cache'", false),
        ] {
            assert_eq!(
                judge(json!({"keep": expression})).unwrap() == Verdict::Unchanged,
                holds,
                "{expression}"
            );
            assert_eq!(
                judge(json!({"drop": expression})).unwrap() == Verdict::Drop,
                holds,
                "{expression}"
            );
        }
    }

    #[test]
    fn either_setting_can_drop() {
        assert_eq!(judge(json!({"keep": "true", "drop": "true"})).unwrap(), Verdict::Drop);
    }

    #[test]
    fn an_error_says_what_to_change_and_quotes_no_value() {
        for (settings, want) in [
            (json!({}), "set `keep` or `drop`"),
            (json!({"keep": "object.kind =="}), "setting `keep`: line 1, column"),
            (json!({"drop": "objct.kind == 'Pod'"}), "setting `drop`: `objct` is unknown"),
            (json!({"keep": "object.kind"}), "setting `keep`: the expression gives a string"),
            (json!({"keep": "object.status.ready"}), "`keep`: there is no field `status`"),
            (
                json!({"keep": "object.metadata.labels.app + 1 == 2"}),
                "`keep`: an operation does not fit",
            ),
        ] {
            let error = judge(settings).unwrap_err().to_string();
            assert!(error.starts_with(want) && !error.contains("shop"), "{error}");
        }
    }
}

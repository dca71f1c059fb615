//! Asks an interpreter all that it offers about an object.

use std::path::PathBuf;

use anyhow::Result;
use moorline_core::object::Object;
use moorline_core::{text, yaml};
use moorline_rules::kinds::CUSTOMIZATION;
use moorline_sandbox::wit::Member;
use moorline_sandbox::wit::interpretation::{Kind, Operations, Replicas, Report, State};
use moorline_sandbox::{CallError, Interpreter};
use serde_json::{Map, Value, json};

use crate::authoring::{Format, input};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// For an interpreter: a file of ResourceInterpreterCustomizations; may be repeated
    #[arg(long, value_name = "FILE")]
    customizations: Vec<PathBuf>,
    /// For an interpreter: a file with a member's copy, whose fields it may retain [default: the object itself]
    #[arg(long, value_name = "FILE")]
    observed: Option<PathBuf>,
    /// For an interpreter: a file with a binding's `aggregatedStatus` to sum [default: the object's status in each member]
    #[arg(long, value_name = "FILE")]
    statuses: Option<PathBuf>,
    /// For an interpreter: the replicas to set
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    replicas: u32,
    /// For an interpreter: how to print its answers
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub struct Inputs<'a> {
    args: &'a Args,
    customizations: Vec<Value>,
    observed: Option<Object>,
    reports: Option<Vec<Report>>,
}

impl Args {
    pub fn read(&self) -> Result<Inputs<'_>> {
        let mut customizations = Vec::new();
        for file in self.customizations.chunks(1) {
            let objects =
                input::read(file)?.into_iter().filter(|it| it.identity().kind == CUSTOMIZATION.1);
            customizations.extend(objects.map(|it| parse(it.json())));
        }
        let observed = self.observed.clone().map(|file| input::read(&[file])).transpose()?;
        let statuses = self.statuses.as_ref().map(|file| {
            let items = yaml::read(file).and_then(|text| yaml::settings::<Vec<Value>>(&text));
            anyhow::Context::with_context(items, || {
                format!("cannot read a list from {}", file.display())
            })
        });
        Ok(Inputs {
            args: self,
            customizations,
            observed: observed.and_then(|mut objects| objects.pop()),
            reports: statuses.transpose()?.map(|items| items.iter().map(report).collect()),
        })
    }
}

fn report(item: &Value) -> Report {
    Report {
        member: item["clusterName"].as_str().unwrap_or_default().into(),
        status: item.get("status").filter(|it| !it.is_null()).map(|it| it.to_string().into()),
        applied: item["applied"] == true,
        up_to_date: item["upToDate"] == true,
        state: match item["health"].as_str() {
            Some("Healthy") => State::Healthy,
            Some("Unhealthy") => State::Degraded,
            _ => State::Unknown,
        },
    }
}

impl Inputs<'_> {
    /// Returns whether the interpreter knows the object's kind.
    pub async fn show(
        &self,
        plugin: &Interpreter,
        title: &str,
        object: &Object,
        members: &[Member],
    ) -> Result<bool> {
        let answers = self.answers(plugin, object, members).await;
        let is_known = !answers.is_empty();
        if self.args.output == Format::Json {
            let values = answers.into_iter().map(|(name, answer)| {
                (
                    name.to_owned(),
                    answer.unwrap_or_else(|error| json!({"error": error.to_string()})),
                )
            });
            return say!("{}", Value::Object(Map::from_iter(values))).map(|()| is_known);
        }
        say!("{title}{}", if is_known { "" } else { ": the interpreter does not know this kind" })?;
        for (name, answer) in answers {
            match answer {
                Err(error) => say!("  {name}: failed: {error}"),
                Ok(after) if ["setReplicas", "retain"].contains(&name) => {
                    match yaml::diff(Some(parse(object.json())), Some(after)).trim_end() {
                        "" => say!("  {name}: unchanged"),
                        diff => say!("  {name}: changed\n    {}", diff.replace('\n', "\n    ")),
                    }
                }
                Ok(value) => say!("  {name}: {}", text::printable(&value.to_string())),
            }?;
        }
        Ok(is_known)
    }

    async fn answers(
        &self,
        plugin: &Interpreter,
        object: &Object,
        members: &[Member],
    ) -> Vec<(&'static str, Result<Value, CallError>)> {
        let json = object.json();
        let kind = &self.kind_of(object);
        let offered = match plugin.operations(kind).await {
            Ok(offered) => offered,
            Err(error) => return vec![("operations", Err(error))],
        };
        let mut answers = Vec::new();
        if offered.contains(Operations::REPLICAS) {
            answers.push((
                "replicas",
                plugin.replicas(kind, json).await.map(|it| json!(it.map(pods))),
            ));
        }
        if offered.contains(Operations::COMPONENTS) {
            let components = plugin.components(kind, json).await.map(|all| {
                all.into_iter()
                    .map(|it| json!({"name": it.name, "replicas": pods(it.replicas)}))
                    .collect()
            });
            answers.push(("components", components));
        }
        if offered.contains(Operations::SET_REPLICAS) {
            answers
                .push(("setReplicas", plugin.set_replicas(kind, json, self.args.replicas).await));
        }
        if offered.contains(Operations::DEPENDENCIES) {
            let dependencies = plugin.dependencies(kind, json).await.map(|all| {
                let each = all.into_iter().map(|it| {
                    let fields = [
                        ("apiVersion", it.api_version),
                        ("kind", it.kind),
                        ("namespace", it.namespace),
                        ("name", it.name),
                        ("labelSelector", it.label_selector),
                    ];
                    Value::from_iter(fields.into_iter().filter(|(_, value)| !value.is_empty()))
                });
                each.collect()
            });
            answers.push(("dependencies", dependencies));
        }
        let mut own =
            report(&json!({"applied": true, "upToDate": true, "status": parse(json)["status"]}));
        if offered.contains(Operations::HEALTH) {
            let health = plugin.health(kind, json).await.inspect(|it| own.state = it.state);
            let word = |state| ["healthy", "progressing", "degraded", "unknown"][state as usize];
            answers.push((
                "health",
                health.map(|it| json!({"state": word(it.state), "message": it.message})),
            ));
        }
        if offered.contains(Operations::REFLECT_STATUS) {
            let status = plugin.reflect_status(kind, json).await;
            own.status = status.as_ref().ok().map(|it| it.to_string().into());
            answers.push(("reflectStatus", status));
        }
        if offered.contains(Operations::AGGREGATE_STATUS) {
            let alike = members.iter().map(|it| Report { member: it.name.clone(), ..own.clone() });
            let reports = self.reports.clone().unwrap_or_else(|| alike.collect());
            answers.push(("aggregateStatus", plugin.aggregate_status(kind, json, &reports).await));
        }
        if offered.contains(Operations::RETAIN) {
            let observed = self.observed.as_ref().unwrap_or(object);
            answers.push(("retain", plugin.retain(kind, json, observed.json()).await));
        }
        answers
    }

    fn kind_of(&self, object: &Object) -> Kind {
        let identity = object.identity();
        let target = json!({"apiVersion": identity.api_version, "kind": identity.kind});
        let own = self.customizations.iter().filter(|it| it["spec"]["target"] == target);
        Kind {
            api_version: identity.api_version.clone(),
            name: identity.kind.clone(),
            customizations: own.map(|it| it.to_string().into()).collect(),
        }
    }
}

fn pods(Replicas { count, requirements }: Replicas) -> Value {
    json!({"count": count, "requirements": requirements.map(|json| parse(&json))})
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_default()
}

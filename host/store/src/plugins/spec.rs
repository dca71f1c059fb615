//! What an operator says about one plugin, in `NAME.yaml` or under `pluginConfig`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use moorline_core::paths::locate;
use moorline_core::units::{Period, Size};
use moorline_core::{crypto, text, yaml};
use moorline_sandbox::{Grants, HttpClients, Limits, POSTGRES_LABEL, Setup, World};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{BUILT_IN, Direction, Match, built_in, directory, settings};

/// The database of the storage plugin called `sqlite`.
const MIRROR_DATABASE: &str = "mirror";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// An OCI reference pinned by digest, in place of `NAME.wasm`.
    pub source: Option<String>,
    /// A built-in plugin to run under this name, in place of `NAME.wasm`.
    pub built_in: Option<String>,
    pub order: Option<i32>,
    /// Lets a predicate's refusal take a binding off a member that it is already on.
    pub evict: bool,
    #[serde(rename = "match", deserialize_with = "written_match")]
    pub matching: Match,
    pub settings: Map<String, Value>,
    pub limits: LimitsSpec,
    pub grants: Grants,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enforce,
    /// It is asked and counted, and its answers change nothing.
    Shadow,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LimitsSpec {
    memory: Option<Size>,
    time: Option<Period>,
    result: Option<Size>,
    log_lines: Option<u32>,
}

/// With its last line commented out, it would make an outbound filter an inbound one.
fn written_match<'de, D: serde::Deserializer<'de>>(reader: D) -> Result<Match, D::Error> {
    let matching = Option::deserialize(reader)?;
    matching.ok_or_else(|| serde::de::Error::custom("`match` is empty; fill it, or leave it out"))
}

// Settings may hold secrets.
impl std::fmt::Debug for Spec {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Spec").finish_non_exhaustive()
    }
}

impl Spec {
    /// Reads the file of the plugin called `name`.
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        Ok(Self::read_unless_empty(path, name)?.unwrap_or_default())
    }

    pub(super) fn read_unless_empty(path: &Path, name: &str) -> Result<Option<Self>> {
        let spec: Option<Self> = yaml::document(&yaml::read(path)?)?;
        spec.iter().try_for_each(|spec| spec.check(name))?;
        Ok(spec)
    }

    /// Refuses what would not mean what it says.
    pub fn check(&self, name: &str) -> Result<()> {
        ensure!(
            !name.is_empty() && !name.starts_with('.') && !name.contains('/'),
            "a plugin's name must be a plain file name"
        );
        self.check_built_in(name)?;
        self.matching.check()?;
        let code = self.code_name(name);
        if built_in::is_inbound_only(code) && self.matching.goes(Direction::Outbound) {
            bail!(
                "`{code}` would damage what is sent to members; remove `outbound` from `match.directions`"
            );
        }
        ensure!(
            !self.evict || self.matching.directions.is_none(),
            "`evict` is for predicates, and `match.directions` for filters; remove one"
        );
        let answered = built_in::questions(code).filter(|_| self.source.is_none());
        if let (Some(answered), Some(asked)) = (answered, &self.matching.questions) {
            ensure!(
                answered.iter().all(|question| asked.contains(question)),
                "`match.questions` leaves out the only question that `{code}` answers; remove it"
            );
        }
        ensure!(
            name != "redact" || self.order.is_none(),
            "`redact` always runs first; remove `order`"
        );
        ensure!(
            name != "redact" || !self.is_shadow(),
            "in shadow mode `redact` would let credentials into storage; try new settings under another name, with `builtIn: redact`"
        );
        for label in &self.grants.sql {
            let is_plain =
                label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            ensure!(
                (is_plain && (1..=63).contains(&label.len())) || label == POSTGRES_LABEL,
                "`grants.sql` has `{}`; a label is up to 63 lower-case letters, digits and dashes, or `{POSTGRES_LABEL}`",
                text::printable(label)
            );
        }
        Ok(())
    }

    fn check_built_in(&self, name: &str) -> Result<()> {
        let Some(code) = &self.built_in else { return Ok(()) };
        let choices = BUILT_IN.iter().filter(|plugin| plugin.world != World::Storage);
        let choices: Vec<_> = choices.map(|plugin| plugin.name).collect();
        ensure!(
            choices.contains(&code.as_str()),
            "`builtIn` is `{}`; it must be one of {}",
            text::printable(code),
            choices.join(", ")
        );
        ensure!(self.source.is_none(), "it has both `builtIn` and `source`; remove one");
        ensure!(
            code == name || built_in(name).is_none(),
            "`{name}` is a built-in plugin itself; run `{code}` under another name"
        );
        Ok(())
    }

    /// The name that its code would have among the built-in plugins.
    pub fn code_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.built_in.as_deref().unwrap_or(name)
    }

    /// None if its name and settings do not tell.
    pub fn world(&self, name: &str) -> Option<World> {
        built_in(self.code_name(name))?.world_for(&self.settings).ok()
    }

    pub fn is_shadow(&self) -> bool {
        self.mode == Some(Mode::Shadow)
    }

    pub fn says_nothing(&self) -> bool {
        json!(self) == json!(Self::default())
    }

    /// Whether its keys allow that a plugin of unknown code is of this world.
    pub fn suits(&self, world: World) -> bool {
        self.check_world(world).is_ok()
    }

    fn check_world(&self, world: World) -> Result<()> {
        use World::{Interpreter, Predicate, Storage, Transform};
        let Match { questions, directions, members, namespaces, .. } = &self.matching;
        let others = World::ALL.into_iter().filter(|world| *world != Interpreter);
        let others = &Vec::from_iter(others);
        let keys: [(_, _, _, &[World]); 8] = [
            ("match.members", members.is_some(), "other plugins", others),
            ("match.namespaces", namespaces.is_some(), "other plugins", others),
            ("grants.lookups", !self.grants.lookups.is_empty(), "other plugins", others),
            ("mode: shadow", self.is_shadow(), "filters and predicates", &[Transform, Predicate]),
            ("evict", self.evict, "predicates", &[Predicate]),
            ("match.questions", questions.is_some(), "predicates", &[Predicate]),
            ("match.directions", directions.is_some(), "filters", &[Transform, Storage]),
            (
                "order",
                self.order.is_some(),
                "filters, predicates and interpreters",
                &[Transform, Predicate, Interpreter, Storage],
            ),
        ];
        for (key, is_set, users, worlds) in keys {
            ensure!(
                !is_set || worlds.contains(&world),
                "`{key}` is for {users}, and the world of this one is {world}; remove it"
            );
        }
        Ok(())
    }

    /// Lower runs earlier.
    pub fn place(&self, name: &str) -> i64 {
        match (name, self.order) {
            ("redact", _) => i64::MIN,
            (_, Some(order)) => order.into(),
            ("prune" | "scheduled", None) => 0,
            ("lua", None) => 200,
            (_, None) => 100,
        }
    }

    /// Changes with all that decides a filter's verdicts. A credential for its HTTP requests is no part of that, or each
    /// rotation would list the fleet again.
    pub(super) fn digest_of_inputs(&self, code: &str, world: World, setup: &Setup) -> String {
        if world != World::Transform {
            return String::new();
        }
        let has_http = !setup.grants.http.is_empty();
        let mut settings: Value = serde_json::from_str(&setup.settings).unwrap_or_default();
        if has_http {
            settings = settings::without_credentials(&self.settings.clone().into(), settings);
        }
        let mut inputs = vec![code.into(), settings.to_string().into(), json!(setup.grants)];
        let is_read_only = self.grants.directory.as_ref().is_some_and(|it| !it.writable);
        let read = setup.grants.directory.iter().filter(|_| is_read_only);
        inputs.extend(read.map(|it| directory::digest(&it.path, has_http).into()));
        crypto::digest(Value::from(inputs).to_string().as_bytes())
    }

    /// Reads the variables and files that the settings name, and fills in the defaults. Paths are relative to `base`.
    pub fn setup(&self, name: &str, world: World, base: &Path) -> Result<Setup> {
        self.check_world(world)?;
        let (mut settings, secrets) = settings::resolve(&self.settings, base)?;
        let mut grants = self.grants.clone();
        if let Some(directory) = &mut grants.directory {
            directory.path = locate(base, &directory.path);
        }
        let asked = &self.limits;
        let default = Limits::of(world);
        let mut limits = Limits {
            memory: asked.memory.unwrap_or(default.memory),
            time: asked.time.map_or(default.time, |time| time.0),
            result: asked.result.unwrap_or(default.result),
            log_lines_per_second: asked.log_lines.unwrap_or(default.log_lines_per_second),
        };
        match (name, world) {
            ("sqlite", World::Storage) if grants.sql.is_empty() => {
                grants.sql.push(MIRROR_DATABASE.into())
            }
            ("postgres", World::Storage) if grants.sql.is_empty() => {
                grants.sql.push(POSTGRES_LABEL.into())
            }
            ("memory", World::Storage) => {
                limits.memory = asked.memory.unwrap_or(Size::mebibytes(2048));
                // The rest is for the allocator and the calls, so that it answers `full` before it traps.
                settings.entry("maxBytes").or_insert((limits.memory.0 / 10 * 6).into());
            }
            _ if self.code_name(name) == "canary-analysis" && grants.lookups.is_empty() => {
                grants.lookups.mirror = built_in::CANARY_LOOKUPS.map(String::from).into()
            }
            _ => {}
        }
        let settings = Value::Object(settings).to_string();
        Ok(Setup {
            name: name.to_owned(),
            settings,
            secrets,
            limits,
            http_clients: HttpClients::new(&grants.http, base)?,
            grants,
            stats: Arc::default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, text: &str) -> Result<Spec> {
        let spec: Spec = yaml::settings(text)?;
        spec.check(name).map(|()| spec)
    }

    #[test]
    fn a_mistake_is_named() {
        for (name, text, named) in [
            ("a", "setings: {}", "setings"),
            ("a", "match: {kind: [Pod]}", "kind"),
            ("a", "match: {namespaces: []}", "match.namespaces"),
            ("a", "match:\n  members:\n  # - east", "match.members"),
            ("a", "match:\n  # directions: [outbound]", "`match` is empty"),
            ("a", "match: {questions: []}", "match.questions"),
            ("a", "match: {questions: [mayWirte]}", "mayWrite"),
            ("change-window", "match: {questions: [maySync]}", "only question"),
            ("a", "limits: {memory: lots}", "`lots` is not a size"),
            ("a", "grants: {sql: [../mirror]}", "../mirror"),
            ("a", "grants: {http: ['*']}", "HTTP grant"),
            ("a", "grants: {http: [{host: a.test, key: k}]}", "give both"),
            ("a", "grants: {http: [{host: 'http://a.test', ca: c}]}", "https://"),
            ("a", "grants: {http: [{host: a.test, cert: c}]}", "`certificate`"),
            ("prune", "match: {directions: [outbound]}", "outbound"),
            ("a", "{evict: true, match: {directions: [outbound]}}", "remove one"),
            ("a", "builtIn: sqlite", "must be one of canary-analysis, cel,"),
            ("a", "{builtIn: cel, source: b}", "remove one"),
            ("a", "{builtIn: prune, match: {directions: [outbound]}}", "`prune` would damage"),
            ("redact", "builtIn: cel", "under another name"),
            ("redact", "order: 5", "first"),
            ("redact", "mode: shadow", "another name"),
            ("a", "mode: shadwo", "shadow"),
            ("../a", "{}", "file name"),
        ] {
            let error = parse(name, text).unwrap_err().to_string();
            assert!(error.contains(named), "{text}: {error}");
        }
    }

    #[test]
    fn a_spec_survives_being_saved() {
        let text = "limits: {memory: 64Mi, time: 1m30s}\nsettings: {a: [1]}\n\
                    grants: {http: ['*.example.com', 'http://[::1]:80'], directory: {path: d}}";
        let spec = parse("a", text).unwrap();
        let saved: Spec = serde_json::from_value(serde_json::to_value(&spec).unwrap()).unwrap();
        let [before, after] =
            [spec, saved].map(|spec| spec.setup("a", World::Transform, Path::new("base")).unwrap());
        assert_eq!(
            (before.settings, before.limits, before.grants),
            (after.settings, after.limits, after.grants)
        );
    }
}

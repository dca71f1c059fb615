//! Collections: one search over several types.

use std::sync::Arc;

use moorline_core::resource::{ResourceType, api_version, group_and_version};
use moorline_hub::member_state::{Missing, Phase, State};
use moorline_query::{Filter, Key, Matcher, OptionError, Options, Scope};
use moorline_sdk::json::Json;
use serde_json::{Value, json};

use crate::access::Verb;
use crate::call::Call;
use crate::catalog::{self, Served};
use crate::collection_definition::{ANY, Definition, Pattern};
use crate::error::ApiError;
use crate::events::Injector;
use crate::list::{Envelope, KIND, List, head};
use crate::media::{Media, Shape};
use crate::plan::{Part, not_ready};
use crate::render::{Layout, Renderer, column};
use crate::reply::{self, Response};
use crate::route::{SEARCH_GROUP, SEARCH_VERSION};
use crate::rows::{Search, Source};
use crate::{past, token};

fn prepare(
    call: &Call,
    options: &Options,
    layout: fn() -> Layout,
) -> Result<(Media, Renderer), ApiError> {
    if options.watch {
        return Err(ApiError::not_allowed(
            "a collection cannot be watched; watch each of its types",
        ));
    }
    if options.owner.is_some() {
        return Err(OptionError::new(
            "owner search",
            "a collection does not take it; search one type",
        )
        .into());
    }
    if options.forward {
        return Err(OptionError::new(
            "search.clusterpedia.io/forward",
            "no member has collections",
        )
        .into());
    }
    let media = call.media(|media| matches!(media.shape, Shape::Plain | Shape::Table(_)))?;
    Ok((
        media,
        Renderer::new(media, options, (api_version(SEARCH_GROUP, SEARCH_VERSION), KIND), layout),
    ))
}

pub fn definitions(call: &Call) -> Result<Response, ApiError> {
    let options = call.options()?;
    let (media, renderer) = prepare(call, &options, definition_layout)?;
    let matcher = Matcher::new(&options.filter);
    let mut out = Vec::new();
    let mut writer = renderer.list(&mut out);
    for definition in &call.state.collections {
        let mut object = head(&definition.name);
        object["resourceTypes"] = definition.resource_types();
        let key =
            Key { member: String::new(), namespace: String::new(), name: definition.name.clone() };
        let json = object.to_string();
        if matcher.matches(&key, json.as_bytes()) {
            writer.push(&mut out, json.as_bytes());
        }
    }
    writer.end(&mut out, json!({"metadata": {}}));
    Ok(reply::encoded(media, out))
}

pub fn definition<'a>(call: &'a Call, name: &str) -> Result<&'a Definition, ApiError> {
    let id = ResourceType::new(SEARCH_GROUP, SEARCH_VERSION, "collectionresources");
    call.state
        .collections
        .iter()
        .find(|it| it.name == name)
        .ok_or_else(|| ApiError::no_such_object(&id, name))
}

pub async fn answer(call: Arc<Call>, name: String) -> Result<Response, ApiError> {
    let definition = definition(&call, &name)?;
    let (options, patterns) = match name.as_str() {
        ANY => (Options::parse(&call.query.0)?, Pattern::chosen(&call.query)?),
        _ => (call.options()?, definition.patterns.clone()),
    };
    let (media, renderer) = prepare(&call, &options, object_layout)?;
    let subject = token::subject(&call, &options);
    let mut search = Search::of(&call, &options, &subject, Source::Storage)?;
    search.order_across_types();
    call.include_former_types(options.at.is_some()).await?;
    search.parts = parts(&call, &patterns, &options.filter);
    let mut warnings = warnings(&call, &search.parts, &options.filter)?;
    let at = options.at;
    if let Some(at) = at {
        warnings = past::go_back(&call, &mut search.parts, at).await?;
    }
    warnings.extend(options.warnings());
    let injector = Injector::if_asked(&call, &options, &search.parts, &mut warnings).await?;
    let envelope = if renderer.is_table() { Envelope::List } else { Envelope::Collection(name) };
    let list = List { call, search, options, subject, renderer, injector, envelope };
    Ok(past::stamped(reply::warned(list.answer(media).await?, &warnings), at))
}

/// In the order of their types, which a cursor relies on.
pub fn parts(call: &Call, patterns: &[Pattern], asked: &Filter) -> Vec<Part> {
    let mut types = catalog::mirrored(call, &[Verb::List], |name| asked.admits_member(name));
    types.retain(|id, _| patterns.iter().any(|pattern| pattern.matches(id)));
    let part = |Served { info, members }| {
        let mut filter = asked.clone();
        filter.restrict(&[Scope { members: Some(members), namespaces: None }]);
        filter.restrict(&call.grants.scopes(Verb::List, &info.id.group, &info.id.plural));
        Part { filter: filter.for_kind(&info.id.group, &info.kind), info, past: None }
    };
    let mut parts: Vec<_> = catalog::once_per_member(types).into_iter().map(part).collect();
    parts.retain(|part| !part.filter.scopes.is_empty());
    parts.sort_by(|left, right| left.info.id.cmp(&right.info.id));
    parts
}

/// One type that cannot be listed must not spoil the collection, unless storage lost it and is getting it back.
pub fn warnings(call: &Call, parts: &[Part], asked: &Filter) -> Result<Vec<String>, ApiError> {
    let fleet = &call.state.fleet;
    let mut warnings = Vec::new();
    let mut any_ready = false;
    for Part { info, filter, .. } in parts {
        match fleet.coverage(&info.id, |name| filter.admits_member(name)) {
            Ok(coverage) => {
                any_ready = true;
                warnings.extend(coverage.warnings);
            }
            Err(Missing::NotReady(why)) => warnings.push(why),
            Err(Missing::Unknown) => {}
        }
    }
    for (name, member) in fleet.members().iter() {
        let is_coming = |part: &Part| {
            let stream =
                member.streams.get(&part.info.id).filter(|_| part.filter.admits_member(name));
            stream.is_some_and(|stream| {
                !stream.listed && matches!(stream.phase, Phase::Pending | Phase::Syncing)
            })
        };
        let is_unread = !member.discovered && member.streams.is_empty();
        let is_unread = is_unread && asked.admits_member(name) && call.grants.knows_member(name);
        let why = format!("the objects of member {name} have not all been listed");
        let is_up = matches!(member.state, State::Healthy | State::Connecting);
        if member.refilling && is_up && (is_unread || parts.iter().any(is_coming)) {
            return Err(not_ready(&why));
        }
        warnings.extend(is_unread.then_some(why));
    }
    warnings.sort();
    warnings.dedup();
    match warnings.first() {
        Some(why) if !any_ready => Err(not_ready(why)),
        _ => Ok(warnings),
    }
}

fn definition_layout() -> Layout {
    let cells = |json: &[u8], _| {
        let object = Json::new(json);
        let name = |pattern: Json<'_>| match ["group", "resource"]
            .map(|key| pattern.str(key).unwrap_or_default())
        {
            [group, _] if group == "*" => "*".to_owned(),
            [group, resource] => {
                format!("{group}.{}", if resource.is_empty() { "*" } else { &resource })
            }
        };
        let names: Vec<_> =
            object.get("resourceTypes").into_iter().flat_map(Json::elements).map(name).collect();
        let resources = if names.is_empty() { "*".to_owned() } else { names.join(",") };
        vec![object.at(&["metadata", "name"]).and_then(Json::as_str).into(), resources.into()]
    };
    Layout { columns: ["Name", "Resources"].map(column).into(), cells: Box::new(cells) }
}

fn object_layout() -> Layout {
    let cells = |json: &[u8], now| {
        let text =
            |path: &[&str]| Json::new(json).at(path).and_then(Json::as_str).unwrap_or_default();
        let api_version = text(&["apiVersion"]);
        let created = text(&["metadata", "creationTimestamp"]);
        let (group, version) = group_and_version(&api_version);
        let age = created
            .parse()
            .map_or("<unknown>".into(), |created| moorline_tables::age(created, now));
        let namespace = text(&["metadata", "namespace"]);
        let name = text(&["metadata", "name"]);
        [group, version, &text(&["kind"]), &namespace, &name, &age].map(Value::from).into()
    };
    let columns = ["Group", "Version", "Kind", "Namespace", "Name", "Age"].map(column).into();
    Layout { columns, cells: Box::new(cells) }.after_cluster()
}

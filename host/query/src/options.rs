//! Everything that a read request can ask for: Kubernetes' list options and Clusterpedia's search options.

use jiff::Timestamp;

use crate::error::{OptionError, quoted};
use crate::filter::KeyPart;
use crate::order::{parse_order, sorts};
use crate::parameters::{Given, Parameters};
use crate::path::QUOTES;
use crate::selector::parse_field_selector;
use crate::time::{next_whole_second, parse_moment, parse_time};
use crate::{Condition, Filter, Image, Scope, Sort, Test, limits};

const AT_LABEL: &str = "search.moorline.io/at";

/// The options of one request, checked alone and against each other.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// Has exactly one scope.
    pub filter: Filter,
    pub order: Vec<Sort>,
    /// Never 0.
    pub limit: Option<u64>,
    pub paging: Paging,
    pub remaining_count: bool,
    pub only_metadata: bool,
    pub inject_events: bool,
    /// Ask the member instead of storage.
    pub forward: bool,
    pub owner: Option<OwnerSearch>,
    pub watch: bool,
    /// `None` for absent, empty or 0.
    pub resource_version: Option<u64>,
    /// `resourceVersionMatch=Exact`.
    pub exact: bool,
    pub send_initial_events: Option<bool>,
    pub bookmarks: bool,
    /// Never 0.
    pub timeout_seconds: Option<u64>,
    pub include_object: IncludeObject,
    /// Answer as of this time.
    pub at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Paging {
    /// Clusterpedia's way. A full page gets the next offset as its token if `with_continue`.
    Offset { skip: u64, with_continue: bool },
    /// Kubernetes' way: opaque tokens over one snapshot. `None` on the first page.
    Cursor(Option<String>),
}

/// Objects whose controlling owner is `seniority` generations below the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerSearch {
    pub root: OwnerRoot,
    pub seniority: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnerRoot {
    Uid(String),
    Name {
        name: String,
        /// The owner's group and plural; `None` for any type.
        resource: Option<(String, String)>,
    },
}

/// What a Table row carries of its object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IncludeObject {
    None,
    #[default]
    Metadata,
    Object,
}

impl Options {
    /// Reads a request's decoded URL parameters. One that is not known is refused, never ignored.
    pub fn parse(pairs: &[(String, String)]) -> Result<Self, OptionError> {
        let mut parameters = Parameters::new(pairs)?;
        let given = &mut parameters;
        let version = given.url("resourceVersion")?;
        let matching = given.url("resourceVersionMatch")?;
        let positive = |given: Option<Given>| {
            Ok(given.map(|given| given.number()).transpose()?.filter(|&n: &u64| n > 0))
        };
        let has_version = version.is_some();
        let mut options = Self {
            filter: filter(given)?,
            order: order(given)?,
            limit: positive(given.single("limit", "limit")?)?,
            paging: paging(given)?,
            remaining_count: given
                .flag(Some("withRemainingCount"), Some("with-remaining-count"))?
                == Some(true),
            only_metadata: given.flag(Some("onlyMetadata"), None)? == Some(true),
            inject_events: given.flag(Some("injectEvents"), Some("inject-events"))? == Some(true),
            forward: given.flag(None, Some("forward"))? == Some(true),
            owner: owner(given)?,
            watch: given.flag(Some("watch"), None)? == Some(true),
            resource_version: positive(version)?,
            exact: matching.as_ref().is_some_and(|matching| matching.text == "Exact"),
            send_initial_events: given.flag(Some("sendInitialEvents"), None)?,
            bookmarks: given.flag(Some("allowWatchBookmarks"), None)? == Some(true),
            timeout_seconds: positive(given.url("timeoutSeconds")?)?,
            include_object: include_object(given)?,
            at: at(given)?,
        };
        options.filter.conditions.extend(parameters.finish()?);
        options.check(has_version, matching.as_ref().map(|matching| matching.text.as_str()))?;
        Ok(options)
    }

    /// What the caller may not have meant.
    pub fn warnings(&self) -> Vec<String> {
        let values = self.filter.conditions.iter().filter_map(|condition| match condition {
            Condition::Field(_, Test::In(values) | Test::NotIn(values)) => Some(values),
            _ => None,
        });
        let in_quotes = values
            .flatten()
            .find(|it| it.len() > 2 && it.starts_with(QUOTES) && it.ends_with(QUOTES));
        let warning = |it: &String| {
            format!(
                "the quotes of {it} are taken as part of the value; leave them out if they are not"
            )
        };
        in_quotes.map(warning).into_iter().collect()
    }

    fn check(&self, has_version: bool, matching: Option<&str>) -> Result<(), OptionError> {
        const MATCH: &str = "resourceVersionMatch";
        let continues = matches!(self.paging, Paging::Cursor(Some(_)));
        let streams = self.send_initial_events.is_some();
        let (option, problem) = match matching {
            Some(other) if other != "Exact" && other != "NotOlderThan" => {
                (MATCH, "use Exact or NotOlderThan")
            }
            Some(_) if continues => (MATCH, "it cannot be combined with continue; leave it out"),
            _ if streams && !self.watch => {
                ("sendInitialEvents", "it is only for watches; add watch=true")
            }
            None | Some("Exact") if streams => {
                ("sendInitialEvents", "it needs resourceVersionMatch=NotOlderThan")
            }
            Some(_) if self.watch && !streams => (MATCH, "on a watch it needs sendInitialEvents"),
            Some(_) if !self.watch && !has_version => (MATCH, "it needs a resourceVersion"),
            Some("Exact") if self.resource_version.is_none() => {
                (MATCH, "Exact needs a resourceVersion other than 0")
            }
            Some("Exact") if self.at.is_some() => {
                ("at", "it cannot be combined with resourceVersionMatch=Exact")
            }
            _ if continues && self.resource_version.is_some() => (
                "resourceVersion",
                "it cannot be combined with continue, which names a version; leave it out",
            ),
            _ => match &self.owner {
                Some(owner) if self.watch => (
                    if matches!(owner.root, OwnerRoot::Uid(_)) { "ownerUID" } else { "ownerName" },
                    "owner search cannot be watched; select on labels or metadata.ownerReferences[].uid instead",
                ),
                _ => return Ok(()),
            },
        };
        Err(OptionError::new(option, problem))
    }
}

fn filter(given: &mut Parameters) -> Result<Filter, OptionError> {
    let mut conditions = Vec::new();
    let scope = Scope {
        members: given.set("clusters", KeyPart::Member, &mut conditions)?,
        namespaces: given.set("namespaces", KeyPart::Namespace, &mut conditions)?,
    };
    let names = given.set("names", KeyPart::Name, &mut conditions)?;
    conditions.extend(names.map(Condition::NameIn));
    conditions.extend(given.fuzzy_names()?.into_iter().map(Condition::NameContains));

    let mut time = |name| {
        let time = given.single(name, name)?;
        time.map(|time| parse_time(&time.text).map_err(|problem| time.error(problem))).transpose()
    };
    let since = time("since")?;
    let before = time("before")?;
    if since.zip(before).is_some_and(|(since, before)| since > before) {
        return Err(OptionError::new("since", "it is later than before; swap them"));
    }
    conditions.extend(since.map(next_whole_second).map(Condition::CreatedSince));
    conditions.extend(before.map(next_whole_second).map(Condition::CreatedBefore));

    if let Some(selector) = given.url("fieldSelector")? {
        conditions.extend(parse_field_selector(&selector.text)?);
    }
    if let Some(image) = given.url("image")? {
        conditions.push(Condition::Image(
            Image::parse(&image.text).map_err(|problem| image.error(problem))?,
        ));
    }
    Ok(Filter { scopes: vec![scope], conditions })
}

fn at(given: &mut Parameters) -> Result<Option<Timestamp>, OptionError> {
    let label = given.one_label(AT_LABEL.into())?;
    let times = [given.url_even_if_empty("at")?, label].into_iter().flatten();
    let mut times = times
        .map(|it| parse_moment(&it.text, Timestamp::now()).map_err(|problem| it.error(problem)));
    match (times.next().transpose()?, times.next().transpose()?) {
        (Some(one), Some(other)) if one != other => {
            Err(OptionError::new("at", "it is given twice; give it once"))
        }
        (time, _) => Ok(time),
    }
}

fn order(given: &mut Parameters) -> Result<Vec<Sort>, OptionError> {
    const LABEL: &str = "search.clusterpedia.io/orderby";
    let fields = given.values_of(LABEL)?;
    match given.url("orderby")? {
        Some(order) => parse_order(&order.text),
        None => sorts(fields.iter().map(String::as_str), "_desc")
            .map_err(|problem| OptionError::new(LABEL, problem)),
    }
}

fn paging(given: &mut Parameters) -> Result<Paging, OptionError> {
    let asked = given.flag(Some("withContinue"), Some("with-continue"))?;
    let offset = given.label("offset")?.filter(|offset| !offset.text.is_empty());
    let token = given.url("continue")?;
    let is_numeric = |token: &Given| {
        token.text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
    };
    if asked.is_none() && offset.is_none() && !token.as_ref().is_some_and(is_numeric) {
        return Ok(Paging::Cursor(token.map(|token| token.text)));
    }
    let skip = token.or(offset).map(|skip| skip.number()).transpose()?.unwrap_or(0);
    Ok(Paging::Offset { skip, with_continue: asked != Some(false) })
}

fn owner(given: &mut Parameters) -> Result<Option<OwnerSearch>, OptionError> {
    let uid = given.single("ownerUID", "owner-uid")?;
    let name = given.single("ownerName", "owner-name")?;
    let resource = given.single("ownerGR", "owner-gr")?;
    let depth = given.single("ownerSeniority", "owner-seniority")?;
    let seniority = depth.as_ref().map_or(Ok(0), |depth| {
        let out_of_range = || {
            depth.error(format!("{} is not from 0 to {}", quoted(&depth.text), limits::SENIORITY))
        };
        depth
            .text
            .parse()
            .ok()
            .filter(|&seniority| seniority <= limits::SENIORITY)
            .ok_or_else(out_of_range)
    })?;
    let root = match (uid, name) {
        (Some(uid), _) => OwnerRoot::Uid(uid.text),
        (None, Some(name)) => {
            let resource = resource.map(|resource| {
                let (plural, group) = resource.text.split_once('.').unwrap_or((&resource.text, ""));
                (group.to_owned(), plural.to_owned())
            });
            OwnerRoot::Name { name: name.text, resource }
        }
        (None, None) => {
            return match resource.or(depth.filter(|_| seniority > 0)) {
                Some(stray) => Err(stray.error("it needs an owner; add ownerName or ownerUID")),
                None => Ok(None),
            };
        }
    };
    Ok(Some(OwnerSearch { root, seniority }))
}

fn include_object(given: &mut Parameters) -> Result<IncludeObject, OptionError> {
    let Some(include) = given.url("includeObject")? else { return Ok(IncludeObject::Metadata) };
    match include.text.as_str() {
        "None" => Ok(IncludeObject::None),
        "Metadata" => Ok(IncludeObject::Metadata),
        "Object" => Ok(IncludeObject::Object),
        other => Err(include.error(format!("{} is not None, Metadata or Object", quoted(other)))),
    }
}

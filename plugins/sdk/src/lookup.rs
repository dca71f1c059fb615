//! Reads objects of the mirror and the hub, of the kinds that the operator lists under `grants.lookups`.
//!
//! The host remembers what a filter, a predicate or an audit has read, and calls it again when that changes. Lookups
//! work only in the sandbox, so keep what a test needs apart from them.

use std::fmt;

use crate::bindings::imports::moorline::plugin::lookup::{self, Query, Source};
use crate::{Member, Object};

/// Some objects of one kind.
#[derive(Clone, Debug)]
pub struct Lookup(Query);

/// Why a lookup has no answer. Each says what to do about it, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The kind is not granted, or the lookup would make plugins call each other without end.
    Denied(String),
    /// The source is out of date, has not been listed, or does not have the kind. It may have such objects.
    Unavailable(String),
    /// The query is malformed, or is past a limit.
    Invalid(String),
}

impl Lookup {
    /// In the mirror of one member.
    pub fn member(member: &str, api_version: &str, kind: &str) -> Self {
        Self::new(Source::Member(member.into()), api_version, kind)
    }

    /// On the hub. A Secret comes without its values.
    pub fn hub(api_version: &str, kind: &str) -> Self {
        Self::new(Source::Hub, api_version, kind)
    }

    fn new(source: Source, api_version: &str, kind: &str) -> Self {
        Self(Query {
            source,
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: None,
            name: None,
            label_selector: String::new(),
            metadata_only: false,
        })
    }

    /// Only in this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        Self(Query { namespace: Some(namespace.into()), ..self.0 })
    }

    /// Only those with these labels, as in `app=web,tier!=cache`.
    pub fn labels(self, selector: &str) -> Self {
        Self(Query { label_selector: selector.into(), ..self.0 })
    }

    /// Only their identity, labels and annotations. Other changes to them then cause no new call.
    pub fn metadata_only(self) -> Self {
        Self(Query { metadata_only: true, ..self.0 })
    }

    /// The one with this name, in [`Self::namespace`] or else in the cluster's scope. None if there is no such object.
    pub fn get(self, name: &str) -> Result<Option<Object>, Error> {
        let namespace = Some(self.0.namespace.clone().unwrap_or_default());
        Ok(Self(Query { namespace, name: Some(name.into()), ..self.0 }).list()?.pop())
    }

    /// All of them, in order of namespace and name.
    pub fn list(self) -> Result<Vec<Object>, Error> {
        Ok(lookup::find(&self.0).map_err(lift)?.into_iter().map(Object::from_json).collect())
    }
}

/// The members of the fleet, in order of name.
pub fn members() -> Result<Vec<Member>, Error> {
    lookup::members().map_err(lift)
}

fn lift(error: lookup::Error) -> Error {
    match error {
        lookup::Error::Denied(why) => Error::Denied(why),
        lookup::Error::Unavailable(why) => Error::Unavailable(why),
        lookup::Error::Invalid(why) => Error::Invalid(why),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Denied(why) | Self::Unavailable(why) | Self::Invalid(why)) = self;
        formatter.write_str(why)
    }
}

impl std::error::Error for Error {}

//! The types and objects that a request to `/changes`, `/counts` or `/differences` is about.

use jiff::Timestamp;
use moorline_core::text::printable;
use moorline_query::{OptionError, Options, Paging};
use serde_json::Value;

use crate::call::Call;
use crate::collection;
use crate::collection_definition::Pattern;
use crate::error::ApiError;
use crate::parameters::Parameters;
use crate::past;
use crate::plan::Part;
use crate::reply::{self, Response};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;
const MAX_WARNINGS: usize = 20;

/// A page ends once its items have about this many bytes.
pub const MAX_PAGE_BYTES: usize = 4 << 20;

pub struct Selection {
    pub options: Options,
    pub parts: Vec<Part>,
    /// The request names no type.
    pub is_of_all_types: bool,
    pub limit: usize,
    pub warnings: Vec<String>,
    own: Parameters,
}

impl Selection {
    /// `own` are the endpoint's parameters beside the search options.
    pub async fn of(call: &Call, own: &[&str]) -> Result<Self, ApiError> {
        let is_own = |(name, _): &(String, String)| own.contains(&&**name) || name == "collection";
        let (own, rest): (Vec<_>, Vec<_>) = call.query.0.iter().cloned().partition(is_own);
        let own = Parameters(own);
        let options = Options::parse(&rest)?;
        let unfit = [
            ("watch", options.watch),
            ("owner search", options.owner.is_some()),
            ("orderby", !options.order.is_empty()),
            ("injectEvents", options.inject_events),
            ("search.clusterpedia.io/forward", options.forward),
            ("resourceVersion", options.resource_version.is_some()),
            ("continue", options.paging != Paging::Cursor(None)),
        ];
        if let Some((name, _)) = unfit.into_iter().find(|(_, is_given)| *is_given) {
            return Err(OptionError::new(name, "this path does not take it").into());
        }
        let names_types = rest.iter().any(|(name, _)| name == "groups" || name == "resources");
        let collection = own.values("collection").next();
        let patterns = match collection {
            _ if names_types => Pattern::chosen(&call.query)?,
            Some(name) => collection::definition(call, name)?.patterns.clone(),
            None => vec![Pattern::default()],
        };
        let mut warnings = options.warnings();
        let named = options.filter.scopes.iter().flat_map(|scope| scope.members.iter().flatten());
        let unknown =
            named.filter(|it| !call.grants.knows_member(it) || !call.state.fleet.contains(it));
        warnings
            .extend(unknown.map(|member| format!("there is no member `{}`", printable(member))));
        call.include_former_types(options.at.is_some()).await?;
        let parts = collection::parts(call, &patterns, &options.filter);
        if parts.is_empty() {
            return Err(ApiError::not_found(
                "no such type is mirrored from these members, or it is not yours to list",
            ));
        }
        let limit =
            options.limit.map_or(DEFAULT_LIMIT, |limit| limit.min(MAX_LIMIT as u64) as usize);
        let is_of_all_types = !names_types && collection.is_none();
        Ok(Self { options, parts, is_of_all_types, limit, warnings, own })
    }

    /// Makes it about a past time.
    pub async fn go_back(&mut self, call: &Call, at: Timestamp) -> Result<(), ApiError> {
        self.warnings.extend(past::go_back(call, &mut self.parts, at).await?);
        Ok(())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.own.values(name).last()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.own.is_on(name)
    }

    pub fn offset(&self) -> Result<usize, OptionError> {
        let offset = self.text("offset").map_or(Ok(0), str::parse);
        offset.map_err(|_| OptionError::new("offset", "it must be a whole number"))
    }

    /// Unless the request names its types.
    pub fn leave_out(&mut self, names: &[&str]) {
        self.parts.retain(|part| {
            !self.is_of_all_types || !names.contains(&&*part.info.id.qualified_name())
        });
    }

    /// Adds the warnings and the moment to `body`.
    pub fn answer(mut self, mut body: Value) -> Response {
        self.warnings.sort();
        self.warnings.dedup();
        if self.warnings.len() > MAX_WARNINGS {
            let more = self.warnings.split_off(MAX_WARNINGS - 1).len();
            self.warnings
                .push(format!("there are {more} more warnings; ask about fewer members or types"));
        }
        body["warnings"] = self.warnings.clone().into();
        self.options.at.into_iter().for_each(|at| body["at"] = at.to_string().into());
        reply::warned(reply::whole("application/json", body.to_string()), &self.warnings)
    }
}

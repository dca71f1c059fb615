//! Get, list and watch of one type.

use std::sync::Arc;

use moorline_query::{Key, Matcher, OptionError, Options, Paging};

use crate::access::Verb;
use crate::call::Call;
use crate::error::ApiError;
use crate::events::Injector;
use crate::list::{Envelope, List};
use crate::media::{Media, Syntax};
use crate::plan::{self, Part, Plan};
use crate::render::{Layout, Renderer};
use crate::reply::{self, Response};
use crate::route::{Target, View};
use crate::rows::{Search, Source};
use crate::watch::Watch;
use crate::{merged, owner, past, token};

pub async fn answer(call: Arc<Call>, view: View, target: Target) -> Result<Response, ApiError> {
    if let Some(subresource) = &target.subresource {
        return Err(ApiError::not_found(format!(
            "the subresource {subresource:?} is not served; get the whole object"
        )));
    }
    let options = call.options()?;
    let verb = match (options.watch, &target.name) {
        (true, _) => Verb::Watch,
        (false, Some(_)) => Verb::Get,
        (false, None) => Verb::List,
    };
    if target.name.is_some() && view == View::Fleet {
        return Err(ApiError::bad_request(
            "please specify the cluster name when using the resource name to get a specific resource: \
             use the context cluster/NAME, or list with the field selector metadata.name",
        ));
    }
    let media = call.media(|media| {
        media.shows_objects() && (verb != Verb::Watch || media.syntax == Syntax::Json)
    })?;
    call.include_former_types(options.at.is_some()).await?;
    let asked = plan::asked(&view, &target, &options);
    let Plan { mut part, mut warnings } = plan::of(&call, &view, &target, verb, asked.clone())?;
    let source = if view == View::Own { Source::Own } else { Source::Storage };
    let at = options.at;
    if let Some(at) = at {
        if source == Source::Own {
            return Err(OptionError::new("at", "the host's own objects have no history").into());
        }
        let mut parts = vec![part];
        warnings = past::go_back(&call, &mut parts, at).await?;
        part = parts.remove(0);
    }
    warnings.extend(options.warnings());
    let renderer = renderer(media, &options, &part, source);
    let injector =
        Injector::if_asked(&call, &options, std::slice::from_ref(&part), &mut warnings).await?;

    let response = match verb {
        Verb::Get => {
            let json = get(&call, &view, &target, &options, part, injector).await?;
            let mut out = Vec::with_capacity(json.len() + 1);
            renderer.object(&mut out, &json, true);
            reply::json(media, out)
        }
        Verb::Watch => {
            Watch { call, source, part, options, renderer, injector }.answer(media).await?
        }
        _ => {
            let subject = token::subject(&call, &options);
            let mut search = Search::of(&call, &options, &subject, source)?;
            if let Some(owner) = &options.owner {
                let revision = search.pin(&call).await?;
                let owned =
                    owner::condition(&call, owner, &asked, (revision, at), &mut warnings).await?;
                part.filter.conditions.push(owned);
            }
            search.parts.push(part);
            let list = List {
                call,
                search,
                options,
                subject,
                renderer,
                injector,
                envelope: Envelope::List,
            };
            list.answer(media).await?
        }
    };
    Ok(past::stamped(reply::warned(response, &warnings), at))
}

fn renderer(media: Media, options: &Options, part: &Part, source: Source) -> Renderer {
    Renderer::new(media, options, (part.info.id.api_version(), &part.info.kind), || match source {
        Source::Own => Layout::printed(&part.info),
        Source::Storage => Layout::printed(&part.info).after_cluster(),
    })
}

async fn get(
    call: &Call,
    view: &View,
    target: &Target,
    options: &Options,
    part: Part,
    injector: Option<Injector>,
) -> Result<bytes::Bytes, ApiError> {
    let narrows = !options.filter.conditions.is_empty() || options.owner.is_some();
    if narrows || options.exact || matches!(options.paging, Paging::Cursor(Some(_))) {
        return Err(ApiError::bad_request(
            "a get by name takes no selector, continue or resourceVersionMatch; list with names=NAME instead",
        ));
    }
    let id = &target.id;
    let state = &call.state;
    let key = Key {
        member: view.member().unwrap_or_default().to_owned(),
        namespace: target.namespace.clone().unwrap_or_default(),
        name: target.name.clone().unwrap_or_default(),
    };
    let (head, found) = match state.local_objects.get(id, &key).filter(|_| *view == View::Own) {
        Some(own) => own,
        None => {
            let found = match part.past {
                Some(_) => state.storage.search(part.query(None)).await?.next().await?,
                None => state.storage.get(id, &key).await?,
            };
            let is_ahead = options.resource_version > Some(state.storage.head());
            (if is_ahead { state.storage.latest().await? } else { state.storage.head() }, found)
        }
    };
    let matcher = Matcher::new(&part.filter);
    let mut found = Vec::from_iter(found.filter(|found| matcher.matches(&found.key, &found.json)));
    if options.resource_version
        > Some(found.iter().fold(head, |head, found| head.max(found.revision)))
    {
        return Err(ApiError::too_new());
    }
    if let Some(injector) = injector {
        injector.inject(found.iter_mut()).await?;
    }
    found.iter_mut().filter(|_| call.is_merged).for_each(|found| merged::rename(found, id));
    found.pop().map(|found| found.json).ok_or_else(|| ApiError::no_such_object(id, &key.name))
}

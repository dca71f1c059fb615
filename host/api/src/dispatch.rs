//! The way of every request: authenticate, admit, route, log.

use std::sync::Arc;

use http::{Method, Request};
use hyper::body::Incoming;
use moorline_core::text::{nearest, printable};
use tokio::time::Instant;
use tracing::Instrument;

use crate::access::Grants;
use crate::call::{Call, in_time};
use crate::caller::{Caller, Peer};
use crate::context::Context;
use crate::error::ApiError;
use crate::parameters::Parameters;
use crate::reply::{self, Response};
use crate::review::Review;
use crate::route::{self, Endpoint, Route, View};
use crate::state::State;
use crate::websocket::{self, Upgrade};
use crate::{
    activity, admin, agents, changes, collection, connect, console, counts, deliveries,
    differences, discovery, findings, forward, members, merged, objects, openapi,
};

pub async fn answer(
    state: Arc<State>,
    peer: Arc<Peer>,
    mut request: Request<Incoming>,
) -> Response {
    if request.uri().path() == moorline_agent::PATH {
        return agents::accept(&state, &peer, request).unwrap_or_else(|it| reply::failure(&it));
    }
    if let Err(error) = console::check_host(&request, &peer) {
        return reply::failure(&error);
    }
    if console::is_asked_for(&request) {
        return Box::pin(console::answer(&state, &peer, request)).await;
    }
    let (context, path) = Context::of(request.uri().path());
    let route = route::parse(&path)
        .and_then(|it| if context.is_merged { merged::route(it) } else { Ok(it) });
    match route {
        Ok(Route::Ready) if state.shutdown.is_cancelled() => {
            return reply::failure(&ApiError::unavailable("the host is shutting down"));
        }
        Ok(Route::Live | Route::Ready) => return reply::whole("text/plain; charset=utf-8", "ok"),
        _ => {}
    }
    websocket::take_token(request.headers_mut());
    let upgrade = Upgrade::take(&mut request);
    let caller = state.authenticator.authenticate(request.headers(), &peer).await;
    // The query string stays out of the log: selectors hold values, and some clients put credentials there.
    let span = tracing::info_span!(
        "request",
        caller = %printable(caller.as_ref().map_or("-", |caller| &caller.name)),
        from = %peer.address,
        method = %printable(request.method().as_str()),
        path = %printable(request.uri().path()),
    );
    let answered = async move {
        let mut outcome = Outcome { started: Instant::now(), status: HUNG_UP };
        let admitted = async {
            let caller = caller?;
            upgrade.iter().try_for_each(|_| websocket::check_origin(request.headers()))?;
            let response =
                admit(state.clone(), peer, caller, (route, context), request, outcome.started)
                    .await?;
            Ok(match upgrade {
                Some(upgrade) => upgrade.accept(response, state.limits.slow_watcher),
                None => response,
            })
        };
        let response = in_time(&state, outcome.started, admitted).await.unwrap_or_else(|error| {
            if error.code == 500 {
                tracing::error!("{error}");
            }
            reply::failure(&error)
        });
        outcome.status = response.status().as_u16();
        response
    };
    answered.instrument(span).await
}

/// The status that is logged for a caller who left before the answer began.
const HUNG_UP: u16 = 499;

/// Logs when dropped, so that a request that is abandoned is logged too.
struct Outcome {
    started: Instant,
    status: u16,
}

impl Drop for Outcome {
    fn drop(&mut self) {
        crate::metrics::request_answered(self.status, self.started.elapsed());
        let ms = self.started.elapsed().as_millis() as u64;
        tracing::info!(status = self.status, ms, "answered");
    }
}

async fn admit(
    state: Arc<State>,
    peer: Arc<Peer>,
    caller: Arc<Caller>,
    (route, context): (Result<Route, ApiError>, Context),
    request: Request<Incoming>,
    started: Instant,
) -> Result<Response, ApiError> {
    peer.on_trial.cancel();
    let route = route?;
    let (head, body) = request.into_parts();
    if head.headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
        return Err(ApiError::forbidden(
            "impersonation is not supported; use that user's own token",
        ));
    }
    let mut query = Parameters::parse(head.uri.query());
    if matches!(&route, Route::Within(_, Endpoint::Objects(target)) if target.watch)
        && !query.is_on("watch")
    {
        query.0.push(("watch".into(), "true".into()));
    }
    let is_forwarded = forward::is_asked_for(&route, &head.headers, &query);
    query.0.extend(context.at.map(|time| ("at".into(), time)));
    if is_forwarded && query.values("at").next().is_some() {
        return Err(ApiError::bad_request(
            "logs and forwarded requests have no past; use a context of the present",
        ));
    }
    // What waits on a member must not take a turn from those who read storage.
    let _permit = if is_forwarded || query.is_on("watch") {
        state.quotas.watch(&caller.name)?
    } else {
        state.quotas.request(&caller.name).await?
    };
    // The hub asks for our own schema as a user with no rights, and logs a refusal every minute. We have none to give.
    let is_empty_schema = matches!(route, Route::Within(View::Own, Endpoint::OpenApi(_)));
    if let Some((hub, user)) = state.authenticator.delegation.as_ref().zip(caller.on_hub.as_ref())
        && !is_empty_schema
    {
        hub.authorize(user, &head, query.is_on("watch")).await?;
    }
    let grants = Grants::of(&caller, &state.authenticator.policy().rules);
    let is_merged = context.is_merged;
    let call = Arc::new(Call {
        state,
        peer,
        caller,
        grants,
        head,
        query,
        is_merged,
        former: Default::default(),
        started,
        _permit,
    });

    if let Route::Within(view, endpoint) = &route {
        check_member(&call, view, endpoint)?;
        forward::refuse_proxy(endpoint)?;
        if let Some(review) = Review::at(endpoint) {
            return review.answer(&call, view, body).await;
        }
    }
    if let Route::Within(view, Endpoint::Objects(target)) = &route
        && let Some(resource) = forward::connection_resource(target)
    {
        return connect::answer(call, view, target, resource).await;
    }
    if let Route::Admin(words) = &route {
        return admin::answer(&call, words, body).await;
    }
    if let Route::Within(View::Own, Endpoint::Objects(target)) = &route
        && call.head.method == Method::DELETE
        && let Some(deleted) = admin::delete(&call, target, body).await
    {
        return deleted;
    }
    if call.head.method != Method::GET && call.head.method != Method::HEAD {
        return Err(ApiError::not_allowed(format!(
            "{} is not supported: this API is read-only; write to the member itself",
            call.head.method
        )));
    }
    match route {
        Route::Within(view, endpoint) if is_forwarded => {
            forward::answer(call, view, endpoint).await
        }
        Route::Within(_, Endpoint::Health) => Ok(reply::whole("text/plain; charset=utf-8", "ok")),
        Route::Within(view, Endpoint::Version) => discovery::version(&call, &view),
        Route::Within(view, Endpoint::Discovery(document)) => {
            call.include_former_types(call.query.values("at").next().is_some()).await?;
            discovery::answer(&call, &view, &document)
        }
        Route::Within(view, Endpoint::OpenApi(schema)) => openapi::answer(call, view, schema).await,
        Route::Within(view, Endpoint::Objects(target)) => objects::answer(call, view, target).await,
        Route::Metrics => admin::metrics(&call).await,
        Route::Findings => findings::answer(&call),
        Route::Changes => changes::answer(&call).await,
        Route::Activity => activity::answer(&call).await,
        Route::Members => members::answer(&call),
        Route::Deliveries => deliveries::answer(&call),
        Route::Counts => counts::answer(&call).await,
        Route::Differences => differences::answer(&call).await,
        Route::Collections(None) => collection::definitions(&call),
        Route::Collections(Some(name)) => collection::answer(call, name).await,
        Route::Live | Route::Ready | Route::Admin(_) | Route::Within(_, Endpoint::Proxy) => {
            Err(ApiError::no_such_path())
        }
    }
}

/// A member that the caller has no rule about gets the same answer as one that does not exist.
fn check_member(call: &Call, view: &View, endpoint: &Endpoint) -> Result<(), ApiError> {
    let Some(member) = view.member() else { return Ok(()) };
    if call.grants.knows_member(member) && call.state.fleet.contains(member) {
        return Ok(());
    }
    let known = call.state.fleet.names().into_iter().filter(|name| call.grants.knows_member(name));
    let hint = (member.len() <= 253).then(|| nearest(member, known)).flatten();
    let hint = hint.map(|name| format!("; did you mean {name:?}?")).unwrap_or_default();
    let message = format!("the server could not find the requested cluster {member:?}{hint}");
    Err(match endpoint {
        Endpoint::Objects(_) | Endpoint::Proxy => ApiError::bad_request(message),
        _ => ApiError::not_found(message),
    })
}

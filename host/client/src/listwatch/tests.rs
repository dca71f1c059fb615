use futures::FutureExt;
use moorline_core::object::MAX_OBJECT_BYTES;
use serde_json::{Value, json};

use super::fake::{Reply, Requests, serve};
use super::*;
use crate::error::RequestError;

fn source(
    replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>,
) -> (Source, Requests) {
    let mut replies = replies.into_iter();
    let (client, requests) =
        serve(move |uri| replies.next().unwrap_or_else(|| panic!("{uri} was not expected")));
    (Source::new(client, &ResourceType::new("", "v1", "pods")), requests)
}

async fn list(source: &Source, mode: ListMode) -> Result<(Vec<String>, String), RequestError> {
    let mut listing = source.list(mode).await?;
    let mut items = Vec::new();
    while let Some(item) = listing.next().await? {
        items.push(String::from_utf8(item.into()).unwrap());
    }
    Ok((items, listing.version().to_owned()))
}

fn page(items: &str, next: &str) -> Reply {
    Reply::ok(format!(
        r#"{{"metadata":{{"resourceVersion":"7","continue":"{next}"}},"items":[{items}]}}"#
    ))
}

fn event(kind: &str, object: Value) -> String {
    format!("{}\n", json!({"type": kind, "object": object}))
}

fn initial_events_end() -> String {
    event(
        "BOOKMARK",
        json!({"metadata": {"resourceVersion": "9", "annotations": {"k8s.io/initial-events-end": "true"}}}),
    )
}

const ITEMS: [&str; 2] =
    [r#"{"a":"}]\\","n":18446744073709551615}"#, r#"{ "items": [{"b": "\"é"}] }"#];

fn awkward_list() -> String {
    let [first, second] = ITEMS;
    format!(
        r#" {{ "count" : 12, "items" : [ {first} , {second} ], "kind":"List", "metadata": {{"resourceVersion": "7"}} }}"#
    )
}

#[tokio::test]
async fn items_come_out_byte_for_byte_however_the_body_is_split() {
    let body = awkward_list();
    for size in 1..=body.len() {
        let (source, _) = source([Reply::in_chunks(body.as_bytes(), size)]);
        assert_eq!(
            list(&source, ListMode::Paged).await,
            Ok((ITEMS.map(String::from).into(), "7".into()))
        );
    }
}

#[tokio::test]
async fn items_of_any_size_cross_the_edges_of_the_buffer() {
    let sizes = (0..400).map(|number| number * 7).chain([1 << 20, 0]);
    let items: Vec<_> = sizes.map(|size| json!({"data": "\\".repeat(size)}).to_string()).collect();
    let body = format!(r#"{{"items":[{}]}}"#, items.join(","));
    let (source, _) = source([Reply::in_chunks(body.as_bytes(), 4099)]);
    assert!(list(&source, ListMode::Paged).await.unwrap().0 == items);
}

#[tokio::test]
async fn a_list_that_is_cut_anywhere_or_is_no_list_never_counts_as_complete() {
    let body = awkward_list();
    let cut = (0..body.len()).map(|length| &body.as_bytes()[..length]);
    let others = [
        "{}",
        "[]",
        "<html>",
        r#"{"kind":"Status"}"#,
        r#"{"items":7}"#,
        r#"{"items":[7]}"#,
        r#"{"items" []}"#,
    ];
    for body in cut.chain(others.map(str::as_bytes)) {
        let (source, _) = source([Reply::in_chunks(body, 10)]);
        let outcome = list(&source, ListMode::Paged).await;
        assert!(
            matches!(outcome, Err(RequestError::Failed(_))),
            "{}: {outcome:?}",
            body.escape_ascii()
        );
    }
}

#[tokio::test]
async fn null_items_are_an_empty_list() {
    let (source, _) = source([Reply::ok(r#"{"items":null,"metadata":{"resourceVersion":"3"}}"#)]);
    assert_eq!(list(&source, ListMode::Paged).await, Ok((vec![], "3".into())));
}

#[tokio::test]
async fn only_the_first_page_names_the_version() {
    let (source, requests) = source([page("", "a/b="), page("{}", "")]);
    let mut listing = source.list_at("7").await.unwrap();
    assert_eq!((listing.next().await, listing.next().await), (Ok(Some("{}".into())), Ok(None)));
    assert_eq!(
        *requests.lock(),
        [
            "/api/v1/pods?limit=500&resourceVersion=7&resourceVersionMatch=Exact",
            "/api/v1/pods?limit=500&continue=a%2Fb%3D"
        ]
    );
}

#[tokio::test]
async fn a_list_stays_failed_once_a_page_has_failed() {
    for (second, expired) in [(Reply::new(410, ""), true), (page("", "same"), false)] {
        let (source, _) = source([page("", "same"), second]);
        let mut listing = source.list(ListMode::Paged).await.unwrap();
        assert_eq!(listing.next().await.unwrap_err() == RequestError::Expired, expired);
        assert!(listing.next().await.is_err());
    }
}

fn long_first_page() -> Reply {
    let metadata = r#"{"resourceVersion":"70","continue":"a","remainingItemCount":2000}"#;
    Reply::ok(format!(r#"{{"metadata":{metadata},"items":[{{"paged":1}}]}}"#))
}

#[tokio::test]
async fn a_list_from_the_cache_counts_only_if_it_is_whole_and_no_older_than_the_pages() {
    let cached = |metadata: &str| {
        Reply::ok(format!(r#"{{"metadata":{{{metadata}}},"items":[{{"cached":1}}]}}"#))
    };
    let paged = ("{\"paged\":1}", "70");
    for (case, reply, want) in [
        ("as new", cached(r#""resourceVersion":"70""#), ("{\"cached\":1}", "70")),
        ("newer", cached(r#""resourceVersion":"100""#), ("{\"cached\":1}", "100")),
        ("older", cached(r#""resourceVersion":"8""#), paged),
        ("no cache", cached(r#""resourceVersion":"70","continue":"b""#), paged),
        ("version last", Reply::ok(r#"{"items":[{}],"metadata":{"resourceVersion":"71"}}"#), paged),
        ("refused", Reply::new(429, ""), paged),
    ] {
        let (source, _) = source([long_first_page(), reply, page("", "")]);
        let mut listing = source.list(ListMode::Auto).await.unwrap();
        assert_eq!(listing.is_long().await, Ok(true));
        listing.prefer_cache().await.unwrap();
        assert_eq!(listing.next().await, Ok(Some(want.0.into())), "{case}");
        assert_eq!((listing.next().await, listing.version()), (Ok(None), want.1), "{case}");
    }
}

#[tokio::test]
async fn pages_follow_a_list_from_the_cache_that_was_cut_off() {
    let cut = Reply::ok(r#"{"metadata":{"resourceVersion":"70"},"items":[{},{"#);
    let (source, _) = source([long_first_page(), cut, long_first_page()]);
    let mut listing = source.list(ListMode::Auto).await.unwrap();
    assert_eq!(listing.prefer_cache().await, Ok(true));
    assert!(listing.next().await.is_ok() && listing.next().await.is_err());
    assert_eq!(source.list(ListMode::Auto).await.unwrap().is_long().await, Ok(false));
}

#[tokio::test]
async fn an_endless_object_is_refused() {
    let endless = || {
        Reply::in_chunks(
            format!(r#"{{"items":[{{"a":"{}"#, "x".repeat(MAX_OBJECT_BYTES + (2 << 20))).as_bytes(),
            1 << 20,
        )
    };
    let (source, _) = source([endless(), endless()]);
    let errors = [
        list(&source, ListMode::Paged).await.unwrap_err(),
        source.watch("1").await.unwrap().next().await.unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("limit of 16 MiB")), "{errors:?}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_falls_silent_is_given_up() {
    let (source, _) = source([Reply::ok(r#"{"items":[{}"#).then_hang(), Reply::ok("").then_hang()]);
    assert!(list(&source, ListMode::Paged).await.unwrap_err().to_string().contains("no answer"));
    assert!(
        source.watch("1").await.unwrap().next().await.unwrap_err().to_string().contains("silent")
    );
}

#[tokio::test]
async fn a_streaming_list_ends_at_its_mark() {
    let plain_bookmark = event("BOOKMARK", json!({"metadata": {"resourceVersion": "8"}}));
    let body = [
        event("ADDED", json!({"a": 1})),
        plain_bookmark,
        event("ADDED", json!({})),
        initial_events_end(),
    ];
    let (source, _) =
        source([Reply::ok(body.concat()).then_hang(), Reply::ok(initial_events_end())]);
    assert_eq!(
        list(&source, ListMode::Streaming).await,
        Ok((vec![r#"{"a":1}"#.into(), "{}".into()], "9".into()))
    );
    assert_eq!(list(&source, ListMode::Streaming).await, Ok((vec![], "9".into())));
}

#[tokio::test(start_paused = true)]
async fn a_refused_streaming_list_gives_way_to_pages_for_good() {
    for refusal in [
        Reply::new(422, ""),
        Reply::ok(event("ERROR", json!({"code": 500}))),
        Reply::ok("").then_hang(),
    ] {
        let (source, requests) = source([refusal, page("{}", ""), page("", "")]);
        assert_eq!(list(&source, ListMode::Streaming).await.unwrap().0, ["{}"]);
        assert_eq!(list(&source, ListMode::Streaming).await, Ok((vec![], "7".into())));
        assert_eq!(
            requests.lock().iter().filter(|uri| uri.contains("sendInitialEvents")).count(),
            1
        );
    }
}

#[tokio::test]
async fn a_streaming_list_without_its_mark_fails_and_the_next_is_paged() {
    let (source, _) = source([Reply::ok(event("ADDED", json!({}))), page("{}", "")]);
    assert!(list(&source, ListMode::Streaming).await.is_err());
    assert_eq!(list(&source, ListMode::Streaming).await.unwrap().0, ["{}"]);
}

#[tokio::test]
async fn a_cancelled_read_loses_no_event() {
    let (sender, reply) = Reply::live();
    let mut watch = source([reply]).0.watch("1").await.unwrap();
    let bookmark = event("BOOKMARK", json!({"metadata": {"resourceVersion": "5"}}));
    let mut events = Vec::new();
    for character in
        [event("MODIFIED", json!({"a": 1})), "\r\n".into(), event("DELETED", json!({})), bookmark]
            .concat()
            .chars()
    {
        sender.unbounded_send(character.into()).unwrap();
        events.extend(watch.next().now_or_never().map(|event| event.unwrap().unwrap()));
    }
    assert_eq!(
        events,
        [Event::Put(r#"{"a":1}"#.into()), Event::Delete("{}".into()), Event::Bookmark("5".into())]
    );
    drop(sender);
    assert_eq!(watch.next().await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_throttled_is_asked_for_again_but_not_for_ever() {
    for (refusals, items) in [(9, Some(2)), (10, None)] {
        let throttled = (0..refusals).map(|_| Reply::new(429, "Too many requests"));
        let (source, _) =
            source([page("{}", "a")].into_iter().chain(throttled).chain([page("{}", "")]));
        assert_eq!(list(&source, ListMode::Paged).await.ok().map(|(items, _)| items.len()), items);
    }
}

#[tokio::test]
async fn half_an_event_is_an_error() {
    let (source, _) = source([Reply::ok(r#"{"type":"ADDED","object":{"metadata":{}"#)]);
    assert!(source.watch("1").await.unwrap().next().await.is_err());
}

#[tokio::test]
async fn a_status_means_the_same_as_an_answer_and_as_an_event() {
    let too_large =
        json!({"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
    for (status, error) in [
        (json!({"code": 410}), RequestError::Expired),
        (
            json!({"code": 404}),
            RequestError::NotFound {
                is_object: false,
                message: "the server does not serve it".into(),
            },
        ),
        (too_large, RequestError::TooNew),
        (
            json!({"code": 403, "message": "no\npods"}),
            RequestError::Forbidden("the server answered 403: no pods".into()),
        ),
        (
            json!({"code": 429}),
            RequestError::Refused {
                code: 429,
                message: "the server answered 429".into(),
                fields: Vec::new(),
            },
        ),
    ] {
        let code = serde_json::from_value(status["code"].clone()).unwrap();
        let (source, _) = source([Reply::new(code, &status), Reply::ok(event("ERROR", status))]);
        assert_eq!(source.watch("1").await.err(), Some(error.clone()));
        assert_eq!(source.watch("1").await.unwrap().next().await, Err(error));
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_early_is_resumed_only_if_it_was_bringing_changes() {
    let change = event("MODIFIED", json!({"metadata": {"resourceVersion": "8"}}));
    let hanging = Reply::ok("").then_hang();
    let (source, requests) =
        source([page("", ""), Reply::ok(change), Reply::ok(""), page("", ""), hanging]);
    let backoff =
        moorline_core::backoff::Backoff::new(Duration::from_secs(1), Duration::from_secs(1));
    let following = source.follow(1, backoff, |_| Ok(()), drop, |_, _| {});
    tokio::time::timeout(Duration::from_secs(5), following).await.unwrap_err();
    let watched_from = |uri: &String| {
        let rest = uri.split_once("resourceVersion=").filter(|_| uri.contains("watch="))?.1;
        rest.chars().next()
    };
    let requests: Vec<_> = requests.lock().iter().map(watched_from).collect();
    assert_eq!(requests, [None, Some('7'), Some('8'), None, Some('7')]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_still_filling_its_cache_is_reported_only_if_that_lasts() {
    for (refusals, reported) in [(2, 0), (5, 1)] {
        let busy = (0..refusals).map(|_| Reply::new(429, ""));
        let (source, _) = source(busy.chain([page("", ""), Reply::ok("").then_hang()]));
        let backoff =
            moorline_core::backoff::Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        let failures = std::cell::Cell::new(0);
        let mut lists = 0;
        let follow = source.follow(
            9,
            backoff,
            |_| Ok(()),
            |_| lists += 1,
            |_, _| failures.update(|count| count + 1),
        );
        tokio::time::timeout(Duration::from_secs(20), follow).await.ok();
        assert_eq!((lists, failures.get()), (1, reported));
    }
}

#[tokio::test]
async fn a_compressed_page_counts_only_if_it_is_whole() {
    use std::io::Write;
    let item = json!({"padding": "x".repeat(300_000)}).to_string();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(encoder, r#"{{"metadata":{{"resourceVersion":"7"}},"items":[{item},{{}}]}}"#).unwrap();
    let packed = encoder.finish().unwrap();
    for size in [1, 100, packed.len()] {
        let (source, _) = source([Reply::in_chunks(&packed, size).gzipped()]);
        assert_eq!(list(&source, ListMode::Paged).await.unwrap().0, [&*item, "{}"]);
    }
    for cut in [packed.len() / 2, packed.len() - 2] {
        let (source, _) = source([Reply::in_chunks(&packed[..cut], 100).gzipped()]);
        assert!(list(&source, ListMode::Paged).await.is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn pages_shrink_after_a_timeout_but_not_after_another_failure() {
    let slow = || Reply::ok(r#"{"items":["#).then_hang();
    let (source, requests) = source([Reply::ok("{"), slow(), slow(), slow(), slow(), page("", "")]);
    while list(&source, ListMode::Paged).await.is_err() {}
    let limits: Vec<_> =
        requests.lock().iter().map(|uri| uri.replace("/api/v1/pods?limit=", "")).collect();
    assert_eq!(limits, ["500", "500", "125", "31", "10", "10"]);
}

//! The metrics of each member.

use jiff::Timestamp;
use moorline_core::metrics::{Scrape, label};

use super::{Fleet, Member, Phase, State};

pub fn add_to(scrape: &mut Scrape, fleet: &Fleet) {
    let members = &*fleet.members();
    let each = |value: fn(&Member) -> f64| {
        members.iter().map(move |(name, member)| (label("member", name), value(member)))
    };
    scrape.gauge(
        "member_healthy",
        "Whether the member answers its probes",
        each(|member| (member.state == State::Healthy).into()),
    );
    scrape.gauge(
        "member_lag_seconds",
        "How long the member's most outdated resource has been out of sync",
        each(|member| {
            let since = member.streams.values().filter_map(|stream| stream.behind_since).min();
            since.map_or(0.0, |since| Timestamp::now().duration_since(since).as_secs_f64().max(0.0))
        }),
    );
    scrape.gauge(
        "member_resources",
        "Resources that are mirrored from the member",
        each(|member| member.streams.len() as f64),
    );
    scrape.gauge(
        "member_resources_failing",
        "Mirrored resources that have failed, have stopped or hold objects back",
        each(|member| {
            let is_failing = |phase: &Phase| {
                matches!(phase, Phase::Failed { .. } | Phase::Stopped { .. } | Phase::Filtering(_))
            };
            member.streams.values().filter(|stream| is_failing(&stream.phase)).count() as f64
        }),
    );
    scrape.counter(
        "member_relists",
        "Lists of resources that had been listed before",
        each(|member| member.relists as f64),
    );
}

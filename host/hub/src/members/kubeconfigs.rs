//! The members that the kubeconfigs name.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use moorline_client::connection::{self, Contexts, Definition};
use moorline_core::text;

use super::order::{Order, Plan};
use super::settings::Settings;
use crate::member_state::State;

/// An order for each context of the kubeconfigs. It blocks.
pub fn from_kubeconfigs(settings: &Settings) -> Result<BTreeMap<String, Order>> {
    let Contexts { definitions, is_complete } =
        if settings.has_hub && settings.kubeconfigs.is_empty() {
            Contexts { definitions: Vec::new(), is_complete: true }
        } else {
            connection::load(&settings.kubeconfigs)?
        };
    let mut orders = BTreeMap::new();
    for Definition { name, server, connection } in definitions {
        let own = settings.configured.get(&name).cloned().unwrap_or_default();
        let selection = own
            .selection(&settings.sync)
            .with_context(|| format!("cannot use `members.{name}` of the config file"))?;
        let order = match connection {
            Ok(connection) => Order::Sync(Plan {
                server,
                connection: connection.into(),
                labels: own.labels,
                selection,
            }),
            Err(cause) => {
                tracing::error!("member {name} cannot be used: {cause}");
                Order::Keep(State::Invalid(cause))
            }
        };
        orders.insert(name, order);
    }
    for unknown in settings.configured.keys().filter(|name| !orders.contains_key(*name)) {
        let meant = text::nearest(unknown, orders.keys());
        let hint = meant.map_or(".".into(), |name| format!("; did you mean `{name}`?"));
        let problem = format!(
            "the config file has `members.{}`, but no kubeconfig has such a member{hint}",
            text::printable(unknown)
        );
        let may_be_unread =
            !is_complete && meant.is_none_or(|it| settings.configured.contains_key(it));
        ensure!(
            !settings.propagate || may_be_unread,
            "{problem} Without its labels or `readOnly`, a member could lose objects, so correct or remove it"
        );
        tracing::warn!("{problem}");
    }
    Ok(orders)
}

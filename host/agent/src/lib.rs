//! Reaches members that the host cannot dial. `agent` runs in the member and dials out, and `gateway` is the host's end.
//!
//! A tunnel has four layers. A WebSocket gets through proxies and ingresses. TLS inside it authenticates both ends,
//! whoever has ended the outer TLS. One exchange of `protocol` admits the agent. Then HTTP/2 carries a stream for each
//! connection that the host would have made to the API server.
//!
//! # Guarantees
//!
//! - The member's credential and the agent's key never leave the member. The agent sends requests only to its own API server.
//! - An invitation binds one key to one member. Only that key speaks for the member, until the next invitation or its removal.
//! - A refusal changes nothing that either side has stored.

mod admission;
pub mod agent;
mod certificates;
mod dial;
mod gateway;
mod invitation;
mod multiplexer;
mod protocol;
mod registry;
mod relay;
mod settings;
mod websocket;

pub use self::gateway::{
    Gateway, InviteError, InviteRequest, Invited, ReadmitRequest, Readmitted, Services,
};
pub use self::invitation::{Invitation, check_url};
pub use self::registry::mark_restored;
pub use self::relay::ThroughHost;
pub use self::settings::Settings;
pub use self::websocket::PATH;

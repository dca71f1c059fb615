//! What the operator declares about members, in kubeconfigs, the config file and `PediaCluster`s.
//!
//! Each declaration becomes an [`Order`]. Carrying that out is the mirror's job.

pub mod credentials;
mod groups;
mod kubeconfigs;
mod order;
mod planner;
mod plugin_targets;
pub mod selection;
mod settings;
pub mod spec;

pub use self::credentials::spec_of;
pub use self::groups::groups_to_sync;
pub use self::kubeconfigs::from_kubeconfigs;
pub use self::order::{Order, Plan};
pub use self::planner::{NoPlan, Planner};
pub use self::plugin_targets::PluginTargets;
pub use self::selection::{LabelSelector, Narrowing, Selection, SyncResources};
pub use self::settings::{MemberConfig, Profile, Settings};

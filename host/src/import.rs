//! Makes members of the clusters that other systems declare on the hub.

pub mod spec;

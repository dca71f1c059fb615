//! End-to-end tests: the real host, real control planes and real clients. One binary, so that it is linked once and
//! its tests share clusters.

mod agents;
mod authoring;
mod bounds;
mod console;
mod deploy;
mod faults;
mod history;
mod hub;
mod lab;
mod lab_tools;
mod layers;
mod limits;
mod mirror;
mod operations;
mod plan;
mod plugins;
mod printers;
mod propagate;
mod scale;
mod search;
mod stored;
mod teardown;
mod tutorial;

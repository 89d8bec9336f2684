//! The binary, run as its users run it. The sandbox needs Unix links and modes.
#![cfg(unix)]

mod addresses;
mod adopt;
mod audit;
mod build;
mod built_in;
mod compile;
mod crash;
mod downloads;
mod fix;
mod install;
mod link;
mod lint;
mod lint_rules;
mod manual;
mod model;
mod patches;
mod pins;
mod plugins;
mod reading;
mod released;
mod sandbox;
mod scanners;
mod server;
mod sources;
mod status;
mod stray;
mod targets;
mod teams;
mod untrusted;
mod updates;

//! The engine on a simulated machine, judged against a model.
//!
//! A *history* is a list of steps: writes, reads, upkeep and faults. A *trial* runs one under one
//! *setup* of options, and checks every answer. `random` draws histories from seeds, `sweep` puts
//! each fault at each operation of a fixed one, and `scenarios` has faults that need their own story.

mod clock;
mod data;
mod generator;
mod history;
mod model;
mod pause;
mod random;
mod scenarios;
mod setup;
mod simulation;
mod sweep;
mod trial;

fn is_long_run() -> bool {
    std::env::var_os("SEEKLESS_LONG").is_some_and(|value| value == "1")
}

//! The whole engine, without its reactor, against a simulated disk, network and clock.
//!
//! `sim` is the simulator, and states its fault model. The other modules are tests, by subject.

mod bad_input;
mod crashes;
mod damage;
mod disk_faults;
mod fetching;
mod idempotence;
mod offsets;
mod overload;
mod protocol;
mod random_run;
mod retention;
mod sim;
mod stopping;

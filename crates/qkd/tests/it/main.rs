//! The pool against a scripted key manager and against the simulator.

mod config;
mod key_manager;
mod mock;
mod pool;
mod reserve;
mod support;

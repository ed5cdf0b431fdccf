//! What a person sees: messages, errors, progress and prompts.

pub mod diagnostics;
pub mod failure;
pub mod message;
pub mod progress;
pub mod prompt;

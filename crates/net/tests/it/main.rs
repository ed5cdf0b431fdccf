//! The streams against rustls, over transports that misbehave in every permitted way.

mod blocking;
mod examples;
mod support;
mod tokio_streams;

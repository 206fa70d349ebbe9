//! What operators see and set: the config file, and monitoring over HTTP.

mod config;
pub mod http;
mod metrics;

pub use config::{Config, ConfigError};
pub use metrics::Metrics;

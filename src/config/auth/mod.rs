//! What `auth` comes to: who issues the credentials, and what each cloud asks of an exporter.
//!
//! Nothing here uses the network. `net` fetches the credentials.

mod google_key;
mod issuer;
mod limits;
mod rules;

pub use google_key::GoogleKey;
pub use issuer::{AwsKeys, Issuer};
pub use limits::cloud_conflicts;
pub(super) use limits::{aws_host, check_cloud_limits};
pub(super) use rules::complete_auth;

//! Whose data a queue holds, as far as an exporter's settings tell.
//!
//! Each header and query parameter is a credential or names a tenant, going by its name. A credential may
//! be rotated. A tenant may not change. Only hashes are kept, and of a value only 16 bits: enough to tell
//! a few exporters apart, and too few to recover a secret.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use crate::config::Exporter;
use crate::model::StableHash;
use crate::state::record;

/// Parts of the names of credentials. Honeycomb's key is `x-honeycomb-team`.
const CREDENTIALS: &[&str] =
    &["auth", "key", "token", "secret", "pass", "sig", "cookie", "credential", "licen", "honeycomb-team"];
/// Parts of names that say nothing about whose the data is.
const OPTIONS: &[&str] = &["config", "agent", "version"];

/// By the hash of a name, the short hash of its value.
type Fields = BTreeMap<u64, u32>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tenant {
    /// A hash of the exporter's `name`.
    name: Option<u64>,
    /// The user of basic authentication, or the client, account or role of `auth`.
    user: Option<u32>,
    ids: Fields,
    credentials: Fields,
}

/// How well new settings fit a queue. The greater is better, field by field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likeness {
    has_same_name: bool,
    equal_fields: usize,
    has_same_endpoint: bool,
    is_unchanged: bool,
}

impl Likeness {
    /// Whether anything but the lack of a difference says that this is the same exporter.
    pub fn has_evidence(self) -> bool {
        self.has_same_name || self.equal_fields > 0 || self.has_same_endpoint
    }

    pub fn is_identical(self) -> bool {
        self.has_same_endpoint && self.is_unchanged
    }
}

impl Tenant {
    pub fn of(exporter: &Exporter) -> Self {
        let name = exporter.name.as_ref().map(|name| StableHash::of(name).finish());
        let mut tenant = Self { name, ..Self::default() };
        let url = exporter.destination.endpoint.expose();
        if let Some((login, _)) = url.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
            tenant.set_user(&percent_decode_str(login).decode_utf8_lossy());
            tenant.add("authorization", login);
        }
        for parameter in url.query().into_iter().flat_map(|query| query.split('&')) {
            let (name, value) = parameter.split_once('=').unwrap_or(("key", parameter));
            tenant.add(name, value);
        }
        let access = &exporter.destination.access;
        for (name, value) in &access.headers {
            if let Some(Ok(login)) = value.strip_prefix("Basic ").map(|login| BASE64_STANDARD.decode(login)) {
                tenant.set_user(&String::from_utf8_lossy(&login));
            }
            tenant.add(name, value);
        }
        // A file is known by its path, since its content may change at any time.
        for (name, path) in &access.header_files {
            tenant.add(name, &path.to_string_lossy());
        }
        if let Some(path) = &access.bearer_token_file {
            tenant.add("authorization", &path.to_string_lossy());
        }
        if let Some(path) = &access.tls.key_file {
            tenant.add("tls.key_file", &path.to_string_lossy());
        }
        if let Some(auth) = &exporter.destination.auth {
            let principal = auth.issuer.principal();
            tenant.user = principal.map(short_hash);
            tenant
                .add("authorization", &format!("{} {}", principal.unwrap_or_default(), auth.issuer.origin()));
        }
        tenant
    }

    /// A user without a password is a key.
    fn set_user(&mut self, login: &str) {
        if let Some((user, password)) = login.split_once(':')
            && !password.is_empty()
        {
            self.user = Some(short_hash(user));
        }
    }

    fn add(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_lowercase();
        let is_among = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        if is_among(CREDENTIALS) {
            self.credentials.insert(StableHash::of(&name).finish(), short_hash(value));
        } else if !is_among(OPTIONS) {
            self.ids.insert(StableHash::of(&name).finish(), short_hash(value));
        }
    }

    /// `None` if this tenant's data must not go to `new`.
    pub fn likeness(&self, new: &Self, has_same_endpoint: bool) -> Option<Likeness> {
        let has_same_name = self.name.is_some() && self.name == new.name;
        let equal_ids = count_equal(&self.ids, &new.ids);
        let equal_credentials = count_equal(&self.credentials, &new.credentials);
        // A key may be rotated, or an endpoint moved. Both at once mean another backend, unless a tenant
        // is named.
        let is_other_backend =
            !has_same_endpoint && !self.credentials.is_empty() && equal_ids + equal_credentials == 0;
        let is_other_tenant = differ(self.name, new.name)
            || differ(self.user, new.user)
            || equal_ids < self.ids.len()
            || is_other_backend;
        if is_other_tenant && !has_same_name {
            return None;
        }
        Some(Likeness {
            has_same_name,
            equal_fields: equal_ids + equal_credentials,
            has_same_endpoint,
            is_unchanged: self == new,
        })
    }
}

fn short_hash(value: &str) -> u32 {
    let hash = StableHash::of(value).finish();
    u32::from((hash ^ hash >> 16 ^ hash >> 32 ^ hash >> 48) as u16)
}

fn differ<T: PartialEq>(old: Option<T>, new: Option<T>) -> bool {
    old.zip(new).is_some_and(|(old, new)| old != new)
}

fn count_equal(old: &Fields, new: &Fields) -> usize {
    old.iter().filter(|(name, value)| new.get(name) == Some(value)).count()
}

impl From<Tenant> for record::Tenant {
    fn from(Tenant { name, user, ids, credentials }: Tenant) -> Self {
        Self { name, user, ids, credentials }
    }
}

impl From<record::Tenant> for Tenant {
    fn from(record::Tenant { name, user, ids, credentials }: record::Tenant) -> Self {
        Self { name, user, ids, credentials }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Overrides, load};

    fn of_aws(variables: [(&str, &str); 2]) -> Tenant {
        let overrides = Overrides { set: vec!["exporters.0.auth.aws={}".to_owned()], ..Overrides::default() };
        Tenant::of(&load(&overrides, &variables.into_iter().collect()).unwrap().settings.exporters[0])
    }

    #[test]
    fn a_role_from_the_environment_is_a_tenant_and_keys_leave_no_trace() {
        let role = |arn, file| of_aws([("AWS_ROLE_ARN", arn), ("AWS_WEB_IDENTITY_TOKEN_FILE", file)]);
        assert_eq!(role("a", "/old"), role("a", "/new"));
        assert_eq!(role("a", "/old").likeness(&role("b", "/old"), true), None);
        let keys = |text| of_aws([("AWS_ACCESS_KEY_ID", text), ("AWS_SECRET_ACCESS_KEY", text)]);
        assert_eq!(keys("old"), keys("new"));
    }
}

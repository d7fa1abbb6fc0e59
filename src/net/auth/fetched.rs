//! One connection's use of the credentials that `auth` fetches.

use std::rc::Rc;
use std::time::Duration;

use http::{Request, StatusCode};

use super::issuers::Grant;
use super::lease::Lease;
use super::sigv4::{Signable, sign};
use crate::config::{Auth, Aws};
use crate::net::{Body, Error, Reply};

pub struct Fetched {
    lease: Rc<Lease>,
    /// The region and the service to sign for.
    aws: Aws,
    /// How long a request waits for new credentials.
    patience: Duration,
    /// Those of the latest request.
    used: Option<Rc<Grant>>,
}

impl Fetched {
    pub fn new(auth: &Auth, patience: Duration) -> Self {
        Self {
            lease: Lease::of(&auth.issuer),
            aws: auth.aws.clone().unwrap_or_default(),
            patience,
            used: None,
        }
    }

    /// The headers that a complete request still needs. A signature lasts minutes, so each attempt has its own.
    pub async fn headers(&mut self, request: &Request<Body>) -> Result<Vec<(&'static str, String)>, Error> {
        let grant = self.used.insert(self.lease.grant(self.patience).await?);
        Ok(match &**grant {
            Grant::Bearer(token) => vec![("authorization", format!("Bearer {}", token.0))],
            Grant::Aws(keys) => {
                let url = request.uri();
                let request = Signable {
                    method: request.method().as_str(),
                    authority: url.authority().map_or("", |authority| authority.as_str()),
                    path: url.path(),
                    query: url.query().unwrap_or_default(),
                    headers: request.headers(),
                    body: request.body().data(),
                };
                sign(&request, keys, &self.aws, super::unix_time())
            }
        })
    }

    /// The credentials of the latest request, if this answer to it refuses them.
    fn refused(&self, reply: &Reply) -> Option<&Rc<Grant>> {
        // AWS answers 403 to keys that have expired.
        self.used.as_ref().filter(|used| {
            reply.is_unauthenticated()
                || (matches!(***used, Grant::Aws(_)) && reply.status == StatusCode::FORBIDDEN)
        })
    }

    pub fn note_answer(&self, reply: &Reply) {
        match self.refused(reply) {
            Some(used) => self.lease.on_refused(used),
            None => self.lease.on_accepted(),
        }
    }

    /// Returns whether the credentials were refused, and there are others now.
    pub async fn renew_if_refused(&self, reply: &Reply) -> Result<bool, Error> {
        let Some(used) = self.refused(reply) else { return Ok(false) };
        self.lease.on_refused(used);
        Ok(self.lease.grant(self.patience).await? != *used)
    }

    pub fn secrets(&self) -> Vec<&str> {
        self.used.as_deref().map(Grant::secrets).unwrap_or_default()
    }
}

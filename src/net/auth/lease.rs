//! Keeps an issuer's credentials for all the connections that use them, and renews them one at a time.
//!
//! A renewal is a task of its own. So a request that is cancelled does not cancel it, and one that still has
//! valid credentials does not wait for it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tracing::{debug, warn};

use super::issuers::{self, Grant, Issued};
use crate::config::Issuer;
use crate::net::Error;

/// Credentials are renewed when half of their life is left, or this much if that is less.
const RENEWAL_LEAD: Duration = Duration::from_secs(300);
/// They are given up when a quarter is left, or this much, so that none expires on its way.
const EXPIRY_LEAD: Duration = Duration::from_secs(30);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(10);
/// Between early renewals that fail.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// While a backend refuses one set of credentials after another, each is kept twice as long as the last,
/// within these bounds. A fleet that lacks a permission must not use up the issuer's quota.
const MIN_HOLD: Duration = Duration::from_millis(250);
const MAX_HOLD: Duration = Duration::from_secs(60);

thread_local! {
    static LEASES: RefCell<Vec<Weak<Lease>>> = const { RefCell::new(Vec::new()) };
}

pub struct Lease {
    issuer: Issuer,
    current: RefCell<Option<Term>>,
    is_renewing: Cell<bool>,
    /// What came of the latest renewal.
    renewed: watch::Sender<Option<Result<Rc<Grant>, Error>>>,
    /// How old refused credentials must be before they are replaced.
    hold: Cell<Duration>,
}

struct Term {
    grant: Rc<Grant>,
    since: Instant,
    renew_at: Instant,
    ends: Instant,
}

impl Lease {
    /// The one that others hold for this issuer, or else a new one.
    pub fn of(issuer: &Issuer) -> Rc<Self> {
        LEASES.with_borrow_mut(|leases| {
            leases.retain(|lease| lease.strong_count() > 0);
            if let Some(lease) = leases.iter().filter_map(Weak::upgrade).find(|lease| lease.issuer == *issuer)
            {
                return lease;
            }
            let lease = Rc::new(Self {
                issuer: issuer.clone(),
                current: RefCell::default(),
                is_renewing: Cell::default(),
                renewed: watch::Sender::default(),
                hold: Cell::default(),
            });
            leases.push(Rc::downgrade(&lease));
            lease
        })
    }

    /// Valid credentials. If there are none, it waits up to `patience` for new ones. Safe to cancel.
    pub async fn grant(self: &Rc<Self>, patience: Duration) -> Result<Rc<Grant>, Error> {
        let now = Instant::now();
        if let Some(term) = self.current.borrow().as_ref().filter(|term| now < term.ends) {
            if now >= term.renew_at {
                self.begin_renewal();
            }
            return Ok(term.grant.clone());
        }
        let mut renewed = self.renewed.subscribe();
        self.begin_renewal();
        let has_ended = timeout(patience, renewed.changed()).await.is_ok();
        let result = if has_ended { renewed.borrow().clone() } else { None };
        result.unwrap_or_else(|| Err(self.too_slow()))
    }

    pub fn on_accepted(&self) {
        self.hold.set(Duration::ZERO);
    }

    /// Gives up refused credentials, unless another connection has done so already.
    pub fn on_refused(&self, refused: &Rc<Grant>) {
        let is_due =
            |term: &mut Term| Rc::ptr_eq(&term.grant, refused) && term.since.elapsed() >= self.hold.get();
        if self.current.borrow_mut().take_if(is_due).is_some() {
            self.hold.update(|hold| (hold * 2).clamp(MIN_HOLD, MAX_HOLD));
        }
    }

    fn begin_renewal(self: &Rc<Self>) {
        if !self.is_renewing.replace(true) {
            tokio::task::spawn_local(self.clone().renew());
        }
    }

    async fn renew(self: Rc<Self>) {
        // The issuer counts the lifetime from some moment after this one.
        let since = Instant::now();
        let issued = timeout(RENEWAL_TIMEOUT, issuers::ask(&self.issuer)).await;
        let result = match issued.unwrap_or_else(|_| Err(self.too_slow())) {
            Ok(Issued { grant, lifetime }) => {
                debug!("credentials from {} last {}s", self.issuer.origin(), lifetime.as_secs());
                let grant = Rc::new(grant);
                let renew_at = since + lifetime - RENEWAL_LEAD.min(lifetime / 2);
                let ends = since + lifetime - EXPIRY_LEAD.min(lifetime / 4);
                self.current.replace(Some(Term { grant: grant.clone(), since, renew_at, ends }));
                Ok(grant)
            }
            Err(error) => {
                self.postpone_renewal(&error);
                Err(error)
            }
        };
        self.is_renewing.set(false);
        self.renewed.send_replace(Some(result));
    }

    /// While the old credentials last no request fails, so nothing else would report the error.
    fn postpone_renewal(&self, error: &Error) {
        let now = Instant::now();
        if let Some(term) = self.current.borrow_mut().as_mut().filter(|term| now < term.ends) {
            term.renew_at = now + RETRY_PAUSE;
            if matches!(*self.renewed.borrow(), Some(Ok(_))) {
                warn!("the credentials are still valid, but were not renewed: {error}");
            }
        }
    }

    fn too_slow(&self) -> Error {
        Error::Credentials(format!(
            "no credentials came from {} in time; check that it can be reached",
            self.issuer.origin()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::{respond, testing};

    const PATIENCE: Duration = Duration::from_secs(60);

    /// A lease whose issuer gives a new token for an hour each time, or 503 while the flag is set.
    async fn lease() -> (Rc<Lease>, Rc<Cell<u32>>, Rc<Cell<bool>>) {
        let (asked, is_down) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(false)));
        let shared = (asked.clone(), is_down.clone());
        let address = testing::http(move |_, _| {
            let (asked, is_down) = &shared;
            asked.update(|times| times + 1);
            let answer = format!(r#"{{"access_token": "token-{}", "expires_in": "3600"}}"#, asked.get());
            std::future::ready(respond(if is_down.get() { 503 } else { 200 }, "application/json", answer))
        });
        let url = address.await.to_string().parse().unwrap();
        (Lease::of(&Issuer::GoogleMetadata { url }), asked, is_down)
    }

    /// Moves the present term into the past.
    fn age(lease: &Lease, seconds: u64) {
        let mut current = lease.current.borrow_mut();
        let Term { since, renew_at, ends, .. } = current.as_mut().unwrap();
        for time in [since, renew_at, ends] {
            *time -= Duration::from_secs(seconds);
        }
    }

    async fn token(lease: &Rc<Lease>) -> Result<String, Error> {
        Ok(lease.grant(PATIENCE).await?.secrets().concat())
    }

    async fn await_renewal(lease: &Lease) {
        assert!(lease.is_renewing.get());
        lease.renewed.subscribe().changed().await.unwrap();
    }

    #[test]
    fn a_token_is_renewed_early_and_serves_until_it_ends_if_that_fails() {
        testing::local(async {
            let (lease, asked, is_down) = lease().await;
            let (first, second) = tokio::join!(token(&lease), token(&lease));
            assert_eq!((&*first.unwrap(), &*second.unwrap(), asked.get()), ("token-1", "token-1", 1));
            age(&lease, 3000);
            assert!(token(&lease).await.is_ok() && !lease.is_renewing.get());

            age(&lease, 300);
            assert_eq!(token(&lease).await.unwrap(), "token-1");
            await_renewal(&lease).await;
            assert_eq!(token(&lease).await.unwrap(), "token-2");

            is_down.set(true);
            age(&lease, 3300);
            assert_eq!(token(&lease).await.unwrap(), "token-2");
            await_renewal(&lease).await;
            assert_eq!(token(&lease).await.unwrap(), "token-2");
            age(&lease, 270);
            assert!(token(&lease).await.unwrap_err().to_string().contains("HTTP status 503"));
        });
    }

    #[test]
    fn tokens_that_are_refused_in_a_row_are_kept_ever_longer() {
        testing::local(async {
            let (lease, asked, _) = lease().await;
            for _ in 0..600 {
                let grant = lease.grant(PATIENCE).await.unwrap();
                age(&lease, 1);
                lease.on_refused(&grant);
            }
            // About eight doublings, and then one a minute.
            assert!((15..=22).contains(&asked.get()), "{asked:?}");

            let (grant, before) = (lease.grant(PATIENCE).await.unwrap(), asked.get());
            lease.on_accepted();
            lease.on_refused(&grant);
            assert!(lease.grant(PATIENCE).await.unwrap() != grant);
            lease.on_accepted();
            lease.on_refused(&grant);
            token(&lease).await.unwrap();
            assert_eq!(asked.get(), before + 1);
        });
    }
}

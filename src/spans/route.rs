//! Finds the target that a request's spans belong to.

use std::net::IpAddr;

use crate::model::drops::DropReason;

/// A target whose page shows the request's server and model.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub key: u64,
    /// An IP address or a host name.
    pub address: &'a str,
}

/// The key of the only candidate, or else of the only one at the sender's address. A request is never
/// given to a target by a guess.
pub fn choose<'a>(
    candidates: impl Iterator<Item = Candidate<'a>> + Clone,
    sender: Option<IpAddr>,
) -> Result<u64, DropReason> {
    if candidates.clone().next().is_none() {
        return Err(DropReason::SpanWithoutTarget);
    }
    let is_sender = |candidate: &Candidate| sender.is_some() && candidate.address.parse().ok() == sender;
    let chosen = only(candidates.clone()).or_else(|| only(candidates.filter(is_sender)));
    chosen.map(|candidate| candidate.key).ok_or(DropReason::SpanOfSeveralTargets)
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    match (items.next(), items.next()) {
        (Some(item), None) => Some(item),
        _ => None,
    }
}

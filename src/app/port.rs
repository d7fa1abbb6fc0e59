//! A listening port that follows the settings.

use std::net::SocketAddr;
use std::rc::Rc;

use tokio::net::TcpListener;

use super::shared::Shared;
use super::task::Task;
use crate::config::Limits;
use crate::net;

pub struct Port {
    setting: &'static str,
    serve: fn(Rc<Shared>, TcpListener) -> Task,
    open: Option<Open>,
}

struct Open {
    wanted: (String, Limits),
    address: SocketAddr,
    task: Task,
}

/// A port that is bound and not yet served: its routes read settings that are not yet in force.
pub struct Bound(TcpListener, SocketAddr, (String, Limits));

impl Port {
    pub fn new(setting: &'static str, serve: fn(Rc<Shared>, TcpListener) -> Task) -> Self {
        Self { setting, serve, open: None }
    }

    /// Closes the port unless it is as wanted. If the new address cannot be had, the old one stays.
    pub async fn prepare(
        &mut self,
        shared: &Rc<Shared>,
        wanted: Option<(String, Limits)>,
    ) -> Result<Option<Bound>, String> {
        if self.open.as_ref().map(|open| &open.wanted) == wanted.as_ref() {
            return Ok(None);
        }
        // The old one goes first, since the new address may overlap it.
        let mut old = None;
        if let Some(Open { wanted, address, task }) = self.open.take() {
            task.stop().await;
            old = Some((wanted, address));
        }
        let Some(wanted) = wanted else { return Ok(None) };
        let bound = net::bind(&wanted.0, self.setting).await;
        if let Some((wanted, address)) = old.filter(|_| bound.is_err()) {
            let again = net::bind(&address.to_string(), self.setting).await;
            self.serve(shared, again.ok().map(|(listener, address)| Bound(listener, address, wanted)));
        }
        bound.map(|(listener, address)| Some(Bound(listener, address, wanted)))
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.open.as_ref().map(|open| open.address)
    }

    pub fn serve(&mut self, shared: &Rc<Shared>, bound: Option<Bound>) {
        if let Some(Bound(listener, address, wanted)) = bound {
            tracing::info!("{} is at {address}", self.setting);
            self.open = Some(Open { wanted, address, task: (self.serve)(shared.clone(), listener) });
        }
    }
}

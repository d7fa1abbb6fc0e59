//! A listening port that follows the settings.

use std::net::SocketAddr;
use std::rc::Rc;

use tokio::net::TcpListener;

use super::shared::Shared;
use super::task::Task;
use crate::config::Settings;
use crate::net;

pub struct Port {
    setting: &'static str,
    address_in: fn(&Settings) -> Option<&String>,
    serve: fn(Rc<Shared>, TcpListener) -> Task,
    open: Option<Open>,
}

struct Open {
    wanted: Wanted,
    address: SocketAddr,
    task: Task,
}

#[derive(PartialEq)]
pub struct Wanted {
    address: String,
    // A listener reads these limits only when it starts.
    max_connections: usize,
    max_span_request_bytes: usize,
}

/// A prepared change, which takes effect at [`Port::commit`]. Dropping it cancels it.
pub enum Change {
    Keep,
    Close,
    /// Bound and not yet served: its routes read settings that are not yet in force.
    Open(TcpListener, SocketAddr, Wanted),
}

impl Port {
    pub fn new(
        setting: &'static str,
        address_in: fn(&Settings) -> Option<&String>,
        serve: fn(Rc<Shared>, TcpListener) -> Task,
    ) -> Self {
        Self { setting, address_in, serve, open: None }
    }

    /// The old port stays open unless the new one takes its number; [`Self::restore`] undoes that.
    pub async fn prepare(&mut self, settings: &Settings) -> Result<Change, net::BindError> {
        let Some(address) = (self.address_in)(settings).cloned() else { return Ok(Change::Close) };
        let wanted = Wanted {
            address,
            max_connections: settings.limits.max_connections,
            max_span_request_bytes: settings.limits.max_span_request_bytes,
        };
        let address = match &self.open {
            Some(open) if open.wanted == wanted => return Ok(Change::Keep),
            // Port 0 keeps the number that it was given.
            Some(open) if open.wanted.address == wanted.address => open.address.to_string(),
            _ => wanted.address.clone(),
        };
        if let Some(open) = self.open.take_if(|open| address.ends_with(&format!(":{}", open.address.port())))
        {
            // The port is free only once the task has ended.
            open.task.abort();
            open.task.await.ok();
        }
        let (listener, address) = net::bind(&address, self.setting).await?;
        Ok(Change::Open(listener, address, wanted))
    }

    pub fn commit(&mut self, shared: &Rc<Shared>, change: Change) {
        match change {
            Change::Keep => {}
            Change::Close => self.open = None,
            Change::Open(listener, address, wanted) => {
                tracing::info!("{} is at {address}", self.setting);
                self.open = Some(Open { wanted, address, task: (self.serve)(shared.clone(), listener) });
            }
        }
    }

    /// Goes back to the settings in force.
    pub async fn restore(&mut self, shared: &Rc<Shared>) {
        match self.prepare(&shared.settings(Settings::clone)).await {
            Ok(change) => self.commit(shared, change),
            Err(why) => tracing::error!("{why}"),
        }
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.open.as_ref().map(|open| open.address)
    }
}

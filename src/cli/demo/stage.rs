//! A simulated server, running in real time behind an HTTP port.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use tokio::net::TcpListener;

use crate::model::clock;
use crate::net;
use crate::sim::{Flavor, Server, Workload};

const MAX_CONNECTIONS: usize = 4096;

#[derive(Clone)]
pub struct Stage(Rc<Shared>);

struct Shared {
    server: RefCell<Server>,
    paused: Cell<bool>,
}

impl Stage {
    pub fn new(flavor: Flavor, workload: Workload, seed: u64) -> Self {
        let server = Server::new(flavor, workload, seed, clock::now()).into();
        Self(Rc::new(Shared { server, paused: false.into() }))
    }

    /// The server, brought up to the present.
    pub fn server(&self) -> RefMut<'_, Server> {
        let mut server = self.0.server.borrow_mut();
        if !self.0.paused.get() {
            server.advance_to(clock::now());
        }
        server
    }

    /// While paused, the server's time stands still.
    pub fn set_paused(&self, paused: bool) {
        self.0.paused.set(paused);
    }

    /// Finishes every request at once and takes no more, so that page and truth tell of the same ones.
    pub fn drain(&self) {
        self.server().drain();
        self.set_paused(true);
    }

    /// Serves until dropped.
    pub async fn serve(self, listener: TcpListener) {
        let handler = move |request: http::Request<_>, _| {
            std::future::ready(match request.uri().path() {
                "/metrics" => net::respond(200, "text/plain; version=0.0.4", self.server().page()),
                _ => net::respond(404, "text/plain", "The simulated server has only /metrics.\n"),
            })
        };
        net::serve(listener, MAX_CONNECTIONS, || {}, handler).await;
    }
}

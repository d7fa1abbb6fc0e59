//! A simulated server, running in real time behind an HTTP port. `simulate` and `demo` share it.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use clap::builder::PossibleValuesParser;
use tokio::net::TcpListener;

use crate::model::clock;
use crate::net;
use crate::sim::{Flavor, Server, Workload};

const MAX_CONNECTIONS: usize = 4096;

#[derive(clap::Args)]
pub struct Traffic {
    /// The server to imitate
    #[arg(long, default_value = "vllm", ignore_case = true)]
    pub server: Flavor,
    /// A kind of traffic other than the default, which is short chats
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(workloads().map(|(name, _)| name)))]
    workload: Option<String>,
    /// Requests a second [default: the workload's]
    #[arg(long, value_name = "N", value_parser = parse_rate)]
    rate: Option<f64>,
    /// The same seed gives the same requests
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Traffic {
    pub fn start(&self) -> LiveServer {
        LiveServer::new(self.server, self.workload(), self.seed)
    }

    pub fn describe(&self) -> String {
        let server = match self.server {
            Flavor::Vllm => "vLLM",
            Flavor::Triton => "Triton",
            Flavor::Jetstream => "JetStream",
        };
        format!("{server} at {} requests a second", self.workload().rate)
    }

    fn workload(&self) -> Workload {
        let named = workloads().find(|(name, _)| Some(name) == self.workload.as_ref());
        let workload = named.map(|(_, workload)| workload).unwrap_or_default();
        Workload { rate: self.rate.unwrap_or(workload.rate), ..workload }
    }
}

fn workloads() -> impl Iterator<Item = (String, Workload)> {
    Workload::suite().into_iter().map(|(name, workload)| (name.replace(' ', "-"), workload))
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (0.001..=10_000.0).contains(rate))
        .ok_or("write a number from 0.001 to 10000")
}

/// A handle to a simulated server that follows the wall clock.
#[derive(Clone)]
pub struct LiveServer(Rc<State>);

struct State {
    server: RefCell<Server>,
    paused: Cell<bool>,
}

impl LiveServer {
    fn new(flavor: Flavor, workload: Workload, seed: u64) -> Self {
        let server = Server::new(flavor, workload, seed, clock::now()).into();
        Self(Rc::new(State { server, paused: false.into() }))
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

    /// Finishes every request at once and takes no more, so that the page counts every request made.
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

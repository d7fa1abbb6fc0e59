//! A simulated server, running in real time behind an HTTP port. `simulate` and `demo` share it.

use std::cell::{Cell, RefCell, RefMut};
use std::ops::RangeInclusive;
use std::rc::Rc;

use clap::builder::PossibleValuesParser;
use tokio::net::TcpListener;

use crate::model::clock;
use crate::model::time::SECOND;
use crate::net;
use crate::sim::{Flavor, Question, Server, Workload};

const MAX_CONNECTIONS: usize = 4096;
const QUESTION_HELP: &str = "The parameters are from, to, last, ttft, tpot and duration. Each is a number of seconds, as in ?ttft=0.5.\n";

#[derive(clap::Args)]
pub struct Traffic {
    /// The server to imitate
    #[arg(long, default_value = "vllm", ignore_case = true)]
    pub server: Flavor,
    /// A kind of traffic other than the default, which is short chats
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(workloads().map(|(name, _)| name)))]
    workload: Option<String>,
    /// Requests a second [default: the workload's]
    #[arg(long, value_name = "N", value_parser = number_in(0.001..=10_000.0))]
    rate: Option<f64>,
    /// The same seed gives the same requests
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Traffic {
    pub fn start(&self) -> LiveServer {
        LiveServer::new(self.server_for(self.workload()))
    }

    /// A server that starts now.
    pub fn server_for(&self, workload: Workload) -> Server {
        Server::new(self.server, workload, self.seed, clock::now())
    }

    pub fn describe(&self) -> String {
        let server = match self.server {
            Flavor::Vllm => "vLLM",
            Flavor::Triton => "Triton",
            Flavor::Jetstream => "JetStream",
        };
        format!("{server} at {} requests a second", self.workload().rate)
    }

    pub fn workload(&self) -> Workload {
        let named = workloads().find(|(name, _)| Some(name) == self.workload.as_ref());
        let workload = named.map(|(_, workload)| workload).unwrap_or_default();
        Workload { rate: self.rate.unwrap_or(workload.rate), ..workload }
    }
}

fn workloads() -> impl Iterator<Item = (String, Workload)> {
    Workload::suite().into_iter().map(|(name, workload)| (name.replace(' ', "-"), workload))
}

#[derive(Debug, thiserror::Error)]
#[error("write a number from {} to {}", .0.start(), .0.end())]
pub struct OutOfRange(RangeInclusive<f64>);

pub fn number_in(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, OutOfRange> + Clone {
    move |text| text.parse().ok().filter(|number| range.contains(number)).ok_or(OutOfRange(range.clone()))
}

/// A handle to a simulated server that follows the wall clock.
#[derive(Clone)]
pub struct LiveServer(Rc<State>);

struct State {
    server: RefCell<Server>,
    paused: Cell<bool>,
}

impl LiveServer {
    pub fn new(server: Server) -> Self {
        Self(Rc::new(State { server: server.into(), paused: false.into() }))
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
                "/truth" => match parse_question(request.uri().query().unwrap_or_default()) {
                    Some(question) => {
                        let truth = serde_json::json!(self.server().truth(&question));
                        net::respond(200, "application/json", format!("{truth:#}\n"))
                    }
                    None => net::respond(400, "text/plain", QUESTION_HELP),
                },
                _ => net::respond(404, "text/plain", "The simulated server has only /metrics and /truth.\n"),
            })
        };
        net::serve(listener, MAX_CONNECTIONS, || {}, handler).await;
    }
}

fn parse_question(query: &str) -> Option<Question> {
    let mut question = Question::default();
    for parameter in query.split_terminator('&') {
        let (name, value) = parameter.split_once('=')?;
        let seconds = value.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0)?;
        match name {
            "from" => question.from = Some(seconds as u64),
            "to" => question.to = Some(seconds as u64),
            "last" => question.from = Some((clock::now() / SECOND).saturating_sub(seconds as u64)),
            "ttft" => question.ttft = Some(seconds),
            "tpot" => question.tpot = Some(seconds),
            "duration" => question.duration = Some(seconds),
            _ => return None,
        }
    }
    Some(question)
}

//! Events: what happens to a server, as OTLP logs. `docs/events.md` lists them for users.

mod encode;
mod event;
mod observer;

pub use encode::encode;
pub use event::Event;
pub use observer::ServerObserver;

//! Looks for the reasons why a dashboard may be empty or wrong.

pub mod command;
mod exporter;
mod findings;
mod page;
mod plausible;
mod settings;
mod target;

use std::rc::Rc;
use std::time::Duration;

pub use findings::Diagnosis;
use findings::Subject;
use tokio::task::JoinSet;

use crate::engine::setup::Setup;
use crate::export::transport::Signal;

/// The longest wait for one answer, whatever the settings allow.
const PATIENCE: Duration = Duration::from_secs(5);

/// Checks all targets and exporters at once. Needs a `LocalSet`.
pub async fn diagnose(setup: Setup) -> Diagnosis {
    let setup = Rc::new(setup);
    let targets = setup.settings.targets.iter().map(|it| target::check(setup.clone(), it.clone()));
    let exporters = setup.settings.exporters.iter().map(|it| (it.destination.clone(), Signal::Metrics));
    let forward = setup.settings.spans.forward.iter().map(|it| (it.clone(), Signal::Traces));
    let destinations = exporters.chain(forward).map(|(to, signal)| exporter::check(to, signal));
    let (targets, destinations) = tokio::join!(all(targets), all(destinations));
    let mut subjects: Vec<Subject> = vec![settings::check(&setup)];
    subjects.extend(targets.into_iter().flatten().chain(destinations));
    Diagnosis::of(subjects)
}

/// Runs the checks side by side, and keeps their order.
async fn all<T: 'static>(checks: impl Iterator<Item = impl Future<Output = T> + 'static>) -> Vec<T> {
    let mut tasks = JoinSet::new();
    for (index, check) in checks.enumerate() {
        tasks.spawn_local(async move { (index, check.await) });
    }
    let mut results = tasks.join_all().await;
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

//! How the checks wait for servers: all at once, and not for long.

use std::time::Duration;

use tokio::task::JoinSet;

/// The longest wait for one answer, whatever the settings allow.
pub const MAX_WAIT: Duration = Duration::from_secs(5);

/// Runs the checks concurrently, and returns their results in the order given. Needs a `LocalSet`.
pub async fn join_in_order<T: 'static>(
    checks: impl Iterator<Item = impl Future<Output = T> + 'static>,
) -> Vec<T> {
    let mut tasks = JoinSet::new();
    for (index, check) in checks.enumerate() {
        tasks.spawn_local(async move { (index, check.await) });
    }
    let mut results = tasks.join_all().await;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

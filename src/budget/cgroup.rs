//! The memory limit of the process's control group, in either version of cgroups.

use std::fs::read_to_string;
use std::path::Path;

/// The rest is for what the kernel charges to the group: socket buffers and the state folder's cache.
const AUTO_PERCENT: usize = 80;
/// Version 1 writes "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 60;

/// What `limits.max_memory: auto` stands for. `None` where no group has a limit.
pub fn auto_limit() -> Option<usize> {
    let limit = least_limit(&read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))?;
    Some(usize::try_from(limit).ok()? / 100 * AUTO_PERCENT)
}

/// Looks at the group and every group above it, since each one's limit applies. That also finds a
/// container's own group where it is mounted as the root, but listed under the host's path.
fn least_limit(memberships: &str, mount: &Path) -> Option<u64> {
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let Some((controllers, group)) = line.split_once(':').and_then(|(_, rest)| rest.split_once(':'))
        else {
            continue;
        };
        let (root, file) = if controllers.is_empty() {
            (mount.to_owned(), "memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            (mount.join(controllers), "memory.limit_in_bytes")
        } else {
            continue;
        };
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            if let Ok(text) = read_to_string(root.join(folder).join(file)) {
                limits.extend(text.trim().parse::<u64>());
            }
        }
    }
    limits.into_iter().filter(|limit| *limit < UNLIMITED).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(memberships: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = mount.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        least_limit(memberships, mount.path())
    }

    #[test]
    fn version_2_has_the_least_limit_on_the_way_to_the_root() {
        assert_eq!(limit("0::/\n", &[("memory.max", "134217728")]), Some(128 << 20));
        assert_eq!(limit("0::/\n", &[("memory.max", "max")]), None);
        let nested = [("a/memory.max", "500"), ("a/b/memory.max", "max"), ("a/b/c/memory.max", "700")];
        assert_eq!(limit("0::/a/b/c\n", &nested), Some(500));
    }

    #[test]
    fn version_1_is_found_on_a_host_and_in_a_container() {
        let memberships = "5:cpu,cpuacct:/other\n4:memory:/docker/1f\n0::/\n";
        let unlimited = ("memory/memory.limit_in_bytes", "9223372036854771712");
        assert_eq!(limit(memberships, &[unlimited]), None);
        let on_host = [unlimited, ("memory/docker/1f/memory.limit_in_bytes", "900")];
        assert_eq!(limit(memberships, &on_host), Some(900));
        assert_eq!(limit(memberships, &[("memory/memory.limit_in_bytes", "800")]), Some(800));
    }
}

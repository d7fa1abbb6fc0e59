//! A kubeconfig's credential plugin, by which people log in to EKS, GKE and AKS.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::kubeconfig::text_of;

/// Time to log in through a browser.
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub struct Plugin {
    command: PathBuf,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

/// The `status` of an `ExecCredential`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
}

#[derive(Deserialize)]
struct Output {
    status: Credential,
}

impl Plugin {
    /// From a user's `exec`, if it has one. A command with a slash starts from the kubeconfig's `folder`.
    pub fn of(exec: &Value, folder: &Path, cluster: &Value) -> Option<Self> {
        let command = exec["command"].as_str()?;
        let items = |key: &str| exec[key].as_array().into_iter().flatten();
        let mut info = json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": false}});
        if exec["provideClusterInfo"] == true {
            info["spec"]["cluster"] = cluster.clone();
        }
        let env = items("env").filter_map(|item| text_of(&item["name"]).zip(text_of(&item["value"])));
        Some(Self {
            command: if command.contains('/') { folder.join(command) } else { command.into() },
            args: items("args").filter_map(text_of).collect(),
            env: env.chain([("KUBERNETES_EXEC_INFO".to_owned(), info.to_string())]).collect(),
        })
    }

    /// It shares our standard error, on which it may tell the user how to log in.
    pub async fn run(&self) -> Result<Credential, String> {
        let cause = match tokio::time::timeout(TIMEOUT, self.output()).await {
            Ok(Ok(output)) => match serde_json::from_slice(&output) {
                Ok(Output { status }) => return Ok(status),
                Err(_) => "it printed no ExecCredential".to_owned(),
            },
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it did not end in time".to_owned(),
        };
        let command = self.command.display();
        Err(format!(
            "the kubeconfig's plugin {command} failed ({cause}); check that `kubectl get pods` works"
        ))
    }

    async fn output(&self) -> std::io::Result<Vec<u8>> {
        let mut command = Command::new(&self.command);
        command.args(&self.args).envs(self.env.iter().cloned());
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        }
        let status = child.wait().await?;
        if status.success() { Ok(output) } else { Err(std::io::Error::other(status.to_string())) }
    }
}

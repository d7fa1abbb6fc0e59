//! Finds the API server and the credentials for it: in `KUBECONFIG`, else in the pod's service account,
//! else in `~/.kube/config`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::exec::{Credential, Plugin};
use crate::config::{Access, Tls, Url, files};
use crate::net::{InlineTls, Proxy};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// It has no `Debug`: it holds secrets.
pub struct Cluster {
    pub server: Url,
    pub access: Access,
    pub tls: InlineTls,
    pub proxy: Option<Proxy>,
    pub plugin: Option<Plugin>,
}

impl Cluster {
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let paths = match (variable("KUBECONFIG"), variable("KUBERNETES_SERVICE_HOST")) {
            (Some(list), _) => std::env::split_paths(&list).collect(),
            (None, Some(host)) => {
                let port = variable("KUBERNETES_SERVICE_PORT");
                return Self::of_pod(&host, port.as_deref().unwrap_or("443"), Path::new(SERVICE_ACCOUNT));
            }
            (None, None) => vec![Path::new(&variable("HOME").unwrap_or_default()).join(".kube/config")],
        };
        Kubeconfig::read(&paths)?.current_cluster(variable)
    }

    /// A proxy in a pod's variables is for leaving the cluster, so it is not used.
    pub(super) fn of_pod(host: &str, port: &str, account: &Path) -> Result<Self, String> {
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        let server = format!("https://{host}:{port}").parse().map_err(|_| {
            "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT give no address; correct them, or set KUBECONFIG"
        })?;
        let token = account.join("token");
        if !token.exists() {
            return Err(format!(
                "{} is missing; set the pod's automountServiceAccountToken to true",
                token.display()
            ));
        }
        let tls = Tls { ca_file: Some(account.join("ca.crt")), ..Tls::default() };
        let access = Access { bearer_token_file: Some(token), tls, ..Access::default() };
        Ok(Self { server, access, tls: InlineTls::default(), proxy: None, plugin: None })
    }

    pub fn log_in(&mut self, credential: &Credential) {
        if let Some(token) = &credential.token {
            self.access.headers.insert("authorization".to_owned(), format!("Bearer {}", token.trim()));
        }
        if let (Some(chain), Some(key)) = (&credential.client_certificate_data, &credential.client_key_data) {
            self.tls.cert = Some(chain.clone().into_bytes());
            self.tls.key = Some(key.clone().into_bytes());
        }
    }
}

/// Each file's path and content. Of two that set the same thing, the first wins.
struct Kubeconfig(Vec<(PathBuf, Value)>);

impl Kubeconfig {
    /// Passes over absent files, as kubectl does.
    fn read(paths: &[PathBuf]) -> Result<Self, String> {
        let mut files = Vec::new();
        for path in paths {
            let bytes = match files::read(path) {
                Ok(bytes) => bytes,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => {
                    return Err(format!("cannot read {} ({error}); check KUBECONFIG", path.display()));
                }
            };
            // The parser's own message may quote a secret.
            let content =
                serde_saphyr::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
                    .map_err(|_| {
                        format!("{} is not valid YAML; check it with `kubectl config view`", path.display())
                    })?;
            files.push((path.clone(), content));
        }
        if files.is_empty() {
            let tried: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            return Err(format!(
                "there is no kubeconfig at {}; set KUBECONFIG, or run in a pod",
                tried.join(" or ")
            ));
        }
        Ok(Self(files))
    }

    /// `kind` is `context`, `cluster` or `user`.
    fn named(&self, kind: &str, name: &Value) -> Result<Entry<'_>, String> {
        let found = self.0.iter().find_map(|(path, content)| {
            let item = content[format!("{kind}s")].as_array()?.iter().find(|item| item["name"] == *name)?;
            Some(Entry { fields: &item[kind], folder: path.parent()? })
        });
        found.ok_or_else(|| {
            format!("the kubeconfig has no {kind} {name}; check `kubectl config get-contexts`")
        })
    }

    fn current_cluster(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Cluster, String> {
        let is_set = |name: &Value| !name.is_null() && name != "";
        let current = self.0.iter().map(|(_, content)| &content["current-context"]).find(|name| is_set(name));
        let current =
            current.ok_or("the kubeconfig has no current context; run `kubectl config use-context`")?;
        let context = self.named("context", current)?;
        let cluster = self.named("cluster", &context.fields["cluster"])?;
        let user = match &context.fields["user"] {
            name if is_set(name) => self.named("user", name)?,
            _ => Entry { fields: &Value::Null, ..context },
        };
        if !user.fields["auth-provider"].is_null() {
            return Err(
                "the kubeconfig's user has an auth-provider; use an exec plugin or a token".to_owned()
            );
        }
        let server: Url = (cluster.text("server").unwrap_or_default().parse())
            .map_err(|problem| format!("the kubeconfig's server {problem}"))?;
        let proxy = match cluster.text("proxy-url") {
            Some(url) => Proxy::choose(&server, false, |name| name.starts_with("HTTP").then(|| url.clone())),
            None => Proxy::choose(&server, false, variable),
        };
        let mut found = Cluster {
            server,
            access: Access {
                bearer_token_file: user.path("tokenFile"),
                tls: Tls { server_name: cluster.text("tls-server-name"), ..Tls::default() },
                ..Access::default()
            },
            tls: InlineTls {
                ca: cluster.pem("certificate-authority")?,
                cert: user.pem("client-certificate")?,
                key: user.pem("client-key")?,
                skips_verification: cluster.fields["insecure-skip-tls-verify"] == true,
            },
            proxy,
            plugin: Plugin::of(&user.fields["exec"], user.folder, cluster.fields),
        };
        found.log_in(&Credential { token: user.text("token"), ..Credential::default() });
        Ok(found)
    }
}

/// A context, a cluster or a user.
struct Entry<'a> {
    fields: &'a Value,
    /// That of its file, from which its paths start.
    folder: &'a Path,
}

impl Entry<'_> {
    fn text(&self, key: &str) -> Option<String> {
        text_of(&self.fields[key]).filter(|text| !text.is_empty())
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        self.text(key).map(|path| self.folder.join(path))
    }

    /// From `KEY-data`, in base64, or else from the file that `KEY` names.
    fn pem(&self, key: &str) -> Result<Option<Vec<u8>>, String> {
        if let Some(data) = self.text(&format!("{key}-data")) {
            let pem = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
            return pem
                .map(Some)
                .map_err(|_| format!("the kubeconfig's {key}-data is not base64; fetch it again"));
        }
        let read = |path: PathBuf| {
            files::read(&path).map_err(|error| {
                format!("cannot read {} ({error}); check the kubeconfig's {key}", path.display())
            })
        };
        self.path(key).map(read).transpose()
    }
}

/// YAML reads an unquoted `12345` as a number.
pub fn text_of(scalar: &Value) -> Option<String> {
    match scalar {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(scalar.to_string()),
        _ => None,
    }
}

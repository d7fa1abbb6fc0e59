//! Checks a destination's `auth`, and completes it from the environment.

use super::{GoogleKey, Issuer, aws_host};
use crate::config::rules::Given;
use crate::config::{Auth, Aws, Destination, Environment, Tls, Url};

const METHODS: [&str; 4] = ["oauth2", "aws", "google", "azure"];
/// As with AWS's global endpoints.
const FALLBACK_REGION: &str = "us-east-1";

/// `given` is the destination's section, and `aws_service` the one that takes its signal.
pub fn complete_auth(destination: &mut Destination, aws_service: &str, given: &Given<'_>, env: &Environment) {
    let Destination { auth: Some(auth), endpoint, access, .. } = destination else { return };
    let given = given.get("auth");
    let methods: Vec<&str> = METHODS.into_iter().filter(|method| given.get(method).is_set()).collect();
    let given = match methods[..] {
        [method] => given.get(method),
        [] => {
            // In YAML, `google:` alone is null.
            if METHODS.iter().any(|method| given.get(method).is_written()) {
                given.warn("names no method, so no credentials are sent; write one like `google: {}`");
            }
            destination.auth = None;
            return;
        }
        _ => return given.error(format!("has {}; keep one", methods.join(" and "))),
    };
    if access.bearer_token_file.is_some()
        || access.headers.contains_key("authorization")
        || access.header_files.contains_key("authorization")
        || endpoint.expose().authority().is_some_and(|authority| authority.as_str().contains('@'))
    {
        given.error(
            "sets the Authorization header, and so does bearer_token_file, a header or the endpoint's \
             password; keep one",
        );
    }
    let issuer = match &mut **auth {
        Auth { oauth2: Some(oauth2), .. } => {
            let mut oauth2 = oauth2.clone();
            if oauth2.tls == Tls::default() && oauth2.token_url.host() == endpoint.host() {
                oauth2.tls = access.tls.clone();
            }
            Ok(Issuer::OAuth2(oauth2))
        }
        Auth { aws: Some(aws), .. } => {
            complete_aws(aws, endpoint, aws_service, &given, env);
            Issuer::aws(aws, env)
        }
        Auth { google: Some(google), .. } => Issuer::google(google, env),
        Auth { azure: Some(azure), .. } => Issuer::azure(azure, env),
        // The method was refused, and has its error.
        _ => return,
    };
    auth.issuer = issuer.unwrap_or_else(Issuer::Unusable);
    match &auth.issuer {
        Issuer::Unusable(problem) => given.warn(problem),
        // An absent `credentials_file` has its warning already.
        Issuer::GoogleKey { file, .. } if file.exists() || !given.get("credentials_file").is_set() => {
            if let Err(problem) = GoogleKey::read(file) {
                given.warn(&problem);
            }
        }
        _ => {}
    }
}

fn complete_aws(aws: &mut Aws, endpoint: &Url, usual_service: &str, given: &Given<'_>, env: &Environment) {
    let host = aws_host(endpoint);
    if aws.service.is_empty() {
        aws.service = host.map_or(usual_service, |host| host.service).to_owned();
    }
    if aws.region.is_empty() {
        let region =
            host.map(|host| host.region).or(env.text("AWS_REGION")).or(env.text("AWS_DEFAULT_REGION"));
        if region.is_none() {
            given
                .get("region")
                .warn(&format!("is not known, so {FALLBACK_REGION} is used; set it, or AWS_REGION"));
        }
        aws.region = region.unwrap_or(FALLBACK_REGION).to_owned();
    }
    for (key, name) in [("region", &mut aws.region), ("service", &mut aws.service)] {
        name.make_ascii_lowercase();
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            given.get(key).error("is not one of AWS's names; use letters, digits and hyphens");
        }
    }
}

//! Checks on the names that a schema file uses.

use super::error::Invalid;
use crate::prom::canonical;
use crate::schema::facts::Facts;

const MAX_NAME_BYTES: usize = 255;

/// Applies OpenTelemetry's rule for instrument names, which suits attribute keys as well.
pub fn check_name(what: &str, name: &str) -> Result<(), Invalid> {
    let is_legal = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.len() <= MAX_NAME_BYTES
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-/".contains(letter));
    if !is_legal {
        let rule = "start with a letter, then use up to 254 letters, digits and `_.-/`";
        return Err(Invalid(format!("{name:?} is not a legal {what} name: {rule}")));
    }
    Ok(())
}

pub fn check_server_name(name: &str) -> Result<(), Invalid> {
    check_name("server", name)?;
    match name {
        "auto" | "infertap" => Err(Invalid(format!("{name:?} is reserved; give the server another name"))),
        _ => Ok(()),
    }
}

pub fn check_known_family(facts: &Facts, name: &str) -> Result<(), Invalid> {
    match facts.position("", &canonical(name)) {
        Some(_) => Ok(()),
        None => Err(Invalid(format!("{name} is not one of this server's families"))),
    }
}

//! `${VAR}` in a file's values. It is filled in after parsing, so a variable cannot change the structure.

use super::Environment;
use super::kind::child;
use super::mistakes::Findings;
use super::tree::{Node, Typed};

pub fn expand(node: &mut Node, key: &str, env: &Environment, findings: &mut Findings) {
    match &mut node.typed {
        Typed::Text(text) if text.contains("${") => match fill(text, env) {
            Ok(filled) => *text = filled,
            Err(problems) => {
                problems.iter().for_each(|problem| findings.mistake(key, &node.source, problem));
                node.typed = Typed::Refused;
            }
        },
        Typed::List(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                expand(item, &child(key, &index.to_string()), env, findings);
            }
        }
        Typed::Map(entries) => {
            for (name, entry) in entries {
                expand(entry, &child(key, name), env, findings);
            }
        }
        _ => {}
    }
}

fn fill(text: &str, env: &Environment) -> Result<String, Vec<String>> {
    const MALFORMED: &str =
        "has a malformed `${`; write ${NAME}, ${NAME:-default}, or $${ for the characters";
    let (mut filled, mut problems, mut rest) = (String::new(), Vec::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        if before.ends_with('$') {
            filled.push('{');
            rest = after;
            continue;
        }
        let (reference, after) = after.split_once('}').ok_or_else(|| vec![MALFORMED.to_owned()])?;
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, or)| (name, Some(or)));
        // The OpenTelemetry Collector's spelling.
        let name = name.strip_prefix("env:").unwrap_or(name);
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_name || reference.contains("${") {
            return Err(vec![MALFORMED.to_owned()]);
        }
        match (env.get(name).map(|value| value.to_str()), default) {
            (None | Some(Some("")), Some(value)) | (Some(Some(value)), _) => filled.push_str(value),
            (Some(None), _) => {
                problems.push(format!("the variable {name} is not UTF-8; set it again as UTF-8"))
            }
            (None, None) => {
                problems
                    .push(format!("the variable {name} is not set; set it, or write ${{{name}:-default}}"));
            }
        }
        rest = after;
    }
    if problems.is_empty() { Ok(filled + rest) } else { Err(problems) }
}

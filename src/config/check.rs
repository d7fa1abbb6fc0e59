//! Walks the tree beside its description, giving each value its type and noting every mistake.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use super::keys::FORWARD;
use super::kind::{Kind, Names, Scalar, Section, child};
use super::mistakes::Findings;
use super::rules::Checked;
use super::tree::{Node, Source, Typed};
use super::{Environment, HIDDEN, scalar};

pub struct Checker<'a> {
    pub env: &'a Environment,
    pub findings: &'a mut Findings,
}

impl Checker<'_> {
    /// `None` leaves the default. A refused value is `null`, so that no rule takes it for an absent one.
    pub fn check(&mut self, node: &mut Node, kind: &Kind, key: &str) -> Option<Value> {
        node.shape(kind);
        let expected = match (&mut node.typed, kind) {
            (Typed::Nothing, _) => return None,
            (Typed::Refused, _) => return Some(Value::Null),
            (Typed::Text(text), Kind::Scalar(scalar)) => {
                let unset = text.trim().is_empty() && !matches!(scalar, Scalar::TargetUrl | Scalar::Endpoint);
                return (!unset).then(|| self.scalar(text, *scalar, key, &node.source));
            }
            (Typed::List(items), Kind::List(kind)) => {
                let items = items.iter_mut().enumerate();
                return Some(
                    items.filter_map(|(at, item)| self.check(item, kind, &format!("{key}.{at}"))).collect(),
                );
            }
            (Typed::Map(entries), Kind::Map(names, scalar)) => {
                return Some(self.map(entries, *names, *scalar, key));
            }
            (Typed::Map(entries), Kind::Section(section)) => {
                let mut values = self.section(entries, section, key);
                // This section is off by default, and `{}` leaves it so.
                if values.is_empty() && std::ptr::eq(*section, &FORWARD) {
                    return None;
                }
                for rule in section.rules {
                    rule(&mut Checked {
                        values: &mut values,
                        node,
                        key,
                        env: self.env,
                        findings: self.findings,
                    });
                }
                return Some(Value::Object(values));
            }
            (_, Kind::Scalar(_)) => {
                "takes one value; write it alone, in quotes if it begins with `[` or `{`".into()
            }
            (_, Kind::List(_)) => "takes a list; write it like [a, b]".into(),
            (_, Kind::Map(..)) => "takes names with values; write it like {name: value}".into(),
            (_, Kind::Section(section)) => {
                let names: Vec<_> = section.keys().map(|key| key.name).collect();
                format!("is a section; write its keys ({}) under it as `key: value`", names.join(", "))
            }
        };
        self.findings.mistake(key, &node.source, &expected);
        Some(Value::Null)
    }

    fn section(
        &mut self,
        entries: &mut [(String, Node)],
        section: &Section,
        key: &str,
    ) -> Map<String, Value> {
        self.refuse_repeats(entries, key);
        let mut values = Map::new();
        for (name, node) in entries {
            let key = child(key, name);
            match section.key(name) {
                Some(known) => {
                    values.extend(self.check(node, &known.kind, &key).map(|value| (name.clone(), value)))
                }
                // How a JSON file names its schema to an editor.
                None if name == "$schema" => {}
                None => self.findings.mistake(&key, &node.source, &section.refuse(name)),
            }
        }
        values
    }

    fn map(&mut self, entries: &mut [(String, Node)], names: Names, scalar: Scalar, key: &str) -> Value {
        self.refuse_repeats(entries, key);
        let mut values = Map::new();
        for (name, node) in entries {
            let named = match names {
                Names::Headers => scalar::header_name(name),
                _ if name.is_empty() => Err("a name is empty; write one, or remove the entry".to_owned()),
                _ => Ok(()),
            };
            if let Err(problem) = named {
                self.findings.mistake(key, &node.source, &problem);
            } else if let Some(value) = self.check(node, &Kind::Scalar(scalar), &child(key, name)) {
                values.insert(name.clone(), value);
            }
        }
        Value::Object(values)
    }

    fn scalar(&mut self, text: &str, scalar: Scalar, key: &str, source: &Source) -> Value {
        match scalar {
            Scalar::Input if !Path::new(text.trim()).exists() => {
                // A token pasted in place of its file's name must not be repeated.
                let name =
                    if text.starts_with(['/', '.']) && !text.contains('\n') { text } else { "the path" };
                self.findings.warn(
                    key,
                    source,
                    &format!("{name} does not exist; create it before it is needed"),
                );
            }
            Scalar::HeaderValue | Scalar::TargetUrl | Scalar::Endpoint if text.contains(HIDDEN) => {
                self.findings.warn(key, source, "has the *** of `config print`; put the secret back");
            }
            _ => {}
        }
        scalar.read(text).unwrap_or_else(|problem| {
            self.findings.mistake(key, source, &problem);
            Value::Null
        })
    }

    fn refuse_repeats(&mut self, entries: &[(String, Node)], key: &str) {
        let mut seen = BTreeSet::new();
        for (name, node) in entries.iter().filter(|(name, _)| !seen.insert(name)) {
            self.findings.mistake(&child(key, name), &node.source, "is set twice; keep one");
        }
    }
}

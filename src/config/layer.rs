//! Lays one value over the tree. Maps and sections merge; lists and scalars are replaced.

use super::keys::ROOT;
use super::kind::{Kind, Names, Scalar, child};
use super::mistakes::Findings;
use super::tree::{Node, Source, Typed};
use super::yaml;

enum Step {
    Name(String),
    Index(usize),
}

/// A key that exists.
pub struct Place {
    key: String,
    /// Each step, with the kind of what it is taken from.
    steps: Vec<(&'static Kind, Step)>,
    kind: &'static Kind,
}

/// A key that does not.
pub struct Unknown {
    pub key: String,
    pub problem: String,
}

impl Place {
    pub fn find(path: &[&str]) -> Result<Self, Unknown> {
        let mut place = Self { key: String::new(), steps: Vec::new(), kind: &ROOT };
        let mut path = path;
        while let [name, rest @ ..] = path {
            let key = child(&place.key, name);
            let unknown = |problem: String| Unknown { key: key.clone(), problem };
            let (step, kind) = match place.kind {
                Kind::Section(section) => {
                    let found = section.key(name).ok_or_else(|| unknown(section.refuse(name)))?;
                    (Step::Name((*name).to_owned()), &found.kind)
                }
                Kind::List(item) => {
                    let remedy =
                        || format!("lacks an index; write `{}`", child(&child(&place.key, "0"), name));
                    (Step::Index(name.parse().map_err(|_| unknown(remedy()))?), *item)
                }
                // The rest is one name, dots and all.
                Kind::Map(..) => return Ok(place.entry(&path.join("."))),
                Kind::Scalar(_) => return Err(unknown(format!("is unknown; did you mean `{}`?", place.key))),
            };
            place.steps.push((place.kind, step));
            (place.key, place.kind, path) = (key, kind, rest);
        }
        Ok(place)
    }

    /// Whether `text` is a plain word where keys are needed, as in `INFERTAP_LOG=debug`.
    pub fn is_section_for(&self, text: &str) -> bool {
        let is_yaml = text.trim_start().starts_with('{') || yaml::is_null(text.trim());
        matches!(self.kind, Kind::Section(section) if section.bare.is_none()) && !is_yaml
    }

    fn entry(mut self, name: &str) -> Self {
        let cased = matches!(self.kind, Kind::Map(Names::Attributes, _));
        self.key = child(&self.key, name);
        self.steps.push((self.kind, Step::Name(if cased { name.to_owned() } else { name.to_lowercase() })));
        self.kind = &Kind::Scalar(Scalar::Text);
        self
    }

    /// Sets it from a flag's or a variable's text, in which quotes, `null`, `[...]` and `{...}` are YAML.
    pub fn set_typed(&self, root: &mut Node, text: &str, source: &Source, findings: &mut Findings) {
        let text = text.trim();
        let quoted = ['"', '\''].into_iter().any(|quote| text.starts_with(quote) && text.ends_with(quote));
        let is_ipv6 = text.contains("]:") && !text.ends_with([']', '}']);
        let flow = !matches!(self.kind, Kind::Scalar(_)) && text.starts_with(['[', '{']) && !is_ipv6;
        if quoted || flow || (yaml::is_null(text) && !text.is_empty()) {
            match yaml::parse(text, source) {
                Ok(value) => self.set(root, value, findings),
                Err(unreadable) => findings.mistake(&self.key, source, &unreadable.problem),
            }
        } else {
            self.set(root, Node::text(text, source), findings);
        }
    }

    pub fn set(&self, root: &mut Node, value: Node, findings: &mut Findings) {
        let mut node = root;
        for (kind, step) in &self.steps {
            open(node, kind, &value.source);
            node = match (&mut node.typed, step) {
                (Typed::Map(entries), Step::Name(name)) => {
                    let index = entries.iter().position(|(key, _)| key == name).unwrap_or(entries.len());
                    if index == entries.len() {
                        entries.push((name.clone(), Node::NOTHING));
                    }
                    &mut entries[index].1
                }
                (Typed::List(items), &Step::Index(index)) => {
                    if index > items.len() {
                        let problem = format!("leaves a gap in the list; the next index is {}", items.len());
                        return findings.mistake(&self.key, &value.source, &problem);
                    }
                    if index == items.len() {
                        items.push(Node::NOTHING);
                    }
                    &mut items[index]
                }
                // What is there has the wrong shape, which is reported as its own mistake.
                _ => return,
            };
        }
        merge(node, self.kind, value);
    }
}

/// Sets a key that the program itself names.
pub fn set(root: &mut Node, dotted: &str, value: Node, findings: &mut Findings) {
    match Place::find(&dotted.split('.').collect::<Vec<_>>()) {
        Ok(place) => place.set(root, value, findings),
        Err(unknown) => findings.mistake(&unknown.key, &value.source, &unknown.problem),
    }
}

/// Makes `node` ready to be stepped into.
fn open(node: &mut Node, kind: &Kind, source: &Source) {
    node.shape(kind);
    if matches!(node.typed, Typed::Nothing) {
        let typed = match kind {
            // The default target or exporter.
            Kind::List(Kind::Section(_)) => {
                Typed::List(vec![Node::new(Typed::Map(Vec::new()), &Source::Default)])
            }
            Kind::List(_) => Typed::List(Vec::new()),
            _ => Typed::Map(Vec::new()),
        };
        *node = Node::new(typed, source);
    }
}

fn merge(node: &mut Node, kind: &Kind, mut value: Node) {
    node.shape(kind);
    value.shape(kind);
    match (&mut node.typed, value.typed) {
        (Typed::Map(entries), Typed::Map(more)) => {
            for (name, value) in more {
                let key = if let Kind::Section(section) = kind { section.key(&name) } else { None };
                match (entries.iter_mut().find(|(own, _)| *own == name), key) {
                    (Some((_, entry)), Some(key)) => merge(entry, &key.kind, value),
                    (Some((_, entry)), None) => *entry = value,
                    (None, _) => entries.push((name, value)),
                }
            }
        }
        (_, typed) => *node = Node { typed, source: value.source },
    }
}

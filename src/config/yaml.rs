//! YAML, and so JSON, to a tree. It works on the parser's events, where `0.10` is still text.

use std::collections::BTreeMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::tree::{Node, Source, Typed};

const MAX_DEPTH: usize = 32;
/// Aliases of aliases grow exponentially, so what they may copy is capped.
const MAX_COPIED_BYTES: usize = 16 << 20;

/// The text cannot be read at all. The problem never quotes it: the line may hold a secret.
pub struct Unreadable {
    pub source: Source,
    pub problem: String,
}

pub fn parse(text: &str, source: &Source) -> Result<Node, Unreadable> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        source: source.clone(),
        anchors: BTreeMap::new(),
        copied: 0,
    };
    let mut root = Node::new(Typed::Nothing, source);
    while let Some(event) = reader.next()? {
        let document = reader.node(event, 0)?;
        match (&root.typed, &document.typed) {
            (_, Typed::Nothing) => {}
            (Typed::Nothing, _) => root = document,
            _ => {
                let problem = "a second document begins; remove the `---` before it".to_owned();
                return Err(Unreadable { source: document.source, problem });
            }
        }
    }
    Ok(root)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Of the latest event.
    source: Source,
    anchors: BTreeMap<usize, Node>,
    copied: usize,
}

impl<'a> Reader<'a> {
    /// The event that begins the next node, or `None` where its list, map or stream ends.
    fn next(&mut self) -> Result<Option<Event<'a>>, Unreadable> {
        for step in self.parser.by_ref() {
            let (event, span) = step.map_err(|error| Unreadable {
                source: self.source.at(error.marker().line()),
                problem: format!("{}; check the indentation, quotes and brackets there", error.info()),
            })?;
            self.source = self.source.at(span.start.line());
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                event if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, Unreadable> {
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(self.refuse("YAML reads a leading `!` as a tag; put the value in quotes"));
        }
        if depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let (source, anchor) = (self.source.clone(), event.anchor_id());
        let typed = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } if is_null(&value) => {
                Typed::Nothing
            }
            Event::Scalar { value, .. } => Typed::Text(value.into_owned()),
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.next()? {
                    items.push(self.node(event, depth + 1)?);
                }
                Typed::List(items)
            }
            Event::MappingStart { .. } => Typed::Map(self.entries(depth + 1)?),
            alias => {
                let anchored = alias.alias_id().and_then(|id| self.anchors.get(&id)).cloned();
                let node =
                    anchored.ok_or_else(|| self.refuse("an alias is inside its own anchor; move it out"))?;
                self.charge(&node, depth)?;
                node.typed
            }
        };
        let node = Node { typed, source };
        if let Some(id) = anchor {
            self.charge(&node, depth)?;
            self.anchors.insert(id, node.clone());
        }
        Ok(node)
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(String, Node)>, Unreadable> {
        let (mut entries, mut inherited) = (Vec::new(), Vec::new());
        while let Some(event) = self.next()? {
            let Node { typed: Typed::Text(name), source } = self.node(event, depth)? else {
                return Err(self.refuse("a key is not a name; put a value that has `{` or `[` in quotes"));
            };
            let Some(event) = self.next()? else { break };
            match self.node(event, depth)?.typed {
                Typed::List(maps) if name == "<<" => inherited.extend(maps.into_iter().map(|map| map.typed)),
                map if name == "<<" => inherited.push(map),
                typed => entries.push((name, Node { typed, source })),
            }
        }
        for map in inherited {
            let Typed::Map(mut more) = map else {
                return Err(self.refuse("`<<` merges maps only; give it the alias of one"));
            };
            more.retain(|(name, _)| entries.iter().all(|(own, _)| own != name));
            entries.append(&mut more);
        }
        Ok(entries)
    }

    /// Counts a copy of `node` against the caps.
    fn charge(&mut self, node: &Node, depth: usize) -> Result<(), Unreadable> {
        self.copied += size_of::<(String, Node)>();
        if depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        match &node.typed {
            Typed::Nothing | Typed::Refused => {}
            Typed::Text(text) => self.copied += text.len(),
            Typed::List(items) => items.iter().try_for_each(|item| self.charge(item, depth + 1))?,
            Typed::Map(entries) => {
                for (name, entry) in entries {
                    self.copied += name.len();
                    self.charge(entry, depth + 1)?;
                }
            }
        }
        if self.copied > MAX_COPIED_BYTES {
            return Err(self.refuse("aliases expand to more than 16MiB; use fewer"));
        }
        Ok(())
    }

    fn too_deep(&self) -> Unreadable {
        self.refuse("is nested deeper than any setting; check the brackets and indentation")
    }

    fn refuse(&self, problem: &str) -> Unreadable {
        Unreadable { source: self.source.clone(), problem: problem.to_owned() }
    }
}

pub fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}

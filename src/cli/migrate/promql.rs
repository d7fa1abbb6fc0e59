//! Writes the PromQL that renames labels.

use std::collections::BTreeSet;

/// The addresses at which a sidecar finds the server of its own pod or host.
const LOOPBACK: &str = r"127\.0\.0\.1|localhost|\[?::1\]?";

/// Some series, and the changes to make to their labels.
#[derive(Clone, PartialEq)]
pub struct Relabelled {
    series: String,
    /// Each function, with its arguments after the first.
    steps: Vec<(&'static str, String)>,
    /// The labels that are to be dropped at the end.
    pub dropped: BTreeSet<String>,
}

impl Relabelled {
    pub fn new(series: String) -> Self {
        Self { series, steps: Vec::new(), dropped: BTreeSet::new() }
    }

    /// Where `source` matches `pattern`, sets `label` to `value`, in which `$1` is the pattern's first group.
    pub fn replace(&mut self, label: &str, value: &str, source: &str, pattern: &str) {
        let arguments = [quoted(label), quoted(value), quoted(source), format!("`{pattern}`")];
        self.steps.push(("label_replace", arguments.join(", ")));
    }

    /// Sets the label where there is none.
    pub fn fill_in(&mut self, label: &str, value: &str) {
        self.replace(label, &value.replace('$', "$$"), label, "");
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if from != to {
            self.replace(to, "$1", from, "(.+)");
            self.dropped.insert(from.to_owned());
        }
    }

    /// Makes `instance` the server's `HOST:PORT`, as in a direct scrape, so far as the backend's labels tell it.
    fn name_instance(&mut self) {
        let labels = ["instance", "|", "instance", "service_instance_id", "server_address", "server_port"];
        self.steps.push(("label_join", labels.map(quoted).join(", ")));
        // The server is on the host at which the sidecar was scraped.
        self.replace("instance", "$1:$2", "instance", &format!(r"(.*):\d+\|.*\|(?:{LOOPBACK})\|(\d+)"));
        // Its host is not known, so the instance stays, or else the id stands in.
        self.replace("instance", "$1", "instance", &format!(r"\|?([^|]*)\|(?:.*\|)?(?:{LOOPBACK}|)\|\d*"));
        // It has an address of its own.
        self.replace("instance", "$1:$2", "instance", r".*\|(.+)\|(\d*)");
        self.dropped.extend(["server_address", "server_port"].map(String::from));
    }

    fn text(&self) -> String {
        if self.steps.is_empty() {
            return self.series.clone();
        }
        let calls: String = self.steps.iter().rev().map(|(function, _)| format!("{function}(")).collect();
        let arguments: String =
            self.steps.iter().map(|(_, arguments)| format!(",\n  {arguments})")).collect();
        format!("{calls}\n{}{arguments}", indented(&self.series, 2))
    }
}

/// The series of all the parts, with only the labels that a direct scrape would give, and the sidecar's id.
/// That id keeps apart two servers whose `instance` cannot be told, so the sum never adds anything.
pub fn expression(parts: &[Relabelled]) -> String {
    let mut all = Relabelled::new(parts.iter().map(Relabelled::text).collect::<Vec<_>>().join("\nor\n"));
    all.name_instance();
    all.dropped.extend(parts.iter().flat_map(|part| part.dropped.clone()));
    let dropped: Vec<&str> = all.dropped.iter().map(String::as_str).collect();
    format!("sum without ({}) (\n{}\n)", dropped.join(", "), indented(&all.text(), 2))
}

/// Selects the series of any of these names.
pub fn selector(names: &BTreeSet<String>, matchers: &[String]) -> String {
    let name = names.iter().map(String::as_str).collect::<Vec<_>>().join("|");
    match (names.len(), matchers) {
        (1, []) => name,
        (1, _) => format!("{name}{{{}}}", matchers.join(", ")),
        _ => format!("{{{}}}", [&[format!("__name__=~{}", quoted(&name))], matchers].concat().join(", ")),
    }
}

/// Matches any of these numbers, with or without the `.0` that some writers give a whole one.
pub fn numbers(numbers: &[f64]) -> String {
    let each = numbers.iter().map(|number| number.to_string().replace('.', r"\.").replace("inf", r"\+Inf"));
    format!(r"(?:{})(?:\.0)?", each.collect::<Vec<_>>().join("|"))
}

/// JSON's escapes are valid in both PromQL and YAML.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}", "")).collect::<Vec<_>>().join("\n")
}

//! The fuzz targets. `.fuzz/README.md` describes their inputs. A panic or an error is a finding.

mod exported;
mod rig;

use std::collections::BTreeMap;
use std::error::Error;

use rig::Rig;

use crate::model::RequestRecord;
use crate::model::time::SECOND;
use crate::spans::port::assembler;
use crate::spans::receive::decode_traces;
use crate::state::seal;

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

const SEPARATOR: &[u8] = b"\n--next--\n";
const MAX_PARTS: usize = 8;

fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    ends.take(MAX_PARTS).map(move |end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end])
}

/// Pages in a row, through the parser, the engine and both encoders.
pub fn scrape(input: &[u8]) -> Fallible {
    let mut rig = Rig::new()?;
    for (nth, page) in parts(input).enumerate() {
        rig.scrape(page);
        if nth % 2 == 1 {
            rig.export()?;
        }
    }
    rig.finish()
}

/// Trace requests in a row, into request records, and those into histograms.
pub fn spans(input: &[u8]) -> Fallible {
    let setup = rig::setup()?;
    let mut assembler = assembler(&setup.catalog, &setup.settings.limits);
    let mut records = Vec::new();
    for request in parts(input) {
        match decode_traces(request, request.starts_with(b"{")) {
            Ok(spans) => records.extend(assembler.push(&spans, rig::START)),
            Err(refusal) => assert!(!refusal.to_string().is_empty()),
        }
    }
    records.extend(assembler.expire(rig::START + 3600 * SECOND));
    for record in &records {
        let mut seconds = [Some(record.duration), record.ttft, record.tpot].into_iter().flatten();
        assert!(seconds.all(|value| value.is_finite() && value >= 0.0), "{record:?}");
    }
    if records.is_empty() { Ok(()) } else { place(records) }
}

/// Feeds the records to an engine whose server counts durations only, so that both the values that match
/// a server's count and those that match none are exercised.
fn place(records: Vec<RequestRecord>) -> Fallible {
    let page = |count: usize| {
        let name = "vllm:e2e_request_latency_seconds";
        let fast = count / 2;
        let sum = count * 2;
        format!(
            "{name}_bucket{{le=\"1\"}} {fast}\n{name}_bucket{{le=\"+Inf\"}} {count}\n{name}_sum {sum}\n\
             vllm:num_requests_running 1\n"
        )
    };
    let mut rig = Rig::new()?;
    rig.scrape(page(0).as_bytes());
    rig.scrape(page(records.len()).as_bytes());
    for record in records {
        rig.add_request(&RequestRecord { server: "vllm".into(), model: None, ..record });
    }
    rig.finish()
}

/// A state folder, restored and then used.
pub fn state(input: &[u8]) -> Fallible {
    let mut files = BTreeMap::new();
    let mut pages = Vec::new();
    for (generation, part) in (0..).zip(parts(input)) {
        let (name, content) = part.split_at(memchr::memchr(b'\n', part).unwrap_or_default());
        let name = String::from_utf8_lossy(name);
        let content = content.get(1..).unwrap_or_default();
        if name == "page" {
            pages.push(content);
        } else {
            // No fuzzer guesses a checksum.
            let is_sealed = content.starts_with(b"ITAP");
            let file = if is_sealed { content.into() } else { seal(&name, generation, content) };
            files.insert(name.into(), file);
        }
    }
    let mut rig = Rig::restored(files)?;
    for page in pages {
        rig.scrape(page);
    }
    rig.finish()
}

#!/bin/bash
# Fills .fuzz/corpus from tests/fixtures. README.md describes each target's input.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")"
fixtures=../tests/fixtures
mkdir -p corpus/{scrape,spans,state}
# So that the dependencies are those that the binary ships with.
cp ../Cargo.lock .

next() { printf '\n--next--\n'; }
samples() { grep -Ev '^# HELP|_created|^(# TYPE )?(python|http)_' "$1"; }
flat_name() { echo "${1#"$fixtures"/}" | tr / -; }

# Short inputs run faster, so each family gets a seed of its own, beside the whole pages.
for recording in "$fixtures"/recordings/*; do
  pages=("$recording"/scrapes/*.prom)
  for family in '' $(awk '/^# TYPE/ && !/_created/ { print $3 }' "${pages[-1]}"); do
    for page in "${pages[1]}" "${pages[2]}" "${pages[-1]}"; do
      samples "$page" | grep -F -- "$family" || true
      next
    done >"corpus/scrape/$(flat_name "$recording")-$family"
  done
done
cp "$fixtures"/odd-states/*.prom corpus/scrape

for request in "$fixtures"/{traces/*,recordings/*/traces}/*.{pb,json}; do
  cp "$request" "corpus/spans/$(flat_name "$request")"
done

# A record's content follows an envelope of 22 bytes.
for folder in "$fixtures"/state-1/*/; do
  for record in "$folder"{target-*.0,exporter-*.0,request-*}; do
    basename "$record"
    tail -c +23 "$record"
    next
  done >"corpus/state/$(basename "$folder")"
  { echo page && samples "$folder/next.prom"; } >>"corpus/state/$(basename "$folder")"
done
for record in "$fixtures"/state-1/*/exporter-1.0; do
  { basename "$record" && cat "$record"; } >"corpus/state/$(flat_name "$record")"
done

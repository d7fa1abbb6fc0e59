#!/bin/bash
# Opens the HTML of `report` and `compare` in Chromium, for a real benchmark whose model has a hostile name.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt chromium
need_venv browser playwright==1.65.2
end_of_installs
need_infertap

# With its quotes escaped as a metrics page needs them, and a word that is wider than any screen.
name='</title></svg>\"><script>window.ran=1</script><img src=beacon onerror=window.ran=1>'$(printf 'W%.0s' {1..150})
cp -r tests/fixtures/field/vllm-0.35.0-bench "$scratch/run"
sed -i "s|model_name=\"sleeper\"|model_name=\"${name//\\/\\\\}\"|" "$scratch"/run/scrapes/*.prom

html=(--format html --slo ttft=400ms --slo tpot=50ms --output)
check "report writes HTML" "$infertap" report "$scratch/run" "${html[@]}" "$scratch/report.html"
check "compare writes HTML" "$infertap" compare tests/fixtures/field/vllm-0.35.0-bench "$scratch/run" \
  "${html[@]}" "$scratch/compare.html"
check "both read well in light, dark and narrow, and neither fetches nor runs anything" \
  "$tools/venv/browser/bin/python" .ci/checks/browser/pages.py "${name//\\/}" "$scratch"/{report,compare}.html

#!/bin/bash
# Converts the pages and whole recordings in $INFERTAP_SHARED, which are not ours to ship or too large.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/checks/otlp/python.sh
source .ci/checks/otlp/python.sh
end_of_installs

if [[ -z ${INFERTAP_SHARED:-} ]]; then
  echo "skipped: INFERTAP_SHARED is not set"
  exit 0
fi
need_infertap

convert() { "$python" .ci/checks/otlp/convert_shared.py "$infertap" "$INFERTAP_SHARED" "$1"; }
check "every server's page converts to strict OTLP/JSON" convert pages
check "every OpenMetrics conformance case converts, or is refused with a cause" convert conformance
check "every recording converts to the server's own totals" convert recordings

#!/bin/bash
# Lints the repository's shell and Python.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt shellcheck
need_conda ruff mypy
end_of_installs

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

mapfile -t shell < <(files '*.sh' .ci/run)
check "shellcheck" shellcheck --external-sources "${shell[@]}"

mapfile -t python < <(files '*.py')
((${#python[@]})) || exit 0
check "ruff check" ruff check --no-cache --line-length 120 "${python[@]}"

# One folder at a time: scripts in different folders may share a name.
mapfile -t folders < <(dirname "${python[@]}" | sort -u)
for folder in "${folders[@]}"; do
  check "mypy $folder" mypy --cache-dir "$target/mypy" --disallow-untyped-defs --ignore-missing-imports "$folder"/*.py
done

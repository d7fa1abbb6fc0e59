#!/bin/bash
# Lints the GitHub workflows, and checks that what a release publishes carries one version.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt shellcheck
need_conda actionlint
end_of_installs

check "actionlint" actionlint .github/workflows/*.yml

version=$(sed -n '0,/^version = /s/^version = "\(.*\)"/\1/p' Cargo.toml)
check "the chart is version $version" grep -Fx "version: $version" helm/infertap/Chart.yaml
check "the chart's image is too" grep -Fx "appVersion: \"$version\"" helm/infertap/Chart.yaml
check "the Dockerfile's label is too" grep -Fx "ARG VERSION=$version" docker/Dockerfile
check "the patch's image is too" grep -E "image: infertap:$version\$" helm/patch/sidecar.yaml

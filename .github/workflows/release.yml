# A tag vX.Y.Z publishes the image and the chart to this repository's GitHub registry, and binaries to a release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4

      - name: Check the tag, and log in
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version: $version" helm/infertap/Chart.yaml
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"

      - name: Build the binaries
        run: |
          docker buildx build -f docker/Dockerfile --platform linux/amd64,linux/arm64 --target binary --output out .
          mkdir dist
          for arch in amd64 arm64; do
            tar -czf "dist/infertap-$VERSION-linux-$arch.tar.gz" LICENSE -C "out/linux_$arch" infertap
          done

      - name: Publish the image
        run: |
          docker buildx build -f docker/Dockerfile --platform linux/amd64,linux/arm64 \
            --build-arg "REVISION=$GITHUB_SHA" --build-arg "SOURCE=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$REGISTRY/infertap:$VERSION" --push .

      - name: Publish the chart, pointed at that image
        run: |
          sed -i "s|^  repository: infertap$|  repository: $REGISTRY/infertap|" helm/infertap/values.yaml
          helm package helm/infertap --destination dist
          helm push "dist/infertap-$VERSION.tgz" "oci://$REGISTRY/charts"

      - name: Publish the release
        run: |
          cp monitoring/dashboard*.json monitoring/alerts*.yaml dist/
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS

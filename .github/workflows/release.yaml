name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  # xtask/tools pins the LLVM that reads this compiler's profiles.
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  build:
    strategy:
      matrix:
        # The oldest Linux on offer, since a binary needs a glibc as new as the one that it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask release-build --output built
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: built

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # cosign signs with this workflow's identity, so there is no key to keep.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v5
        with:
          path: built
      - name: Install the tools
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          { xtask/tools oci; xtask/tools helm4; } >>"$GITHUB_PATH"
          { echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"; echo "VERSION=${GITHUB_REF_NAME#v}"; } >>"$GITHUB_ENV"
      - name: Make the release
        run: |
          for binary in built/*/podloom; do set -- "$@" --binary "$binary"; done
          cargo xtask dist "$@" --tag "$GITHUB_REF_NAME" --image "$IMAGE" --output dist \
            --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Push and sign the image and the chart
        run: |
          oras login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          oras cp --from-oci-layout "dist/podloom-$VERSION-image.tar:$VERSION" "$IMAGE:$VERSION"
          helm push "dist/podloom-$VERSION.tgz" "oci://$IMAGE/charts"
          for name in "$IMAGE" "$IMAGE/charts/podloom"; do
            cosign sign --yes "$name@$(oras resolve "$name:$VERSION")"
          done
      - name: Sign and publish the files
        run: |
          cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag \
            --notes "See the [changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."

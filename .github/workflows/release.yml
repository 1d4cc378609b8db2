# A tag such as v0.1.0 makes a draft release with a binary for each platform.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    strategy:
      matrix:
        # Linux builds in Debian 12, so that the binaries need no newer glibc than it has.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked
      - name: Check the version against the tag, and pack
        shell: bash
        env:
          TARGET: ${{ matrix.target }}
        run: |
          version=$(target/release/triggerfish-team --version)
          if [[ $version != "triggerfish-team ${GITHUB_REF_NAME#v}+"* ]]; then
            echo "The tag is $GITHUB_REF_NAME, but this is $version" >&2
            exit 1
          fi
          mkdir dist
          cp -R target/release/triggerfish-team LICENSE README.md completions docs examples dist
          dist/triggerfish-team man > dist/triggerfish-team.1
          tar -czf "triggerfish-team-$TARGET.tar.gz" -C dist .
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*.tar.gz SHA256SUMS

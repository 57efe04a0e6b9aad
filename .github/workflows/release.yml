# deploy/image/publish_test.go runs the run steps of this file against a loopback registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

env:
  TAG: ${{ github.ref_name }}
  TOOL_SOURCES: conda go # the pinned versions, not the runner's own

jobs:
  test:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  registry:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@4a3601121dd01d1626a1e23e37211e3254c1c06c # v6.4.0
        with:
          go-version: 1.26.x # go.mod names the first patch, which lacks the security fixes
          check-latest: true
          cache: false # publish nothing that another run compiled
      - run: make publish-oci
        env:
          REGISTRY: ghcr.io/${{ github.repository_owner }}
          REGISTRY_USER: ${{ github.actor }}
          REGISTRY_PASSWORD: ${{ github.token }}

  # Last, so that a release is announced only when its image and chart can be pulled.
  archives:
    needs: registry
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # the release notes list the commits since the last tag
          persist-credentials: false
      - uses: actions/setup-go@4a3601121dd01d1626a1e23e37211e3254c1c06c # v6.4.0
        with:
          go-version: 1.26.x
          check-latest: true
          cache: false
      - run: make publish-archives
        env:
          GITHUB_TOKEN: ${{ github.token }}

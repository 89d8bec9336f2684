name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - name: The tag names the crate's version, which is how the Action and the hooks find a release
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: .ci/run

  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/skillpack${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup target add "$TARGET" && pipx install maturin==1.17.0
      - name: Prepare a static build, whose one wheel serves both glibc and musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
          echo "WHEEL_TAGS=--compatibility manylinux_2_17 musllinux_1_1" >> "$GITHUB_ENV"
      - name: Build the binary and its wheel
        working-directory: packaging/pypi
        run: |
          read -r -a tags <<< "${WHEEL_TAGS:-}"
          maturin build --release --target "$TARGET" --out ../../dist ${tags[@]+"${tags[@]}"}
      - if: runner.os == 'Linux'
        run: file "$BINARY" | grep -E 'static(ally|-pie) linked'
      - name: Try the binary
        run: |
          "$BINARY" install claude "$RUNNER_TEMP/project"
          "$BINARY" check "$RUNNER_TEMP/project"
      - name: Try link mode, which uses junctions on Windows
        run: |
          binary=$PWD/$BINARY
          cd "$RUNNER_TEMP" && mkdir -p pack/demo
          printf '%s\n' --- 'name: demo' 'description: Shows a demo.' --- Body. > pack/demo/SKILL.md
          "$binary" install claude linked --from pack --link
          echo "An edit." >> pack/demo/SKILL.md
          grep "An edit." linked/.claude/skills/demo/SKILL.md
          "$binary" check linked
          "$binary" uninstall claude linked
          test ! -e linked/.claude/skills/demo
          test -f pack/demo/SKILL.md
      - run: packaging/archive "$BINARY" "$TARGET" dist && node packaging/npm/pack.mjs dist "$BINARY"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist/

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: node packaging/npm/pack.mjs dist
      - name: Publish the release on GitHub
        working-directory: dist
        run: |
          sha256sum -- skillpack-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes -- *
        env:
          GH_TOKEN: ${{ github.token }}

      # A registry is used once a maintainer owns the name there, and has set its variable.
      - if: vars.PUBLISH_TO_PYPI == 'true'
        run: mkdir wheels && cp dist/*.whl wheels
      - if: vars.PUBLISH_TO_PYPI == 'true'
        uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
      - name: Publish to npm, the binaries before the launcher that depends on them
        if: vars.PUBLISH_TO_NPM == 'true'
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for package in ./dist/skillpack-[a-z]*.tgz ./dist/skillpack-[0-9]*.tgz; do npm publish "$package"; done
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}

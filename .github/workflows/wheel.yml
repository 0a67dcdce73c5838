name: Wheel
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: ci/wheel dist
      - uses: actions/upload-artifact@v7
        with:
          name: wheel
          path: dist/*.whl
      - run: ci/git_install
      - run: ci/bindings

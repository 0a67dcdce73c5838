name: Dashboard
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  bench:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: ci/pages fetch . build/bench/site
      - run: ci/bench
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: dashboard
          path: build/bench
  # A regression is published too, and is marked in the history.
  publish:
    needs: bench
    if: ${{ !cancelled() && github.event_name == 'push' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v8
        with:
          name: dashboard
          path: build/bench
      - run: ci/pages publish . build/bench/results.json

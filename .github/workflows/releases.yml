name: PyTorch releases
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: write
jobs:
  releases:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: ci/releases
      - run: ci/pages publish releases build/conda/releases/*.json
        if: ${{ !cancelled() }}

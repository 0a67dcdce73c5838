# Started by hand: a self-hosted runner must not run strangers' pull requests. Its python3 needs
# PyTorch for CUDA and the packages of ci/env/reports.txt, and the system those of
# ci/env/debian.txt.
name: GPU
on:
  workflow_dispatch:
permissions:
  contents: read
jobs:
  gpu:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
      - run: ci/gpu --all --minutes 110 --out build/gpu-results
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: gpu-results
          path: build/gpu-results

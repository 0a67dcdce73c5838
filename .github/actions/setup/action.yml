name: Set up
description: Provides micromamba, and keeps the compiler's cache between runs.
runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v3
      with:
        init-shell: none
    - uses: actions/cache@v5
      with:
        path: ~/.cache/shardproof/ccache
        key: ccache-${{ github.workflow }}-${{ github.sha }}
        restore-keys: |
          ccache-${{ github.workflow }}-
          ccache-

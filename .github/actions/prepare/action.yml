name: Prepare
description: Gives a job's container what .ci/run needs.

runs:
  using: composite
  steps:
    - run: .github/delegate_cgroups.sh
      shell: bash
    # Git refuses a repository that another user owns. The runner's user owns the checkout, and tests run as
    # root.
    - run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      shell: bash
    - uses: mamba-org/setup-micromamba@v3
      with:
        micromamba-binary-path: /usr/local/bin/micromamba
        init-shell: none
    - uses: actions/setup-go@v6
      with:
        go-version-file: tests/clients/go.mod
        cache-dependency-path: tests/clients/**/go.sum
    - run: apt-get update -qq && apt-get install -qq python3-venv python3-yaml
      shell: bash

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        debian: [bookworm, trixie]
    container:
      # The image is Debian because the tests install programs from Debian's archive. The container is
      # privileged because the drills create Linux namespaces.
      image: node:22-${{ matrix.debian }}
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - name: Check out Karpenter 1.14.1, for its CRDs and its controller's policy
        uses: actions/checkout@v4
        with:
          repository: aws/karpenter-provider-aws
          ref: v1.14.1
          path: build/karpenter
      - uses: ./.github/actions/prepare
      - name: Put the policy beside the CRDs
        working-directory: build/karpenter
        run: >-
          python3 ../../.github/controller_policy.py
          < website/content/en/preview/getting-started/getting-started-with-karpenter/cloudformation.yaml
          > pkg/apis/controller-policy.json
      - run: HELM_CHARTS=pull KARPENTER_CRDS=$PWD/build/karpenter/pkg/apis/crds .ci/run

  etcd:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        etcd: [3.5.36, 3.6.16, 3.7.2]
    container:
      image: node:22-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .github/download_etcd.sh ${{ matrix.etcd }}
      - run: ETCD_BIN=$PWD/build/etcd/${{ matrix.etcd }} ARGS=tests/etcd .ci/run test drills

  upgrade:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: node:22-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .github/download_etcd.sh 3.5.36 3.6.16 3.7.2
      - run: |
          etcd=$PWD/build/etcd
          ETCD_UPGRADE_BINS=$etcd/3.5.36:$etcd/3.6.16:$etcd/3.7.2 .ci/run upgrade

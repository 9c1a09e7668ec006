name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/test

  slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      NEWT_SLOW_TESTS: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/test tests/deploy/test_chart.py tests/deploy/test_pods.py tests/chaos/test_cut_off.py

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      DOCKER_HOST: unix:///var/run/docker.sock
      NEWT_SLOW_TESTS: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Fail here if there is no engine, since the tests would only skip
        run: docker info && docker compose version
      - run: scripts/test tests/deploy/test_stack.py -k "not processes" -v -rs

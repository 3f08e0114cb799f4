#!/bin/bash
# `sudo make demo`: from a fresh machine to a profile of it.
set -euo pipefail
# shellcheck source=scripts/as-root.sh
. "$(dirname "$0")/as-root.sh"
enter_as_root demo

scripts/install-packages.sh --build
echo "Building wick"
build all build/workloads/split

echo "Profiling the whole host for 5 seconds, with a small program running in case it is idle"
build/workloads/split 60000 &
workload=$!
status=0
build/wick record -d 5s -o build/demo.pb.gz || status=$?
kill "$workload"
[ "$status" = 0 ] || exit "$status"
build/wick report --group-by comm -o build/demo.html build/demo.pb.gz
echo "To see more: build/wick report build/demo.pb.gz, or build/wick serve build/demo.pb.gz"
echo "Its flame graph, for any browser: file://$PWD/build/demo.html"

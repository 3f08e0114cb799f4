#!/bin/bash
# build.sh GO DIRECTORY: build the workload in every way. CC and GOARCH are passed on.
set -euo pipefail

go=$1
out=$(realpath -m "$2")
cd "$(dirname "$0")"
unset GOROOT
export CC=${CC:-gcc} CGO_CFLAGS='-O2 -g -fomit-frame-pointer' GOFLAGS=-buildvcs=false

CGO_ENABLED=0 "$go" build -o "$out/go-plain"
CGO_ENABLED=0 "$go" build -o "$out/go-pie-stripped" -buildmode=pie -ldflags='-s -w'
export CGO_ENABLED=1
"$go" build -o "$out/go-cgo" -ldflags=-w
"$go" build -o "$out/go-cgo-stripped" -buildmode=pie -ldflags='-s -w'
"$go" build -o "$out/libgo-stacks.so" -buildmode=c-shared -ldflags=-w
# shellcheck disable=SC2016 # $ORIGIN is the loader's
$CC -O2 -o "$out/go-library" host/host.c -L"$out" -lgo-stacks -Wl,-rpath,'$ORIGIN'

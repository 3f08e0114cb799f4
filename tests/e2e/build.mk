# One static test binary per architecture, so that VM guests run the very same tests.
E2E_TESTS := $(BUILD)/e2e.test

.PHONY: e2e-tests run-e2e
e2e-tests: $(E2E_TESTS)

# sudo make run-e2e [TESTS=REGEXP]. Many tests mostly wait, so one more runs than there are CPUs.
run-e2e: all workloads $(E2E_TESTS)
	cd tests/e2e && WICK_BUILD=$(abspath $(BUILD)) $(abspath $(E2E_TESTS)) -test.v -test.timeout 40m \
		-test.parallel $$(($$(nproc) + 1)) -test.run '$(value TESTS)'

$(E2E_TESTS): $(wildcard tests/e2e/*.go) tests/e2e/go.mod tests/e2e/go.sum
	@mkdir -p $(@D)
	cd tests/e2e && CGO_ENABLED=0 GOARCH=$(DEBIAN_ARCH) go test -c -vet=off -ldflags=-w -o $(abspath $@)

# sudo make soak [SOAK=30m]
SOAK ?= 30m
.PHONY: soak
soak:
	WICK_SOAK=$(SOAK) $(MAKE) run-e2e TESTS='^TestSoak'

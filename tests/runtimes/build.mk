# sudo make test-runtimes [RUNTIMES="go python java node"] [TESTS=REGEXP]
.PHONY: test-runtimes
test-runtimes:
	@RUNTIMES='$(RUNTIMES)' tests/runtimes/with-versions.sh \
		$(MAKE) --no-print-directory run-e2e TESTS='$(or $(value TESTS),^TestRuntime)'

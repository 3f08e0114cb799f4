# `make bench` runs every benchmark, one after another. To add one, give it a bench-NAME target
# and add `BENCHES += NAME`. docs/performance.md describes them.
PYTHON ?= python3
RUN_BENCH = WICK=$(abspath $(BUILD)/wick) $(PYTHON)

.PHONY: bench
bench:
	@set -e; for name in $(BENCHES); do $(MAKE) --no-print-directory bench-$$name; done

BENCHES += overhead
BENCH_PROGRAMS := $(patsubst tests/bench/programs/%.c,$(BUILD)/bench/%,$(wildcard tests/bench/programs/*.c))

.PHONY: bench-overhead
bench-overhead: $(BUILD)/wick $(BENCH_PROGRAMS) $(BUILD)/bench/receiver $(BUILD)/bench/service
	$(RUN_BENCH) tests/bench/overhead.py $(BENCH_ARGS)

BENCHES += kinds

.PHONY: bench-kinds
bench-kinds: $(BUILD)/wick $(BENCH_PROGRAMS)
	$(RUN_BENCH) tests/bench/kinds.py $(BENCH_ARGS)

$(BENCH_PROGRAMS): $(BUILD)/bench/%: tests/bench/programs/%.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -fomit-frame-pointer -o $@ $<

$(BUILD)/bench/receiver: $(wildcard tests/bench/receiver/*)
$(BUILD)/bench/service: $(wildcard tests/bench/programs/service/*)
$(BUILD)/bench/receiver $(BUILD)/bench/service:
	cd $(<D) && CGO_ENABLED=0 go build -buildvcs=false -o $(abspath $@)

WORKLOAD := $(BUILD)/fixtures/workload
E2E_TESTS ?= $(wildcard tests/e2e/*.test.js)
# The tests spend most of their time waiting, so each core can serve two files at once.
E2E_JOBS ?= $(shell echo $$((2 * $$(nproc))))

# Loading the probe takes root. PATH is kept for a Node that is installed in the user's home.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo) env "PATH=$$PATH"
# A sub-make, because what it builds needs the packages that scripts/setup has just installed.
MAKE_PARALLEL = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# Debian 12 and Ubuntu 24.04 ship Node 18, where globals that the inspector uses are behind flags.
NODE_18_ENV = $(if $(filter v18.%,$(shell node --version)), \
	NODE_OPTIONS='--experimental-global-customevent --experimental-global-webcrypto')

.PHONY: test test-e2e fixtures

test:
	@scripts/setup test
	+@$(MAKE_PARALLEL) all fixtures unit-tests
	@$(MAKE) --no-print-directory test-unit
	@$(MAKE) --no-print-directory test-e2e

test-e2e: all fixtures
	$(AS_ROOT) FORKFENCE=$(BUILD)/forkfence WORKLOAD=$(WORKLOAD) $(NODE_18_ENV) \
		node --test --test-concurrency=$(E2E_JOBS) --test-reporter=spec $(E2E_TESTS)

fixtures: $(addprefix $(BUILD)/fixtures/,workload writer forking-server enrol loaded census soak-server shell-server)

$(WORKLOAD): tests/fixtures/workload.h tests/fixtures/workload-memory.h
$(BUILD)/fixtures/census: bpf/contract.h
$(BUILD)/fixtures/soak-server $(BUILD)/fixtures/shell-server: tests/fixtures/small-server.h

# Static, so that it also runs in a guest that has no libraries.
$(BUILD)/fixtures/%: tests/fixtures/%.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -Wno-unused-parameter -O2 -static -pthread $< -o $@

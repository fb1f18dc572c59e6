CALLS ?= 1000000
SEED ?= 1

.PHONY: soak soak-asan

soak: SOAKED := $(BUILD)/forkfence
soak-asan: SOAKED := $(BUILD)/asan/forkfence
soak soak-asan:
	@scripts/setup test
	+@$(MAKE_PARALLEL) -s $(SOAKED) fixtures
	@$(AS_ROOT) FORKFENCE=$(SOAKED) WORKLOAD=$(WORKLOAD) node tests/soak/run.js $(CALLS) $(SEED) $(MINUTES)

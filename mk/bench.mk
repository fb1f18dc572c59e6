BENCH_PROGRAMS := $(patsubst tests/bench/%.c,$(BUILD)/bench/%,$(wildcard tests/bench/*.c))
BENCH_IN_GUEST := $(findstring watchers,$(ONLY))$(findstring cgroup,$(ONLY))

.PHONY: bench

bench:
	@scripts/setup test $(if $(BENCH_IN_GUEST),guest) $(findstring watchers,$(ONLY))
	+@$(MAKE_PARALLEL) -s all $(WORKLOAD) $(BENCH_PROGRAMS) $(if $(BENCH_IN_GUEST),guest-fixtures)
	@$(AS_ROOT) FORKFENCE=$(BUILD)/forkfence WORKLOAD=$(WORKLOAD) BENCH_PROGRAMS=$(BUILD)/bench \
		node tests/bench/run.js $(ONLY)

$(BUILD)/bench/%: tests/bench/%.c $(wildcard tests/bench/lib/*.h)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 $(BENCH_LDFLAGS) $< -o $@

# Ten thousand of it must be small.
$(BUILD)/bench/server: BENCH_LDFLAGS := -static

$(BUILD)/bench/policy: $(BUILD)/obj/tests/bench/policy.o $(OBJECTS)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $^ $(USER_LIBS) -o $@

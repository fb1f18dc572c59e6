FUZZ_TARGETS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 600
FUZZ_RUNS := 5000
FUZZ_SEEDS_profile := user/profile/agents
FUZZ_SEEDS_fence := tests/fuzz/seeds/policy/host-rules.yaml
FUZZ_SEEDS_history := tests/fuzz/seeds/log/.
FUZZ_SEEDS_policy := policies tests/fixtures/shop.yaml

.PHONY: fuzz test-fuzz fuzzers

$(BUILD)/fuzz/%.o: %.c | dependencies
	@mkdir -p $(@D)
	@$(CLANG) $(USER_FLAGS) -Wno-unused-variable -Wno-missing-field-initializers $(SANITIZE) -fsanitize=fuzzer-no-link \
		-MMD -MP -c $< -o $@

$(BUILD)/fuzz/libforkfence.a: $(patsubst %.c,$(BUILD)/fuzz/%.o,$(SOURCES) tests/fuzz/rig.c)
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/fuzz/user/probe/object.o: $(BUILD)/obj/user/probe/object.o

$(BUILD)/fuzz/%_fuzz: $(BUILD)/fuzz/tests/fuzz/%_fuzz.o $(BUILD)/fuzz/libforkfence.a
	@$(CLANG) $(SANITIZE) -fsanitize=fuzzer $^ $(USER_LIBS) -o $@

fuzzers: $(FUZZ_TARGETS:%=$(BUILD)/fuzz/%_fuzz)

fuzz: FUZZ_FLAGS = -max_total_time=$(FUZZ_SECONDS)
test-fuzz: FUZZ_FLAGS = -seed=1 -runs=$(FUZZ_RUNS)
fuzz test-fuzz:
	@scripts/setup fuzz
	+@$(MAKE_PARALLEL) fuzzers
	+@$(MAKE) --no-print-directory -k FUZZ_FLAGS='$(FUZZ_FLAGS)' $(FUZZ_TARGETS:%=fuzz/%)

# What a run finds stays in its corpus for the next, and an input that fails is saved beside its log.
fuzz/%: $(BUILD)/fuzz/%_fuzz
	@mkdir -p $<.corpus
	@cp -r tests/fuzz/seeds/$*/. $(FUZZ_SEEDS_$*) $<.corpus
	@$< $(FUZZ_FLAGS) -max_len=4096 -timeout=20 -artifact_prefix=$<. $<.corpus >$<.log 2>&1 || \
		{ tail -n 60 $<.log; exit 1; }
	@echo "fuzz: $*: $$(tail -n 1 $<.log)"

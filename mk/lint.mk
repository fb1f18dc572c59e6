.PHONY: lint

lint:
	@scripts/setup lint
	+@$(MAKE_PARALLEL) -s all
	scripts/check-layers $(BUILD)/obj
	scripts/lint

# The analyzer spends most of its time on the few functions whose paths it can never exhaust.
TIDY_FLAGS := -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=50000

# scripts/lint asks for tidy/FILE, so that clang-tidy sees each file with the flags that compile it.
tidy/bpf/%.c:
	@clang-tidy --quiet bpf/$*.c -- $(BPF_FLAGS) $(TIDY_FLAGS)

tidy/tests/fixtures/%.c: WARNINGS += -Wno-unused-parameter

tidy/%.c:
	@clang-tidy --quiet $*.c -- $(USER_FLAGS) $(TIDY_FLAGS)

.PHONY: lint

lint:
	@scripts/setup lint
	scripts/lint

# scripts/lint asks for tidy/FILE, so that clang-tidy sees each file with the flags that compile it.
tidy/bpf/%.c:
	@clang-tidy --quiet bpf/$*.c -- $(BPF_FLAGS) -fno-caret-diagnostics

tidy/tests/fixtures/%.c: WARNINGS += -Wno-unused-parameter

tidy/%.c:
	@clang-tidy --quiet $*.c -- $(USER_FLAGS) -fno-caret-diagnostics

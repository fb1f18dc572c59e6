.PHONY: demo

demo:
	@scripts/setup test
	+@$(MAKE_PARALLEL) -s all
	@$(AS_ROOT) FORKFENCE=$(BUILD)/forkfence node scripts/demo/run.js

.PHONY: demo

demo:
	@scripts/setup demo
	+@$(MAKE_PARALLEL) -s all
	@$(AS_ROOT) FORKFENCE=$(BUILD)/forkfence node scripts/demo/run.js

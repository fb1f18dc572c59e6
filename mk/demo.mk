.PHONY: demo

demo:
	@scripts/setup test
	+@$(MAKE_PARALLEL) -s all
	@$(AS_ROOT) FORKFENCE=$(BUILD)/forkfence scripts/demo

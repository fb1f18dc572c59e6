IMAGE := $(BUILD)/forkfence-image.tar

.PHONY: image

image:
	@scripts/setup image
	+@$(MAKE_PARALLEL) $(IMAGE)

$(IMAGE): $(BUILD)/forkfence LICENSE $(wildcard deploy/image/* policies/*)
	@echo "IMAGE $@"
	@rm -rf $(BUILD)/image && deploy/image/root $< $(BUILD)/image
	@deploy/image/pack $(BUILD)/image forkfence:$(VERSION) /usr/bin/forkfence >$@

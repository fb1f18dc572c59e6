GUEST_FIXTURES := $(addprefix $(BUILD)/guest/,forker guest-agent sandbox-server shell-server stream-server writer)
# The longest come first, so that none of them is left to run alone at the end.
LONG_GUEST_TESTS := $(addprefix tests/guest/,systemd.test.js debian-13.test.js kernels.test.js)
GUEST_TESTS ?= $(LONG_GUEST_TESTS) $(filter-out $(LONG_GUEST_TESTS),$(wildcard tests/guest/*.test.js))
# A guest has two CPUs, but seldom keeps both busy.
GUEST_JOBS ?= $(shell nproc)

.PHONY: test-guest guest-images guest-fixtures arm64 debian-13

test-guest:
	@scripts/setup guest
	+@$(MAKE_PARALLEL) all guest-fixtures released-packages arm64 debian-13
	+@$(MAKE) --no-print-directory --keep-going --output-sync -j$(GUEST_JOBS) $(GUEST_TESTS:%=in-guest/%)

in-guest/%:
	@FORKFENCE=$(BUILD)/forkfence WORKLOAD=$(WORKLOAD) node --test --test-reporter=spec $*

# A test builds the image that it lacks. This builds them ahead of time.
guest-images:
	@scripts/setup guest
	+@$(MAKE_PARALLEL) -s $(DEB) arm64 debian-13
	@scripts/guest qemu
	@scripts/guest systemd $(DEB)
	@scripts/guest systemd $(BUILD)/debian-13/$(notdir $(DEB)) 13
	@set -e; for kernel in 6.12 7 6.1-arm64 6.12-arm64; do scripts/guest kernel $$kernel; done

# Every program in $(BUILD)/guest goes into the guests' /usr/local/bin.
guest-fixtures: fixtures $(GUEST_FIXTURES)

$(BUILD)/guest/%: tests/fixtures/%.c $(wildcard tests/fixtures/*.h)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -static -pthread $< -o $@

# Cross-compiles into $(BUILD)/arm64 what the arm64 guests run.
arm64:
	+@sysroot=$$(scripts/guest sysroot) && $(MAKE_PARALLEL) BUILD=$(BUILD)/arm64 BPF_ARCH=arm64 \
		CC="aarch64-linux-gnu-gcc --sysroot=$$sysroot" CLANG="$(CLANG) -idirafter $$sysroot/usr/include/aarch64-linux-gnu" \
		PKG_CONFIG="env PKG_CONFIG_SYSROOT_DIR=$$sysroot \
			PKG_CONFIG_LIBDIR=$$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$$sysroot/usr/share/pkgconfig $(PKG_CONFIG)" \
		all $(patsubst $(BUILD)/%,$(BUILD)/arm64/%,$(WORKLOAD) $(GUEST_FIXTURES))

# Builds the package into $(BUILD)/debian-13, with that release's compilers and libraries.
debian-13:
	@scripts/guest debian-13 $(BUILD)/debian-13 make deb

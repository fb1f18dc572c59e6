VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
CLANG ?= clang
PKG_CONFIG ?= pkg-config

LIBRARIES := hiredis libbpf libcap libcjson libcurl libevent_core libevent_extra libevent_openssl libpcre2-8 libsystemd \
	openssl sqlite3 yaml-0.1 zlib
# Not linked: user/base/library.h loads these when they are first needed.
DEFERRED := curl event_openssl ssl systemd
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# Recursive, so that pkg-config runs only after scripts/setup has installed the libraries.
USER_FLAGS = -std=gnu11 -D_GNU_SOURCE -DFORKFENCE_VERSION='"$(VERSION)"' \
	-DBPF_DIRECTORY='"$(BUILD)"' -Iuser -I. $(WARNINGS) $(SONAMES) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
soname = $(shell readelf -d "$$($(CC) -print-file-name=lib$1.so)" | sed -n 's/.*SONAME.*\[\(.*\)\]/\1/p')
SONAMES = $(eval SONAMES := $(foreach name,$(DEFERRED),-DSONAME_$(name)='"$(call soname,$(name))"'))$(SONAMES)
USER_LIBS = -Wl,--as-needed $(filter-out $(DEFERRED:%=-l%) -lcrypto,$(shell $(PKG_CONFIG) --libs $(LIBRARIES) ncursesw)) \
	-lhttp_parser -ldl -lm -pthread
BPF_ARCH ?= $(subst x86_64,x86,$(subst aarch64,arm64,$(shell uname -m)))
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -std=gnu11 -D__TARGET_ARCH_$(BPF_ARCH) -Wall -Wextra -Werror \
	-Wno-unused-parameter -fdebug-prefix-map=$(CURDIR)=. -idirafter /usr/include/$(shell $(CC) -print-multiarch)

SOURCES := $(sort $(shell find user -mindepth 2 -name "*.c"))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
SANITIZED := $(SOURCES:%.c=$(BUILD)/asan/%.o)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))

.PHONY: all dependencies unit-tests test-unit clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/forkfence

dependencies:
	@{ $(PKG_CONFIG) --exists $(LIBRARIES) ncursesw && command -v $(CC) && command -v $(CLANG) && command -v llvm-strip; } \
		>/dev/null 2>&1 || { echo "A compiler or library is missing: run scripts/setup to install it." >&2; exit 1; }

$(BUILD)/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h) | dependencies
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c $< -o $@
	llvm-strip -g $@

$(BUILD)/probe.bpf.o.plain: $(wildcard bpf/*) | dependencies
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -DWITHOUT_KFUNCS -c bpf/probe.bpf.c -o $@
	llvm-strip -g $@

PACKED_BPF := $(patsubst bpf/%.c,$(BUILD)/%.o.gz,$(wildcard bpf/*.c)) $(BUILD)/probe.bpf.o.plain.gz

$(PACKED_BPF): %.gz: %
	gzip --best --no-name <$< >$@

$(BUILD)/obj/user/probe/object.o $(BUILD)/asan/user/probe/object.o: $(PACKED_BPF)

$(BUILD)/obj/user/daemon/dashboard/listener/page.o $(BUILD)/asan/user/daemon/dashboard/listener/page.o: $(wildcard user/daemon/dashboard/page/*)

# The agents' profiles, in the form that user/profile/builtin.c reads.
$(BUILD)/profiles: user/profile/agents $(wildcard user/profile/agents/*)
	@mkdir -p $(@D)
	@{ for file in $(sort $(wildcard $</*)); do printf '%s\0' "$${file##*/}"; cat "$$file"; printf '\0'; done; printf '\0'; } >$@

$(foreach kind,obj asan fuzz,$(BUILD)/$(kind)/user/profile/builtin.o): $(BUILD)/profiles

$(BUILD)/obj/%.o: %.c | dependencies
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/asan/%.o: %.c | dependencies
	@mkdir -p $(@D)
	@echo "CC $< (sanitized)"
	@$(CC) $(USER_FLAGS) $(SANITIZE) -MMD -MP -c $< -o $@

$(BUILD)/forkfence: $(BUILD)/obj/user/main.o $(OBJECTS)
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(USER_LIBS) -o $@

$(BUILD)/asan/libforkfence.a: $(SANITIZED)
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/asan/forkfence: $(BUILD)/asan/user/main.o $(BUILD)/asan/libforkfence.a
	$(CC) $(SANITIZE) $^ $(USER_LIBS) -o $@

$(BUILD)/unit/%: $(BUILD)/asan/tests/unit/%.o $(BUILD)/asan/libforkfence.a
	@mkdir -p $(@D)
	@$(CC) $(SANITIZE) $^ $(USER_LIBS) -lcmocka -o $@

unit-tests: $(UNIT_TESTS)

test-unit: unit-tests
	@set -e; for test in $(UNIT_TESTS); do $$test; done

clean:
	rm -rf $(BUILD)

include $(wildcard mk/*.mk)
-include $(wildcard $(foreach kind,obj asan fuzz,$(patsubst %.c,$(BUILD)/$(kind)/%.d,user/main.c $(SOURCES))) $(BUILD)/*/tests/*/*.d)

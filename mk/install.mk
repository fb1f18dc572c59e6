BINDIR ?= $(PREFIX)/bin
POLICYDIR ?= $(PREFIX)/share/forkfence/policies
POLICIES := $(notdir $(wildcard policies/*))

.PHONY: install uninstall

install: all
	install -D -m 755 $(BUILD)/forkfence "$(DESTDIR)$(BINDIR)/forkfence"
	install -D -m 644 -t "$(DESTDIR)$(POLICYDIR)" $(addprefix policies/,$(POLICIES))

# Policies that an administrator added stay, and so does their directory.
uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/forkfence" $(foreach name,$(POLICIES),"$(DESTDIR)$(POLICYDIR)/$(name)")
	@for directory in "$(DESTDIR)$(POLICYDIR)" "$(DESTDIR)$(PREFIX)/share/forkfence"; do \
		[ ! -d "$$directory" ] || rmdir --ignore-fail-on-non-empty "$$directory"; done

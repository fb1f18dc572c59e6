BINDIR ?= $(PREFIX)/bin
POLICYDIR ?= $(PREFIX)/share/forkfence/policies
EXAMPLEDIR ?= $(PREFIX)/share/forkfence/examples
MANDIR ?= $(PREFIX)/share/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
BASHDIR ?= $(PREFIX)/share/bash-completion/completions
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
POLICIES := $(notdir $(wildcard policies/*))
EXAMPLES := $(wildcard deploy/examples/*) deploy/prometheus/alerts.yaml deploy/grafana/grafana-dashboard.json

INSTALLED_PAGE = "$(DESTDIR)$(MANDIR)/man1/forkfence.1"
INSTALLED_UNIT = "$(DESTDIR)$(UNITDIR)/forkfence.service"
INSTALLED_BASH = "$(DESTDIR)$(BASHDIR)/forkfence"
INSTALLED_ZSH = "$(DESTDIR)$(ZSHDIR)/_forkfence"
FILL_IN_PATHS = sed -i -e 's|@BINDIR@|$(BINDIR)|' -e 's|@POLICYDIR@|$(POLICYDIR)|' -e 's|@EXAMPLEDIR@|$(EXAMPLEDIR)|'

.PHONY: install uninstall

install: all
	install -D -m 755 $(BUILD)/forkfence "$(DESTDIR)$(BINDIR)/forkfence"
	install -D -m 644 -t "$(DESTDIR)$(POLICYDIR)" $(addprefix policies/,$(POLICIES))
	install -D -m 644 -t "$(DESTDIR)$(EXAMPLEDIR)" $(EXAMPLES)
	install -D -m 644 deploy/completion/forkfence.bash $(INSTALLED_BASH)
	install -D -m 644 deploy/completion/forkfence.zsh $(INSTALLED_ZSH)
	install -D -m 644 deploy/systemd/forkfence.service.in $(INSTALLED_UNIT)
	install -D -m 644 /dev/null $(INSTALLED_PAGE)
	deploy/man/generate $(BUILD)/forkfence >$(INSTALLED_PAGE)
	$(FILL_IN_PATHS) $(INSTALLED_UNIT) $(INSTALLED_PAGE)

# Policies that an administrator added stay, and so does their directory.
uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/forkfence" $(foreach name,$(POLICIES),"$(DESTDIR)$(POLICYDIR)/$(name)")
	rm -f $(foreach name,$(notdir $(EXAMPLES)),"$(DESTDIR)$(EXAMPLEDIR)/$(name)")
	rm -f $(INSTALLED_PAGE) $(INSTALLED_UNIT) $(INSTALLED_BASH) $(INSTALLED_ZSH)
	@for directory in "$(DESTDIR)$(POLICYDIR)" "$(DESTDIR)$(EXAMPLEDIR)" "$(DESTDIR)$(PREFIX)/share/forkfence"; do \
		[ ! -d "$$directory" ] || rmdir --ignore-fail-on-non-empty "$$directory"; done

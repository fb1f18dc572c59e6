K8S_IMAGES := $(addprefix $(BUILD)/k8s/,pause.tar server.tar redis.tar)

.PHONY: test-k8s k8s-images k8s-fixtures

# The namespaces of mcp-server-kubernetes take root. The guest's parts are built first, so that they stay the user's.
test-k8s:
	@scripts/setup test servers guest image
	+@$(MAKE_PARALLEL) k8s-fixtures $(DEB) debian-13
	@set -e; for part in qemu 'kernel 6.1' 'kernel 6.12-trixie' 'systemd $(DEB)' \
		'systemd $(BUILD)/debian-13/$(notdir $(DEB)) 13' kubernetes; do scripts/guest $$part >/dev/null; done
	$(AS_ROOT) "XDG_CACHE_HOME=$${XDG_CACHE_HOME:-$$HOME/.cache}" FORKFENCE=$(BUILD)/forkfence WORKLOAD=$(WORKLOAD) \
		node --test --test-reporter=spec tests/k8s/kubernetes.test.js

# What test-k8s would fetch and pack, but for the parts that it shares with the other tests.
k8s-images:
	@scripts/setup test guest image
	@scripts/guest kubernetes
	+@$(MAKE_PARALLEL) -s $(IMAGE) $(BUILD)/k8s/redis.tar

k8s-fixtures: guest-fixtures $(IMAGE) $(K8S_IMAGES)

$(BUILD)/k8s/pause.tar: $(BUILD)/fixtures/pause deploy/image/pack
	@install -D $< $(@:.tar=)/pause
	@deploy/image/pack $(@:.tar=) pause:test /pause >$@

# Stands in for the user's server, under the name that the manifests give it.
$(BUILD)/k8s/server.tar: $(BUILD)/fixtures/http-shell-server $(BUILD)/fixtures/workload deploy/image/pack
	@install -D -t $(@:.tar=)/bin $(filter $(BUILD)/%,$^) "$$(command -v busybox)"
	@install -d -m 1777 $(@:.tar=)/tmp
	@for name in sh sleep cat kill; do ln -sf busybox $(@:.tar=)/bin/$$name; done
	@deploy/image/pack $(@:.tar=) your-mcp-server:1.0 /bin/http-shell-server >$@

# Under the name redis-server, this program of the package redis-tools is the server.
$(BUILD)/k8s/redis.tar: deploy/image/pack
	@install -D /usr/bin/redis-check-rdb $(@:.tar=)/usr/bin/redis-server
	@cp -L --parents -t $(@:.tar=) $$(ldd /usr/bin/redis-check-rdb | grep -o '/[^ ]*')
	@deploy/image/pack $(@:.tar=) redis:test /usr/bin/redis-server >$@

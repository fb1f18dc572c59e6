# An MCP server behind forkfence, at http://127.0.0.1:8080/mcp. Write the file `tokens` beside this one first.
name: mcp

services:
  forkfence:
    image: forkfence:0.1.0
    command:
      - proxy
      - --listen=0.0.0.0:8080
      - --upstream=http://127.0.0.1:3000/mcp
      - --pid=auto
      - --limit=processes=64,memory=256Mi
      - --tokens=/run/secrets/tokens
      - --audit=/dev/stderr
    ports: ["127.0.0.1:8080:8080"]
    secrets: [tokens]
    # It reaps the orphans of the server's tools.
    init: true
    read_only: true
    cap_drop: [ALL]
    cap_add: [BPF, PERFMON, KILL, SYS_PTRACE]
    security_opt: [no-new-privileges]
    mem_limit: 256m
    restart: unless-stopped

  # It listens on 127.0.0.1:3000, inside forkfence's namespaces, which so outlive its restarts.
  server:
    image: your-mcp-server:1.0
    user: "1000:1000"
    pid: service:forkfence
    network_mode: service:forkfence
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    mem_limit: 512m
    restart: unless-stopped

secrets:
  tokens:
    file: tokens

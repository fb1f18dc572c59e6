fence:
  - {program: /opt/, users: [7]}
  - {program: /opt/mcp/, groups: [a]}
  - {program: /opt/mcp/search, as: server}
  - {program: /bin/sh, users: [root]}
  - pods: {labels: {forkfence: "on"}, namespaces: [agents]}
overrides:
  - {namespaces: [agents], resources: {call: {processes: 4}}}

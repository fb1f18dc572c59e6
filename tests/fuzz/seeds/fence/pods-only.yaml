fence:
  - pods: {labels: {forkfence: "on"}, namespaces: [agents]}
overrides:
  - {namespaces: [agents], resources: {call: {processes: 2}}}

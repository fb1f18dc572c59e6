apiVersion: v2
name: forkfence
description: Holds the processes of AI agents' tool calls to limits, on every node.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"

/** The spec of a pod with only the stand-in server, which passes the `restricted` level of Pod Security. */
export const restrictedServer = () => ({
  terminationGracePeriodSeconds: 1,
  securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: 'RuntimeDefault' } },
  containers: [
    {
      name: 'server',
      image: 'your-mcp-server:1.0',
      args: ['0.0.0.0'],
      resources: { limits: { memory: '256Mi' } },
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    },
  ],
});

// The two pages about Kubernetes, as printed, and the ready policy for Kubernetes, in one boot.
import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { describeGuest } from '../guest/lib/index.js';
import { testChart } from './chart.js';
import { testCompose } from './compose.js';
import { startDebugTarget, testDebug } from './debug.js';
import { Cluster, IMAGE, clusterGuest, composeGuest } from './lib/cluster.js';
import { printed } from './lib/manual.js';
import { testPluginWithoutDaemon } from './plugin.js';
import { testServer } from './server.js';
import { testDaemonSet, testReplicas, testSidecar } from './sidecar.js';

const REDIS = { hostNetwork: true, containers: [{ name: 'redis', image: 'redis:test', args: ['--protected-mode', 'no'] }] };

test('the image is under 30 MB', () => assert.ok(statSync(IMAGE).size < 30e6));

const TOGETHER = { concurrency: true };
const IN_TURN = { concurrency: false };

function testCluster(guest) {
  let cluster;
  // All at once, so that the pods start side by side.
  before(async () => {
    cluster = new Cluster();
    await cluster.connect(guest());
    await Promise.all([
      cluster.output(printed('The privileged sidecar')[0]),
      cluster.output(printed('The DaemonSet')[0]),
      cluster.createPod('redis', REDIS),
      startDebugTarget(cluster),
    ]);
  });
  after(() => cluster?.close());

  describe('forkfence in the cluster', TOGETHER, () => {
    describe('kubectl debug', IN_TURN, () => {
      testDebug(() => cluster);
      testPluginWithoutDaemon(() => cluster);
    });
    describe('a Deployment', IN_TURN, () => {
      describe('the sidecar', () => testSidecar(() => cluster));
      describe('replicas', () => testReplicas(() => cluster));
      describe('the DaemonSet', () => testDaemonSet(() => cluster));
    });
  });
  // Afterwards, because a gate whose client has died waits only 15 s for its destroys.
  describe('Pods as sandboxes', () => testServer(() => cluster));
  describe('the chart', IN_TURN, () => testChart(() => cluster));
}

describeGuest('in a guest', clusterGuest(), (guest) =>
  describe('side by side', TOGETHER, () => {
    describe('Compose', () => testCompose(guest, { isOld: true }));
    describe('Kubernetes', IN_TURN, () => testCluster(guest));
  }),
);

describeGuest("Compose on Debian 13's Docker", composeGuest(), (guest) => testCompose(guest, { isOld: false }));

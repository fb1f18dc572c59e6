import { once } from 'node:events';
import { createServer } from 'node:net';

/** Gives a port of the host's loopback that leads to an address in the guest, which has no network of its own. */
export async function tunnel(guest, host, port) {
  const server = createServer((socket) => {
    const relay = guest.spawn(['busybox', 'nc', host, String(port)]);
    relay.stdout.setEncoding('latin1').on('data', (text) => socket.write(text, 'latin1'));
    relay.closed.then(() => socket.end());
    socket.unref().setNoDelay().pipe(relay.stdin);
    socket.on('error', () => {}).on('close', () => relay.kill());
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return server.address().port;
}

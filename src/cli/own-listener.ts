// How a command reaches a listener of the gateway that its configuration describes.
import { once } from "node:events";
import { request } from "node:http";
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { connect as connectSecurely } from "node:tls";
import { readCertificate } from "../protocols/listening/certificates.ts";
import { hostAndPort, type ListenerOptions } from "../protocols/listening/options.ts";
import { isHashed } from "../protocols/listening/passwords.ts";

export type OwnListener = Pick<ListenerOptions, "host" | "port" | "token" | "users"> & {
  tls?: { cert: string } | undefined;
};

const ownHost = ({ host }: OwnListener) => ({ "0.0.0.0": "127.0.0.1", "::": "::1" })[host] ?? host;

export const ownAddress = (listener: OwnListener) => hostAndPort(ownHost(listener), listener.port);

/** The token, else the first user's password, of those that are not hashed. */
export function ownAccount({ token, users = {} }: OwnListener): { user?: string; secret?: string } {
  if (token !== undefined && !isHashed(token)) return { secret: token };
  const [user, secret] = Object.entries(users).find(([, password]) => !isHashed(password)) ?? [];
  return user === undefined ? {} : { user, secret };
}

function credentials(listener: OwnListener): Record<string, string> {
  const { user, secret } = ownAccount(listener);
  if (secret === undefined) return {};
  const basic = `Basic ${Buffer.from(`${user}:${secret}`).toString("base64")}`;
  return { authorization: user === undefined ? `Bearer ${secret}` : basic };
}

/** The certificate seldom names loopback. So the listener must show the very one that is in its file. */
export async function connectToOwn(listener: OwnListener): Promise<Socket> {
  const place = { host: ownHost(listener), port: listener.port };
  if (!listener.tls) {
    const socket = connect(place);
    await once(socket, "connect");
    return socket;
  }
  const [, wanted] = readCertificate("cert", listener.tls.cert);
  const socket = connectSecurely({ ...place, rejectUnauthorized: false });
  await once(socket, "secureConnect");
  if (Buffer.from(socket.getPeerCertificate()?.raw ?? []).equals(wanted.raw)) return socket;
  socket.destroy();
  throw new Error(`it shows another certificate than the one in ${listener.tls.cert}`);
}

/** Not fetch, which would obey HTTP_PROXY and give up on a long verify. */
export async function callListener(listener: OwnListener, method: string, path: string, body?: string) {
  const socket = listener.tls && (await connectToOwn(listener));
  return await new Promise<{ status: number; text: string }>((resolve, reject) => {
    const options = { host: ownHost(listener), port: listener.port, method, path, headers: credentials(listener) };
    const call = request(socket ? { ...options, createConnection: () => socket } : options, (response) => {
      text(response).then((text) => resolve({ status: response.statusCode ?? 0, text }), reject);
    });
    call.on("error", reject).end(body);
  }).finally(() => socket?.destroy());
}

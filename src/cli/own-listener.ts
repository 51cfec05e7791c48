// How a command reaches a listener of the gateway that its configuration describes.
import { request } from "node:http";
import { hostAndPort, type ListenerOptions } from "../config/listener.ts";

export const ownHost = ({ host }: ListenerOptions) => ({ "0.0.0.0": "127.0.0.1", "::": "::1" })[host] ?? host;

export const ownAddress = (listener: ListenerOptions) => hostAndPort(ownHost(listener), listener.port);

export function credentials({ token, users = {} }: ListenerOptions): Record<string, string> {
  const [user] = Object.entries(users);
  if (token !== undefined) return { authorization: `Bearer ${token}` };
  return user ? { authorization: `Basic ${Buffer.from(user.join(":")).toString("base64")}` } : {};
}

/** Not fetch, which would obey HTTP_PROXY and give up on a long verify. */
export function callListener(listener: ListenerOptions, method: string, path: string, body?: string) {
  return new Promise<{ status: number; text: string }>((resolve, reject) => {
    const options = { host: ownHost(listener), port: listener.port, method, path, headers: credentials(listener) };
    const call = request(options, (response) => {
      const chunks: Buffer[] = [];
      response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
      response.on("end", () => resolve({ status: response.statusCode ?? 0, text: Buffer.concat(chunks).toString() }));
    });
    call.on("error", reject).end(body);
  });
}

import { STATUS_CODES } from "node:http";
import { systemClock } from "../../base/clock.ts";
import { withDeadline } from "../../base/deadline.ts";
import type { Gathered, Poller, PollerContext } from "../../contracts/polling.ts";
import { LoggedInClient } from "../../protocols/http/auth.ts";
import type { HttpReply } from "../../protocols/http/client.ts";
import type { HttpPollOptions } from "./options.ts";

const NO_CONTENT = 204;

function failure({ status, headers: { location } }: HttpReply): Error {
  const hint = status === 401 || status === 403 ? ": check the login" : location ? `: it points to ${location}` : "";
  return new Error(`the server answered ${status} ${STATUS_CODES[status] ?? ""}${hint}`);
}

export function openHttpPoll(options: HttpPollOptions, { baseFolder }: PollerContext): Poller {
  const { url, maxBodyBytes } = options;
  const { hostname, pathname } = new URL(url);
  const client = new LoggedInClient(options, baseFolder);
  const closing = new AbortController();

  async function read(): Promise<Gathered> {
    const reply = await withDeadline(systemClock, options.timeout, closing.signal, (signal) =>
      client.send({ method: "GET", url, maxReplyBytes: maxBodyBytes }, signal),
    );
    const { status, headers, body } = reply;
    if (status >= 300) throw failure(reply);
    if (body.length > maxBodyBytes) throw new Error(`the reply is longer than ${maxBodyBytes} bytes ("maxBodyBytes")`);
    if (status === NO_CONTENT) return {};
    const type = headers["content-type"];
    // Without the query, which may hold a key, and whose `i` and `t` the formats would take for an id and a time.
    return {
      message: {
        kind: "path",
        address: pathname,
        body,
        clientId: hostname,
        headers: type ? { "content-type": type } : {},
      },
    };
  }

  return {
    address: url,
    devices: [{ name: hostname, everyMs: options.every, read }],
    async close() {
      closing.abort(new Error("the source is stopping"));
      client.close();
    },
  };
}

// Turns a request into a message, and what became of it into a reply.
import { type Context, Hono } from "hono";
import { admits, hasCredentials, httpCredentials } from "../../config/listener.ts";
import { errorText } from "../../errors.ts";
import { Refusal } from "../../formats/message.ts";
import { systemClock, waitAtMost } from "../../runtime/clock.ts";
import { NotAccepting, type SourceContext } from "../source.ts";
import { BodyReader } from "./body.ts";
import type { HttpSourceOptions } from "./options.ts";

const REFUSAL_STATUS = { unreadable: 400, unmatched: 404, tooLarge: 413 } as const;
const RETRY_AFTER = { "retry-after": "5" };
const ROOM_WAIT_MS = 10_000;
const MAY_HOLD_CREDENTIALS = /auth|cookie|token|secret|key|passw|signature|credential|session|jwt/;
/** Orion and other senders made for Cygnus get the empty reply that they know. */
const CYGNUS_PATH = "/notify";

function headersWithoutCredentials(request: Request): Record<string, string> {
  const headers: Record<string, string> = Object.create(null);
  request.headers.forEach((value, name) => {
    if (!MAY_HOLD_CREDENTIALS.test(name)) headers[name] = value;
  });
  return headers;
}

export function createApp(options: HttpSourceOptions, { intake, log }: SourceContext): Hono {
  const bodies = new BodyReader(options.maxBodyBytes);

  /** For what never reaches the intake, which counts its own refusals. */
  function turnAway(c: Context, status: 400 | 401 | 405 | 413, error: string, headers?: Record<string, string>) {
    intake.countRefused(error);
    return c.json({ error }, status, headers);
  }

  /** Leaves the body unread meanwhile. Busy MQTT clients may take the room again first, which must not starve this. */
  async function awaitRoom(): Promise<void> {
    let hasHadRoom = false;
    if (intake.blockedBy === undefined) {
      const room = intake.room().then(() => (hasHadRoom = true));
      await waitAtMost(systemClock, ROOM_WAIT_MS, room);
    }
    if (!hasHadRoom) throw new NotAccepting(intake.blockedBy ?? "too many messages wait for the disk");
  }

  async function receive(c: Context): Promise<Response> {
    const request = c.req.raw;
    const { user, secret } = httpCredentials(hasCredentials(options) ? c.req.header("authorization") : undefined);
    if (!admits(options, user, secret)) {
      const error = secret === undefined ? "the request has no Authorization header" : "the credentials are wrong";
      return turnAway(c, 401, error, { "www-authenticate": options.users ? 'Basic realm="cygnet"' : "Bearer" });
    }
    const address = request.url.slice(request.url.indexOf("/", "http://".length + 1));
    const isQuery = request.method === "GET" && address.includes("?");
    if (request.method !== "POST" && !isQuery) {
      return c.json({ error: `${request.method} sends no reading here: use POST` }, 405, { allow: "POST" });
    }
    if (!intake.hasRoom) await awaitRoom();
    let body: Uint8Array;
    try {
      body = await bodies.read(request);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return turnAway(c, error.kind === "tooLarge" ? 413 : 400, error.message);
    }
    const headers = headersWithoutCredentials(request);
    const stored = intake.offer({ kind: "path", address, body, headers, user });
    const { accepted } = await bodies.holdUntil(body, stored);
    if (isQuery && accepted === 0) return turnAway(c, 400, "the input for this path finds no reading in the query");
    if (isQuery) c.header("cache-control", "no-store");
    return c.req.path === CYGNUS_PATH ? c.body(null, 200) : c.json({ accepted });
  }

  return new Hono().all("*", receive).onError((error, c) => {
    if (error instanceof Refusal) return c.json({ error: error.message }, REFUSAL_STATUS[error.kind]);
    if (error instanceof NotAccepting) return c.json({ error: error.message }, 503, RETRY_AFTER);
    log.warnRarely("request", `cannot handle a request: ${errorText(error)}`);
    return c.json({ error: "the gateway failed on this request; its log says why" }, 500);
  });
}

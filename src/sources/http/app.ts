// Turns a request into a message, and what became of it into a reply.
import { type Context, Hono } from "hono";
import { systemClock, waitAtMost } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import { NotAccepting, type SourceContext } from "../../contracts/source.ts";
import { Refusal } from "../../event/message.ts";
import { admit, httpCredentials, isUnderForeignName } from "../../protocols/listening/access.ts";
import { hasCredentials } from "../../protocols/listening/options.ts";
import { TooManyLogins } from "../../protocols/listening/passwords.ts";
import type { Caller } from "../../protocols/listening/web-server.ts";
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

/** This listener serves no page, so whatever a page sends comes from a foreign one. An image's GET names no origin. */
function comesFromPage(request: Request, headers: Record<string, string>, options: HttpSourceOptions): boolean {
  const isFromPage = headers.origin !== undefined || (headers["sec-fetch-site"] ?? "none") !== "none";
  // A browser adds a password or a certificate by itself, but never a bearer token.
  if (isFromPage) return !(options.token !== undefined && /^bearer /i.test(request.headers.get("authorization") ?? ""));
  return request.method === "GET" && isUnderForeignName(options, URL.parse(request.url));
}

/** `currentOptions` is asked at each request. */
export function createApp(currentOptions: () => HttpSourceOptions, { intake, log }: SourceContext): Hono {
  const bodies = new BodyReader();

  /** For what never reaches the intake, which counts its own refusals. */
  function turnAway(c: Context, status: 400 | 401 | 403 | 405 | 413, error: string, headers?: Record<string, string>) {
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
    const options = currentOptions();
    let user: string | undefined;
    if (hasCredentials(options)) {
      const shown = httpCredentials(c.req.header("authorization"), (c.env as Caller)?.certificate);
      const decision = admit(options, shown);
      const admitted = decision instanceof Promise ? await decision : decision;
      if (!admitted) {
        const missing = `the request has no Authorization header${options.tls?.clientCa ? " and no certificate" : ""}`;
        const error = shown.secret === undefined ? (shown.certificate?.flaw ?? missing) : "the credentials are wrong";
        return turnAway(c, 401, error, { "www-authenticate": options.users ? 'Basic realm="cygnet"' : "Bearer" });
      }
      user = admitted.user;
    }
    const address = request.url.slice(request.url.indexOf("/", "http://".length + 1));
    const isQuery = request.method === "GET" && address.includes("?");
    if (request.method !== "POST" && !isQuery) {
      return c.json({ error: `${request.method} sends no reading here: use POST` }, 405, { allow: "POST" });
    }
    const headers = headersWithoutCredentials(request);
    if (comesFromPage(request, headers, options)) {
      return turnAway(c, 403, "the request comes from a web page, or under another host name, and has no token");
    }
    if (!intake.hasRoom) await awaitRoom();
    let body: Uint8Array;
    try {
      body = await bodies.read(request, options.maxBodyBytes);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return turnAway(c, error.kind === "tooLarge" ? 413 : 400, error.message);
    }
    const stored = intake.offer({ kind: "path", address, body, headers, user });
    const { accepted } = await bodies.holdUntil(body, stored);
    if (isQuery && accepted === 0) return turnAway(c, 400, "the input for this path finds no reading in the query");
    if (isQuery) c.header("cache-control", "no-store");
    return c.req.path === CYGNUS_PATH ? c.body(null, 200) : c.json({ accepted });
  }

  return new Hono().all("*", receive).onError((error, c) => {
    if (error instanceof Refusal) return c.json({ error: error.message }, REFUSAL_STATUS[error.kind]);
    if (error instanceof NotAccepting || error instanceof TooManyLogins)
      return c.json({ error: error.message }, 503, RETRY_AFTER);
    log.warnRarely("request", `cannot handle a request: ${errorText(error)}`);
    return c.json({ error: "the gateway failed on this request; its log says why" }, 500);
  });
}

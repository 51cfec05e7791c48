// Turns a request into a message, and what became of it into a reply.
import { systemClock, waitAtMost } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import { NotAccepting, type SourceContext } from "../../contracts/source.ts";
import { mayHoldCredentials, Refusal } from "../../event/message.ts";
import { admit, httpCredentials, isUnderForeignName } from "../../protocols/listening/access.ts";
import { hasCredentials } from "../../protocols/listening/options.ts";
import { TooManyLogins } from "../../protocols/listening/passwords.ts";
import { type Handler, lengthRequired } from "./connection.ts";
import { influxErrorBody, influxLogins, probeReply, queryReply, WRITTEN, withoutLogin } from "./influxdb.ts";
import type { RequestHead } from "./llhttp.ts";
import { type HttpSourceOptions, speaksInfluxdb, WRITE_PATHS } from "./options.ts";
import { HttpRefusal, type HttpReply, type HttpRequest } from "./request.ts";

const REFUSAL_STATUS = { unreadable: 400, unmatched: 404, tooLarge: 413 } as const;
const RETRY_AFTER = { "retry-after": "5" };
const NO_STORE = { "cache-control": "no-store" };
const ROOM_WAIT_MS = 10_000;
/** Orion and other senders made for Cygnus get the empty reply that they know. */
const CYGNUS_PATH = "/notify";
const INFLUXDB_PATHS = [...WRITE_PATHS, "/query", "/ping", "/health"];
/** A path and query that the URL standard leaves as they are. */
const PLAIN_TARGET = /^(?:\/(?!\.)[\w.~:@,+-]*)+(?:\?[\w.~:@,+&=%/-]*)?$/;

/** The path and query, also of a request to a proxy. */
function addressOf(target: string): string {
  if (PLAIN_TARGET.test(target)) return target;
  const url = URL.parse(target.startsWith("/") ? `http://localhost${target}` : target);
  if (!url) throw new HttpRefusal(400, "the request names no path");
  return url.pathname + url.search + url.hash;
}

let latest: { headers?: object; kept: Record<string, string> } = { kept: {} };

function headersWithoutCredentials({ headers }: RequestHead): Record<string, string> {
  if (headers === latest.headers) return latest.kept;
  const kept: Record<string, string> = Object.create(null);
  for (const name in headers) if (!mayHoldCredentials(name)) kept[name] = headers[name] as string;
  latest = { headers, kept };
  return kept;
}

/** This listener serves no page, so whatever a page sends comes from a foreign one. An image's GET names no origin. */
function comesFromPage({ method, headers }: RequestHead, options: HttpSourceOptions): boolean {
  const isFromPage = headers.origin !== undefined || (headers["sec-fetch-site"] ?? "none") !== "none";
  // A browser adds a password or a certificate by itself, but never a bearer token.
  if (isFromPage) return !(options.token !== undefined && /^bearer /i.test(headers.authorization ?? ""));
  return method === "GET" && isUnderForeignName(options, URL.parse(`http://${headers.host ?? "localhost"}`));
}

/** Gives the user's name. `influxSearch` is the query of a request that may log in as InfluxDB's clients do. */
async function logIn({ head, certificate }: HttpRequest, options: HttpSourceOptions, influxSearch?: string) {
  const shown = httpCredentials(head.headers.authorization, certificate);
  const others = influxSearch === undefined ? [] : influxLogins(influxSearch, shown);
  const logins = shown.secret === undefined && others.length > 0 ? others : [shown, ...others];
  for (const login of logins) {
    const admitted = await admit(options, login);
    if (admitted) return admitted.user;
  }
  const missing = `the request has no Authorization header${options.tls?.clientCa ? " and no certificate" : ""}`;
  const reason = logins[0]?.secret === undefined ? (certificate?.flaw ?? missing) : "the credentials are wrong";
  throw new HttpRefusal(401, reason, { "www-authenticate": options.users ? 'Basic realm="cygnet"' : "Bearer" });
}

/** `currentOptions` is asked at each request. */
export function createHandler(currentOptions: () => HttpSourceOptions, { intake, log }: SourceContext): Handler {
  /** Busy MQTT clients may take the room again first, which must not starve this. */
  async function awaitRoom(): Promise<void> {
    let hasHadRoom = false;
    if (intake.blockedBy === undefined) {
      const room = intake.room().then(() => (hasHadRoom = true));
      await waitAtMost(systemClock, ROOM_WAIT_MS, room);
    }
    if (!hasHadRoom) throw new NotAccepting(intake.blockedBy ?? "too many messages wait for the disk");
  }

  async function answer(request: HttpRequest): Promise<HttpReply> {
    const { head } = request;
    const options = currentOptions();
    let isInflux = false;
    try {
      const address = addressOf(head.target);
      const queryAt = address.indexOf("?");
      const [path, search] = queryAt < 0 ? [address, ""] : [address.slice(0, queryAt), address.slice(queryAt + 1)];
      isInflux = INFLUXDB_PATHS.includes(path) && speaksInfluxdb(options);
      const probe = isInflux && probeReply(path);
      if (probe) return probe;
      const user = hasCredentials(options) ? await logIn(request, options, isInflux ? search : undefined) : undefined;
      const isQuery = head.method === "GET" && queryAt >= 0;
      if (head.method !== "POST" && !isQuery) {
        throw new HttpRefusal(405, `${head.method} sends no reading here: use POST`, { allow: "POST" });
      }
      if (comesFromPage(head, options)) {
        throw new HttpRefusal(403, "the request comes from a web page, or under another host name, and has no token");
      }
      // Its body, if it has one, would be taken for the next request.
      const lacksLength = !isQuery && Number.isNaN(head.statedBytes) && !head.headers["transfer-encoding"];
      if (lacksLength && queryAt < 0) throw lengthRequired();
      const arriving = request.body();
      const body = arriving instanceof Promise ? await arriving : arriving;
      if (isInflux && path === "/query") return queryReply(search, body);
      if (!intake.hasRoom) await awaitRoom();
      const headers = headersWithoutCredentials(head);
      const { accepted } = await intake.offer({
        kind: "path",
        address: isInflux ? withoutLogin(address) : address,
        body,
        headers,
        user,
      });
      if (accepted === 0 && lacksLength) throw lengthRequired();
      if (accepted === 0 && isQuery)
        throw new HttpRefusal(400, "the input for this path finds no reading in the query");
      if (isInflux) return WRITTEN;
      return {
        status: 200,
        body: path === CYGNUS_PATH ? "" : `{"accepted":${accepted}}`,
        headers: isQuery ? NO_STORE : undefined,
      };
    } catch (error) {
      // The intake has counted its own refusals.
      if (error instanceof Refusal)
        return replyTo(new HttpRefusal(REFUSAL_STATUS[error.kind], error.message), isInflux);
      return answerRefusal(refusalFor(error), isInflux);
    }
  }

  function refusalFor(error: unknown): HttpRefusal {
    if (error instanceof HttpRefusal) return error;
    if (error instanceof NotAccepting || error instanceof TooManyLogins)
      return new HttpRefusal(503, error.message, RETRY_AFTER);
    log.warnRarely("request", `cannot handle a request: ${errorText(error)}`);
    return new HttpRefusal(500, "the gateway failed on this request; its log says why");
  }

  function answerRefusal(refusal: HttpRefusal, isInflux = false): HttpReply {
    intake.countRefused(refusal.message);
    return replyTo(refusal, isInflux);
  }

  return { answer, answerRefusal, maxBodyBytes: () => currentOptions().maxBodyBytes };
}

function replyTo(refusal: HttpRefusal, isInflux: boolean): HttpReply {
  const { status, headers, message: error } = refusal;
  return { status, headers, body: isInflux ? influxErrorBody(refusal) : JSON.stringify({ error }) };
}

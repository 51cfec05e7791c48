// One session with a server. It is never mended: after a failure the next poll makes a new one, and subscribes anew.
import { stripVTControlCharacters } from "node:util";
import {
  type ClientSession,
  type ClientSubscription,
  OPCUAClient,
  setErrorLogger,
  setWarningLogger,
  UserTokenType,
} from "node-opcua-client";
import { makePrivateKeyFromPem } from "node-opcua-crypto/web";
import { systemClock, waitAtMost } from "../../base/clock.ts";
import { withDeadline } from "../../base/deadline.ts";
import { errorText } from "../../base/errors.ts";
import { type Identity, ownIdentity, pinnedCertificate } from "./certificates.ts";
import type { OpcuaOptions } from "./options.ts";

// The library prints to standard output. What matters of it comes back as errors, and is shown in status.
setWarningLogger(() => {});
setErrorLogger(() => {});

const GOODBYE_MS = 1000;
/** A server keeps the session of a gateway that was killed for this long, and a PLC has room for only a few. */
const SESSION_TIMEOUT_MS = 30_000;
const LONGEST_PUBLISHING_INTERVAL_MS = 1000;
const KEEP_ALIVE_MS = 5000;

const HINTS: [RegExp, string][] = [
  [/BadUserAccessDenied|BadIdentityToken|user token policy/i, 'check "user" and "password"'],
  [/BadCertificate|BadSecurityChecksFailed/, 'have the server trust the gateway\'s "certificate"'],
  [/find.*end ?point|end ?point must exist/i, 'the server may not offer this "security" and "securityPolicy"'],
];

/** The library's errors run to many lines, with colours. */
function reworded(error: unknown, isSecure: boolean): Error {
  const text = stripVTControlCharacters(errorText(error)).replace(/\s+/g, " ").trim();
  if (text.includes("ECONNREFUSED")) return new Error("cannot connect: the connection was refused");
  const usual = isSecure ? 'check "serverCertificate", and that the server trusts the gateway\'s "certificate"' : "";
  const hint = HINTS.find(([sign]) => sign.test(text))?.[1] ?? usual;
  return new Error(`cannot connect: ${text.slice(0, 200)}${hint && `: ${hint}`}`);
}

function createClient(options: OpcuaOptions, { certificate, key }: Identity, pinned: Buffer | undefined): OPCUAClient {
  const privateKey = makePrivateKeyFromPem(key);
  return OPCUAClient.create({
    applicationName: "cygnet",
    applicationUri: /URI:"?([^,"]+)/.exec(certificate.subjectAltName ?? "")?.[1],
    certificateKeyPairProvider: {
      getCertificate: () => certificate.raw,
      getCertificateChain: () => [certificate.raw],
      getPrivateKey: () => privateKey,
    },
    // The handshake is encrypted to this certificate and checked against it, so no other server can complete it.
    serverCertificate: pinned,
    securityMode: options.security ?? (pinned ? "SignAndEncrypt" : "None"),
    securityPolicy: pinned ? options.securityPolicy : "None",
    // Behind NAT, or with no DNS, a server calls itself by another name than the one that reaches it.
    endpointMustExist: false,
    connectionStrategy: { maxRetry: 0 },
    keepSessionAlive: true,
    requestedSessionTimeout: SESSION_TIMEOUT_MS,
  });
}

export class Connection {
  private subscription: Promise<ClientSubscription> | undefined;
  private readonly ending = new AbortController();
  /** When the subscription last gave a change or a keep-alive. */
  private heardAtMs = Number.POSITIVE_INFINITY;
  private silenceLimitMs = 0;
  private namespaces: Promise<string[]> | undefined;
  private goodbye: Promise<void> | undefined;

  private constructor(
    private readonly client: OPCUAClient,
    private readonly session: ClientSession,
    private readonly options: OpcuaOptions,
  ) {
    client.on("close", () => this.end(new Error("the connection was lost")));
    client.on("connection_lost", () => this.end(new Error("the connection was lost")));
    session.on("session_closed", () => this.end(new Error("the server closed the session")));
  }

  static async open(options: OpcuaOptions, baseFolder: string, closing: AbortSignal): Promise<Connection> {
    const pinned = pinnedCertificate(options, baseFolder)?.raw;
    const client = createClient(options, await ownIdentity(options, baseFolder), pinned);
    const { user: userName, password = "" } = options;
    try {
      return await withDeadline(systemClock, options.timeout, closing, async () => {
        await client.connect(options.url);
        const session = await client.createSession(
          userName === undefined ? undefined : { type: UserTokenType.UserName, userName, password },
        );
        return new Connection(client, session, options);
      });
    } catch (error) {
      await waitAtMost(systemClock, GOODBYE_MS, client.disconnect());
      throw reworded(error, pinned !== undefined);
    }
  }

  /** Why it can't be used any more. A server that lost power closes nothing, and is known only by its silence. */
  failure(): Error | undefined {
    if (systemClock.monotonicMs() - this.heardAtMs > this.silenceLimitMs) {
      this.end(new Error(`timed out: the server has been silent for ${Math.round(this.silenceLimitMs / 1000)}s`));
    }
    return this.ending.signal.reason;
  }

  /** A call that fails or takes too long ends the connection. */
  async call<T>(work: (session: ClientSession) => Promise<T>): Promise<T> {
    try {
      return await withDeadline(systemClock, this.options.timeout, this.ending.signal, () => work(this.session));
    } catch (error) {
      this.end(error);
      throw error;
    }
  }

  /** Turns `nsu=URI` into this session's `ns=NUMBER`, which may change when the server restarts. */
  async resolve(nodeId: string): Promise<string | undefined> {
    const [, uri, rest] = /^nsu=([^;]+);(.*)$/s.exec(nodeId) ?? [];
    if (uri === undefined) return nodeId;
    this.namespaces ??= this.call((session) => session.readNamespaceArray());
    const index = (await this.namespaces).indexOf(uri);
    return index < 0 ? undefined : `ns=${index};${rest}`;
  }

  /** All devices share one. */
  subscribed(): Promise<ClientSubscription> {
    this.subscription ??= this.call(async (session) => {
      const intervalMs = Math.min(this.options.every, LONGEST_PUBLISHING_INTERVAL_MS);
      const keepAliveCount = Math.ceil(Math.min(KEEP_ALIVE_MS, this.options.timeout) / intervalMs);
      const subscription = await session.createSubscription2({
        requestedPublishingInterval: intervalMs,
        requestedMaxKeepAliveCount: keepAliveCount,
        requestedLifetimeCount: Math.max(3 * keepAliveCount, Math.ceil(SESSION_TIMEOUT_MS / intervalMs)),
        maxNotificationsPerPublish: 1000,
        publishingEnabled: true,
      });
      const hear = () => (this.heardAtMs = systemClock.monotonicMs());
      const lose = () => this.end(new Error("the server ended the subscription"));
      subscription.on("keepalive", hear).on("received_notifications", hear);
      subscription.on("terminated", lose).on("status_changed", lose).on("internal_error", lose).on("error", lose);
      this.silenceLimitMs =
        subscription.publishingInterval * (subscription.maxKeepAliveCount + 2) + this.options.timeout;
      hear();
      return subscription;
    });
    return this.subscription;
  }

  end(reason: unknown): void {
    if (this.ending.signal.aborted) return;
    this.ending.abort(reason);
    this.goodbye = waitAtMost(systemClock, GOODBYE_MS, this.session.close()).then(() =>
      waitAtMost(systemClock, GOODBYE_MS, this.client.disconnect()),
    );
  }

  async close(): Promise<void> {
    this.end(new Error("the source is stopping"));
    await this.goodbye;
  }
}

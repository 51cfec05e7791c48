// Opens a connection as psql would for the same URL, except that a certificate is never taken unchecked.

import type { ConnectionOptions } from "node:tls";
import pg from "pg";
import { parseIntoClientConfig } from "pg-connection-string";
import { errorText } from "../../base/errors.ts";
import { currentMeter } from "../../base/meter.ts";
import { readCertificates } from "../../protocols/tls.ts";
import type { PostgresSinkOptions } from "./options.ts";
import { serverName, serverUrls } from "./url.ts";

const NO_TLS = "The server does not support SSL connections";
const UNTRUSTED = /self.signed|unable to (verify|get)|altnames/i;
const ADVICE =
  'cygnet always checks it: name its authority in "tls.ca" or "sslrootcert", and use the host name that it is for';

type Watch = (client: pg.Client) => void;

export class Connector {
  /** The one that answered last comes first. */
  private urls: URL[];

  constructor(
    private readonly options: PostgresSinkOptions,
    private readonly baseFolder: string,
  ) {
    this.urls = serverUrls(options.url);
  }

  /** Of several servers, takes the first that can be written to. */
  async connect(database: string | undefined, watch: Watch): Promise<void> {
    const { urls } = this;
    if (urls.length === 1 && urls[0]) return void (await this.connectTo(urls[0], database, watch));
    const problems: string[] = [];
    for (const url of urls) {
      let client: pg.Client | undefined;
      try {
        client = await this.connectTo(url, database, watch);
        const { rows } = await client.query("SHOW transaction_read_only");
        if (rows[0]?.transaction_read_only !== "off") throw new Error("it is read-only");
        this.urls = [url, ...urls.filter((other) => other !== url)];
        return;
      } catch (error) {
        client?.connection.stream.destroy();
        // Another database may be missing or closed to us, which the caller tells by the error's code.
        if (database !== undefined && error instanceof pg.DatabaseError && /^(3D|42)/.test(error.code ?? ""))
          throw error;
        problems.push(`${serverName(url)}: ${errorText(error)}`);
      }
    }
    throw new Error(problems.join("; "));
  }

  private async connectTo(url: URL, database: string | undefined, watch: Watch): Promise<pg.Client> {
    const config = await this.configOf(url, database);
    async function open(ssl: pg.ClientConfig["ssl"]): Promise<pg.Client> {
      const client = new pg.Client({ ...config, ssl });
      watch(client);
      const connecting = client.connect();
      const [meter, { connection }] = [currentMeter(), client];
      const plain = meter?.watch(connection.stream);
      connection.once("sslconnect", () => meter?.watch(connection.stream, plain));
      await connecting;
      return client;
    }
    try {
      return await open(config.ssl);
    } catch (error) {
      const isOptional = !this.options.tls && /^(prefer|allow)$/.test(url.searchParams.get("sslmode") ?? "");
      if (isOptional && errorText(error) === NO_TLS) return await open(false);
      throw UNTRUSTED.test(errorText(error))
        ? new Error(`the server's certificate: ${errorText(error)}; ${ADVICE}`)
        : error;
    }
  }

  /** It reads the certificate files, so that renewed ones need no restart. */
  private async configOf(given: URL, database: string | undefined): Promise<pg.ClientConfig> {
    const { options } = this;
    const url = new URL(given);
    const { sslmode, sslrootcert } = Object.fromEntries(url.searchParams);
    if (sslrootcert === "system") url.searchParams.delete("sslrootcert");
    // The driver means this by the other modes too, but prints a warning for them.
    if (sslrootcert === "system" || (sslmode && sslmode !== "disable")) url.searchParams.set("sslmode", "verify-full");
    const parsed = parseIntoClientConfig(url.href);
    const ssl = options.tls ? await readCertificates(options.tls, this.baseFolder) : parsed.ssl;
    // Anyone can get a certificate from a public authority, so only one's own makes the name needless.
    const skipsName = sslmode === "verify-ca" && typeof ssl === "object" && ssl.ca;
    const unnamed: ConnectionOptions = { checkServerIdentity: () => undefined };
    const password = options.password ?? parsed.password;
    return {
      application_name: "cygnet",
      keepAlive: true,
      // A server that is down without a word must leave time for the next.
      ...(this.urls.length > 1 && { connectionTimeoutMillis: options.timeout / (this.urls.length + 1) }),
      ...parsed,
      ...(options.user && { user: options.user }),
      ...(password && { password }),
      ...(database && { database }),
      ssl: skipsName ? { ...ssl, ...unnamed } : ssl,
    };
  }
}

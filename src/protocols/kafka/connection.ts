// Connections to a cluster's brokers. The library speaks the protocol; its clients, with their retries, are not used.

import { type Broker, Connection, type ConnectionOptions, parseBroker, ResponseError } from "@platformatic/kafka";
import { errorText } from "../../base/errors.ts";
import { currentMeter } from "../../base/meter.ts";
import { readCertificates } from "../tls.ts";
import type { KafkaConnectionOptions } from "./options.ts";

const MECHANISMS = { plain: "PLAIN", "scram-sha-256": "SCRAM-SHA-256", "scram-sha-512": "SCRAM-SHA-512" } as const;
const REQUESTS_IN_FLIGHT = 32;

/** The library's options for TLS and SASL. Call it for each new connection, so that renewed files need no restart. */
export async function securityOf(
  { tls, sasl }: KafkaConnectionOptions,
  baseFolder: string,
): Promise<ConnectionOptions> {
  return {
    ...(tls && { tls: await readCertificates(tls, baseFolder) }),
    ...(sasl && { sasl: { mechanism: MECHANISMS[sasl.mechanism], username: sasl.user, password: sasl.password } }),
  };
}

/** The library wraps the cause, such as a wrong password, in errors that say little. */
export function kafkaErrorText(error: unknown): string {
  const inner = error instanceof AggregateError ? error.errors[0] : error instanceof Error ? error.cause : undefined;
  const text = errorText(error).replace(/\.$/, "");
  if (!inner) return text;
  return error instanceof AggregateError ? kafkaErrorText(inner) : `${text}: ${kafkaErrorText(inner)}`;
}

/** The library throws a reply that has an error code anywhere in it. This gives the reply, for its codes to be read. */
export async function replyOf<T>(request: Promise<T>): Promise<T> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof ResponseError) return error.response;
    throw error;
  }
}

/** Once closed, it opens nothing more. */
export class Brokers {
  private readonly links = new Map<string, Promise<Connection>>();
  private readonly connections = new Set<Connection>();
  private isClosed = false;

  constructor(
    private readonly options: KafkaConnectionOptions,
    private readonly baseFolder: string,
    private readonly timeoutMs: number,
  ) {}

  /** Whichever of the configured brokers answers first. */
  async any(): Promise<Connection> {
    try {
      return await Promise.any(this.options.brokers.map((address) => this.at(parseBroker(address))));
    } catch (error) {
      throw error instanceof AggregateError ? error.errors[0] : error;
    }
  }

  at({ host, port }: Broker): Promise<Connection> {
    const address = `${host}:${port}`;
    const known = this.links.get(address);
    if (known) return known;
    const forget = () => this.links.get(address) === link && this.links.delete(address);
    const link = this.connect(host, port, forget);
    this.links.set(address, link);
    link.catch(forget);
    return link;
  }

  private async connect(host: string, port: number, forget: () => void): Promise<Connection> {
    const security = await securityOf(this.options, this.baseFolder);
    if (this.isClosed) throw new Error("the connection was given up");
    const timeouts = { connectTimeout: this.timeoutMs, requestTimeout: this.timeoutMs };
    const connection = new Connection(this.options.clientId, {
      ...security,
      ...timeouts,
      maxInflights: REQUESTS_IN_FLIGHT,
    });
    const end = () => {
      forget();
      this.connections.delete(connection);
      connection.socket?.destroy();
    };
    this.connections.add(connection);
    connection.on("error", end).on("close", end);
    try {
      const connecting = connection.connect(host, port);
      if (connection.socket) currentMeter()?.watch(connection.socket);
      await connecting;
      return connection;
    } catch (error) {
      end();
      throw error;
    }
  }

  /** Sends nothing more, and so waits for no dead link. */
  close(): void {
    this.isClosed = true;
    for (const connection of this.connections) {
      void connection.close();
      connection.socket?.destroy();
    }
  }
}

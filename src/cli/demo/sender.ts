// Finds a source that can read the demo fleet's messages, and sends to it as a device would.

import { explainMessage } from "../../admin/explaining.ts";
import { addressFor } from "../../admin/samples.ts";
import { UsageError } from "../../base/errors.ts";
import type { Config } from "../../config/load.ts";
import { inputsOf, sourceDescriptor } from "../../config/sources.ts";
import type { ListenerOptions } from "../../protocols/listening/options.ts";
import { callListener, connectToOwn, ownAccount } from "../own-listener.ts";
import { type DemoDevice, demoDevice } from "./fleet.ts";

export interface Target {
  source: string;
  listener: ListenerOptions;
  kind: "path" | "topic";
  match: string;
}

export interface Sender {
  /** Gives the reason if the gateway turned the reading away. Rejects if the gateway can't be reached. */
  send(device: DemoDevice): Promise<string | undefined>;
  close(): Promise<void>;
}

async function isReadable(config: Config, { source, kind, match }: Target): Promise<boolean> {
  const device = demoDevice(0);
  const message = {
    kind,
    address: addressFor(match, device),
    body: Buffer.from(JSON.stringify(device.read())),
  } as const;
  const explained = await explainMessage(config, new Map(), message, source).catch(() => undefined);
  return message.address.includes(device.entityId) && Boolean(explained?.explanations.length);
}

/** It never publishes to an outside broker, where others would take the readings for real. */
export async function findTarget(config: Config, wanted: string | undefined): Promise<Target> {
  const targets = Object.entries(config.sources).flatMap(([source, options]): Target[] => {
    const { claims, messageKind: kind } = sourceDescriptor(options);
    const listener = claims?.(options).listener;
    if (!listener || (kind !== "path" && kind !== "topic") || source !== (wanted ?? source)) return [];
    return inputsOf(options).map(({ match }) => ({ source, listener, kind, match }));
  });
  const rank = ({ match }: Target) => Number(!match.includes("{entityType}"));
  for (const target of targets.sort((a, b) => rank(a) - rank(b))) if (await isReadable(config, target)) return target;
  throw new UsageError(
    `${wanted === undefined ? "no source can" : `there is no source "${wanted}" that can`} take the demo readings: ` +
      'they need an "http" or "mqtt-listener" source with an input for JSON, such as "site/{entityType}/{entityId}"',
  );
}

function httpSender({ listener, match }: Target): Sender {
  return {
    async send(device) {
      const path = encodeURI(addressFor(match, device));
      const { status, text } = await callListener(listener, "POST", path, JSON.stringify(device.read()));
      return status === 200 ? undefined : `${status} ${text}`;
    },
    async close() {},
  };
}

async function mqttSender({ listener, match }: Target): Promise<Sender> {
  const { logIn } = await import("../../protocols/mqtt/dial.ts");
  const { secret: password, user: username = password && "demo" } = ownAccount(listener);
  const client = await logIn(await connectToOwn(listener), { username, password });
  const failures = new Set<(error: Error) => void>();
  const failAll = () => {
    for (const fail of failures) fail(new Error("the connection was closed"));
  };
  client.on("error", failAll).on("close", failAll);
  return {
    send: (device) =>
      new Promise((resolve, reject) => {
        failures.add(reject);
        if (!client.connected) failAll();
        client.publish(addressFor(match, device), JSON.stringify(device.read()), { qos: 1 }, (error) => {
          failures.delete(reject);
          if (error) reject(error);
          else resolve(undefined);
        });
      }),
    close: () => client.endAsync(true),
  };
}

export async function connect(target: Target): Promise<Sender> {
  return target.kind === "path" ? httpSender(target) : await mqttSender(target);
}

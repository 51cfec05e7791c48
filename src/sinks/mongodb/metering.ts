import type { MongoClient } from "mongodb";
import type { Meter } from "../../base/meter.ts";
import { messageBytes } from "./spliced.ts";

const MESSAGE_HEADER_BYTES = 21;
const HELLO_BYTES = 300;

/** The driver hides its sockets, so this counts the messages that it reports. It needs `monitorCommands`. */
export function meterClient(client: MongoClient, meter: Meter | undefined): MongoClient {
  if (!meter) return client;
  const isSecure = client.options.tls;
  const count = (way: "sent" | "received", message: unknown) =>
    meter.count(way, MESSAGE_HEADER_BYTES + messageBytes(Object(message)), isSecure);
  return client
    .on("serverOpening", () => meter.countConnection(isSecure))
    .on("connectionReady", () => meter.countConnection(isSecure))
    .on("commandStarted", ({ command }) => count("sent", command))
    .on("commandSucceeded", ({ reply }) => count("received", reply))
    .on("commandFailed", ({ failure }) => count("received", { errmsg: failure.message }))
    .on("serverHeartbeatSucceeded", ({ reply, awaited }) => {
      meter.count("sent", HELLO_BYTES, isSecure);
      count("received", reply);
      // A server that pushes its heartbeats is also asked as often, to time the round trip.
      if (awaited) count("received", reply);
    });
}

// Finds the frame that an input's codec is given: that of a LoRaWAN server's uplink, or else the whole body.

import type { Value, ValueObject } from "../../event/event.ts";
import { Refusal } from "../../event/message.ts";
import type { DecodeContext } from "../context.ts";
import { json } from "../json.ts";
import { DONE, type Steps } from "../steps.ts";
import type { Codec } from "./codec.ts";

const UPLINK_SIGN = /^[^\w{]*\{.*"(?:end_device_ids|deviceInfo|devEUI)"\s*:/s;
const BASE64 = /^[\w+/-]*={0,2}$/;
/** What most devices send their readings on. */
const USUAL_PORT = 1;

/** A frame may well look like text, gzip or CBOR, so nothing is guessed of it but that it is not an uplink. */
export function looksLikeUplink(body: Uint8Array): boolean {
  return UPLINK_SIGN.test(Buffer.from(body.buffer, body.byteOffset, body.length).toString("latin1"));
}

function portOf(stated: Value | undefined): number {
  const port = Number(stated);
  if (Number.isInteger(port) && port >= 0 && port <= 255) return port;
  throw new Refusal("the frame's fPort is not a whole number from 0 to 255");
}

/** Undefined for an uplink that carries nothing for the application. */
export function decodeUplink(
  codec: Codec,
  frame: Value | undefined,
  port: Value | undefined,
  recvTimeMs: number,
): ValueObject | undefined {
  if (!frame) return undefined;
  if (typeof frame !== "string" || !BASE64.test(frame)) throw new Refusal("the uplink's frame is not in base64");
  return codec.decode({ bytes: Buffer.from(frame, "base64"), fPort: portOf(port ?? 0), recvTimeMs });
}

/** What the codec gives is read as a JSON message would be, so `fields` and `flatten` apply to it. */
export function readFrame(codec: Codec, captures: readonly string[], context: DecodeContext): Steps {
  const { input, message, query, arrival } = context;
  const port = captures[input.captureNames.indexOf("fPort")] ?? query?.get("fPort") ?? USUAL_PORT;
  const data = codec.decode({ bytes: message.body, fPort: portOf(port), recvTimeMs: arrival.receivedAtMs });
  return json.readDocument?.(data, context, String) ?? DONE;
}

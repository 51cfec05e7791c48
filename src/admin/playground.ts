import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import * as v from "valibot";
import { keyText } from "../base/document/document.ts";
import { validate } from "../base/document/validate.ts";
import { UsageError } from "../base/errors.ts";
import { parseJson } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { exactJson, refuse } from "../protocols/http/request.ts";
import { hasOneAddress, messageEntries, messageOf, ONE_ADDRESS, type WrittenMessage } from "../rules/examples.ts";
import { explainMessage } from "./explaining.ts";

const MOST_BODY_BYTES = 256_000;
const MOST_EVENTS_SHOWN = 100;

export const explainBody = v.strictObject(messageEntries);

function readMessage(text: string): WrittenMessage {
  let value: unknown;
  try {
    value = parseJson(text);
  } catch {
    refuse(400, "the request is not JSON");
  }
  const { output, mistakes = [] } = validate(explainBody, value);
  if (!output) refuse(400, mistakes.map(({ path, text }) => `"${keyText(path)}": ${text}`).join("; "));
  return hasOneAddress(output) ? output : refuse(400, `expected ${ONE_ADDRESS}`);
}

export function playgroundRoutes(gateway: GatewayApi): Hono {
  const limit = bodyLimit({ maxSize: MOST_BODY_BYTES, onError: () => refuse(400, "the body is over 256KB") });
  return new Hono().post("/", limit, async (context) => {
    const written = readMessage(await context.req.text());
    const { config } = gateway;
    const sinks = gateway.sinks.instances();
    try {
      const { source, explanations } = await explainMessage(config, sinks, messageOf(written), written.source);
      const events = explanations.slice(0, MOST_EVENTS_SHOWN);
      return exactJson(context, { source, total: explanations.length, events });
    } catch (error) {
      if (error instanceof UsageError) refuse(400, error.message);
      if (!(error instanceof Refusal)) throw error;
      return context.json({ refused: config.redact(error.message), total: 0, events: [] });
    }
  });
}

import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import * as v from "valibot";
import { UsageError } from "../base/errors.ts";
import { Refusal } from "../event/message.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { exactJson, refuse } from "../protocols/http/request.ts";
import { hasOneAddress, messageEntries, messageOf, ONE_ADDRESS, type WrittenMessage } from "../rules/examples.ts";
import { readBody } from "./body.ts";
import { explainMessage } from "./explaining.ts";

const MOST_BODY_BYTES = 256_000;
const MOST_EVENTS_SHOWN = 100;

export const explainBody = v.strictObject(messageEntries);

function readMessage(text: string): WrittenMessage {
  const output = readBody(explainBody, text);
  return hasOneAddress(output) ? output : refuse(400, `expected ${ONE_ADDRESS}`);
}

export function playgroundRoutes(gateway: GatewayApi): Hono {
  const limit = bodyLimit({ maxSize: MOST_BODY_BYTES, onError: () => refuse(400, "the body is over 256KB") });
  return new Hono().post("/", limit, async (context) => {
    const written = readMessage(await context.req.text());
    const { config } = gateway;
    const sinks = gateway.sinks.instances();
    try {
      const { source, explanations, command } = await explainMessage(config, sinks, messageOf(written), written.source);
      const events = explanations.slice(0, MOST_EVENTS_SHOWN);
      return exactJson(context, { source, command, total: explanations.length, events });
    } catch (error) {
      if (error instanceof UsageError) refuse(400, error.message);
      if (!(error instanceof Refusal)) throw error;
      return context.json({ refused: config.redact(error.message), total: 0, events: [] });
    }
  });
}

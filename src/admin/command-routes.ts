import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { findNodeAtLocation, parseTree } from "jsonc-parser";
import * as v from "valibot";
import { described, lifetime, text } from "../base/options.ts";
import { NotAccepting } from "../event/message.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { refuse } from "../protocols/http/request.ts";
import { isTopicName } from "../protocols/mqtt/topics.ts";
import { readBody } from "./body.ts";
import { callerOf } from "./guard.ts";

const MOST_BODY_BYTES = 2_000_000;
const ID = /^(?!\.\.?$)[^\p{Cc}\p{Cs}]{1,200}$/u;

export const commandBody = v.strictObject({
  id: described(
    "The same id again does nothing. Unset, one is made.",
    v.optional(v.pipe(v.string(), v.regex(ID, "1 to 200 characters"))),
  ),
  site: described(
    "At a hub: the site that is to pass it on.",
    v.optional(v.pipe(text, v.maxLength(200, "a site's name"))),
  ),
  topic: described("The MQTT topic.", v.pipe(v.string(), v.check(isTopicName, 'a topic without "+" or "#"'))),
  payload: described("Text goes as UTF-8, and other JSON exactly as it is written here.", v.optional(v.unknown())),
  payloadBase64: described("Bytes, in place of `payload`.", v.optional(v.pipe(v.string(), v.base64("base64")))),
  expiresIn: described("It is never sent after this long.", lifetime),
});

function payloadOf({ payload, payloadBase64 }: v.InferOutput<typeof commandBody>, json: string): Buffer {
  if ((payload === undefined) === (payloadBase64 === undefined))
    refuse(400, 'expected one of "payload" and "payloadBase64"');
  if (payloadBase64 !== undefined) return Buffer.from(payloadBase64, "base64");
  if (typeof payload === "string") {
    return payload.isWellFormed()
      ? Buffer.from(payload)
      : refuse(400, '"payload" is not Unicode text: use "payloadBase64"');
  }
  // Cut from the request, since writing it anew would turn 1.0 into 1, and could reorder members.
  const tree = parseTree(json);
  const { offset = 0, length = 0 } = (tree && findNodeAtLocation(tree, ["payload"])) ?? {};
  return Buffer.from(json.slice(offset, offset + length));
}

export function commandRoutes(gateway: GatewayApi): Hono {
  async function send(context: Context): Promise<Response> {
    const json = await context.req.text();
    const body = readBody(commandBody, json);
    const { id, site, topic, expiresIn: expiresInMs } = body;
    const request = { id, site, topic, expiresInMs, payload: payloadOf(body, json), sender: callerOf(context) };
    const status = await gateway.commands.submit(request).catch((error: unknown) => {
      throw error instanceof NotAccepting ? refuse(503, error.message) : error;
    });
    if (status.state !== "refused") return context.json({ id: status.id });
    return context.json({ error: `the command is refused: ${status.reason}`, id: status.id }, 403);
  }

  const limit = bodyLimit({ maxSize: MOST_BODY_BYTES, onError: () => refuse(400, "the body is over 2MB") });
  return new Hono().post("/", limit, send).get("/:id", (context) => {
    const id = context.req.param("id");
    return context.json(
      gateway.commands.get(id) ?? refuse(404, `there is no command "${id}", or it has been forgotten`),
    );
  });
}

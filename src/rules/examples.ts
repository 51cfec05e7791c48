// Messages written out as JSON: a rules file's examples, and what the console's playground sends.
import * as v from "valibot";
import { described, text } from "../base/options.ts";
import { stringifyJson } from "../event/json.ts";
import type { Message } from "../event/message.ts";

const optionalText = (description: string) => described(description, v.optional(text));
const names = (description: string) => described(description, v.optional(v.array(text)));

export const messageEntries = {
  topic: optionalText("The MQTT topic that the message arrives on."),
  path: optionalText("Or the HTTP path that it is posted to."),
  file: optionalText("Or its name as a spool file."),
  headers: described("HTTP headers.", v.optional(v.record(text, v.string()), {})),
  source: optionalText("The source that takes it. By default the first with an input that matches."),
  clientId: optionalText("The MQTT client id."),
  user: optionalText("The sender's user name."),
  body: described("Text is sent as it is, and any other value as JSON.", v.unknown()),
};

export type WrittenMessage = v.InferOutput<v.ObjectSchema<typeof messageEntries, undefined>>;

export const ONE_ADDRESS = 'exactly one of "topic", "path" and "file"';

export function hasOneAddress({ topic, path, file }: Partial<WrittenMessage>): boolean {
  return [topic, path, file].filter((address) => address !== undefined).length === 1;
}

export function messageOf({ topic, path, file = "", headers, clientId, user, body }: WrittenMessage): Message {
  return {
    kind: topic !== undefined ? "topic" : path !== undefined ? "path" : "file",
    address: topic ?? path?.replace(/^(?!\/)/, "/") ?? file,
    headers: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
    body: Buffer.from(typeof body === "string" ? body : stringifyJson(body ?? null)),
    clientId,
    user,
  };
}

const expectedEvent = v.strictObject({
  service: optionalText("The event's service."),
  servicePath: optionalText("Its service path."),
  entityId: optionalText("Its entity's id."),
  entityType: optionalText("Its entity's type."),
  time: optionalText("Its time, as events show it."),
  attrs: described("All its attributes, as `{name: value}`.", v.optional(v.record(v.string(), v.unknown()))),
  rules: names("The rules that apply, in order."),
  alarms: names("The alarms whose `raise` is true for it, in any order."),
  to: names("The sinks that get it, in any order. Empty for a dropped event."),
});

export const example = v.pipe(
  v.strictObject({
    name: optionalText("What `cygnet test` calls the example."),
    ...messageEntries,
    expect: described("Its events, in order. Only the keys given are compared.", v.optional(v.array(expectedEvent))),
    refused: optionalText("Or a part of the reason for which the message is refused."),
  }),
  v.check((input) => hasOneAddress(input), ONE_ADDRESS),
  v.check(({ expect, refused }) => (expect === undefined) !== (refused === undefined), 'either "expect" or "refused"'),
);
export type Example = v.InferOutput<typeof example>;

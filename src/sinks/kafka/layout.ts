// Which topics an event goes to, and as what.

import type { Destination } from "../../contracts/sink.ts";
import { forwardedJson } from "../../contracts/via.ts";
import type { Event } from "../../event/event.ts";
import { publicEvent } from "../../event/json.ts";
import { compileBody } from "../event-template.ts";
import { destinationsByTemplate } from "../name-template.ts";
import { jsonText, type Text } from "../text.ts";
import { LONGEST_TOPIC } from "./options.ts";

export interface KafkaLayout {
  destination(event: Event): Destination;
  /** Each topic that the event goes to, with the event as that topic is to see it. */
  sharesOf(event: Event, destination: Destination): (readonly [topic: string, share: Event])[];
  textOf(share: Event, viaStream: string): Text;
}

export function ownLayout(template: string, body: unknown): KafkaLayout {
  const shape = compileBody(body);
  return {
    // Kafka takes topics that differ only by a dot for an underscore to be the same, so a name keeps no dot.
    destination: destinationsByTemplate(template, {
      word: "topic",
      mostBytes: LONGEST_TOPIC,
      forbidden: /[^\w-]/gu,
      reserved: /^__/,
    }),
    sharesOf: (event, { names }) => [[String(names.topic), event]],
    textOf: (event, stream) =>
      shape?.(event) ??
      jsonText(Object.assign(publicEvent(event), { via: { stream, position: event.sequence } }), event, forwardedJson),
  };
}

// Sparkplug B: births declare metrics, and DATA messages refer to them by alias.

import { BoundedCache } from "../../base/cache.ts";
import type { Attribute, Metadata } from "../../event/event.ts";
import { Refusal, type Reply } from "../../event/message.ts";
import type { Instant } from "../../event/time.ts";
import { type DecodeContext, NO_FIELDS, nameText } from "../context.ts";
import { plainAddress } from "../input.ts";
import { checkNesting, quoted } from "../limits.ts";
import { EventList } from "../list.ts";
import type { Steps } from "../steps.ts";
import { instantOf } from "../time/epoch.ts";
import { type Birth, Births, type Definition } from "./births.ts";
import { decodePayload, type Metric, type Payload, rebirthCommand } from "./payload.ts";
import { NAMESPACE, parseTopic, type Topic } from "./topic.ts";
import { DATATYPES, heldValue, propertyValues, repeatedBytes } from "./values.ts";

const NOT_A_READING = /^(?:bdSeq$|Node Control\/|Device Control\/)/;
/** Decoding a metric takes about as long as this much text does. */
const METRIC_WORK_BYTES = 200;
const NEVER = Number.NEGATIVE_INFINITY;
const REBIRTH_INTERVAL_MS = 5000;
const ASKED_NODES_BYTES = 2_000_000;

function definitionOf(metric: Metric, depth = 0): Definition {
  checkNesting(depth);
  const { name = "", alias, datatype, properties, template } = metric;
  const members = template?.metrics.map((item) => [item.name ?? "", definitionOf(item, depth + 1)] as const);
  const unit = properties && nameText(propertyValues(properties).engUnit);
  return { name, alias, datatype, unit, members: members && Object.fromEntries(members) };
}

function attributeOf(name: string, metric: Metric, definition: Definition | undefined): Attribute {
  const attribute: Attribute = { name, value: heldValue(metric, definition) };
  const type = DATATYPES[metric.datatype || definition?.datatype || 0];
  if (type) attribute.type = type;
  const { engUnit = definition?.unit, ...others } = metric.properties ? propertyValues(metric.properties) : {};
  const properties = engUnit === undefined || engUnit === null ? others : { ...others, unitCode: engUnit };
  const metadata = Object.entries(properties).map(([key, value]): Metadata => ({ name: key, value }));
  if (metadata.length > 0) attribute.metadata = metadata;
  return attribute;
}

function timeOf(metric: Metric, payload: Payload, context: DecodeContext): Instant | undefined {
  const epochMs = Number(metric.timestamp ?? 0) || Number(payload.timestamp ?? 0);
  const instant = instantOf(epochMs);
  if (!instant) throw new Refusal(`the Sparkplug timestamp ${epochMs} is impossible: it counts milliseconds`);
  return context.times.ifSet(instant);
}

export class Sparkplug {
  private readonly births: Births;
  private readonly asked = new BoundedCache<{ atMs: number }>(ASKED_NODES_BYTES, 100);

  constructor(state: ReadonlyMap<string, string>) {
    this.births = new Births(state);
  }

  *read(bytes: Uint8Array, context: DecodeContext): Steps {
    const topic = parseTopic(plainAddress(context.message));
    if (!topic) return;
    if (context.arrival.isReplay) return yield* this.readMetrics(decodePayload(bytes), topic, undefined, context);
    const node = `${topic.group}/${topic.node}`;
    const definitions = topic.type.endsWith("BIRTH") ? [] : undefined;
    // Even a birth that can't be read ends the aliases of the one before it.
    if (definitions) this.births.forget(node, topic.device);
    yield* this.readMetrics(decodePayload(bytes), topic, this.births.get(node, topic.device), context, definitions);
    if (definitions) {
      this.births.remember(node, topic.device, definitions);
      if (topic.device === "") this.lastRequest(node).atMs = NEVER;
    }
    context.state = this.births.takeChanges();
  }

  /** Adds what the metrics declare to `definitions`, if that is given. */
  private *readMetrics(
    payload: Payload,
    topic: Topic,
    birth: Birth | undefined,
    context: DecodeContext,
    definitions?: Definition[],
  ): Steps {
    const list = new EventList(context);
    const ownId = [topic.group, topic.node, topic.device].filter(Boolean).join(":");
    const { match, entityId: template } = context.input.options;
    // The default input names an entity by its topic, which would make two of a device's births and its data.
    const entityId = match === "#" && template === "{topic}" ? ownId : context.entityId(NO_FIELDS, ownId);
    const entityType = context.entityType(NO_FIELDS);
    let isEmpty = payload.timestamp === undefined;
    for (const metric of payload.metrics) {
      isEmpty = false;
      definitions?.push(definitionOf(metric));
      if (context.isPauseDue(METRIC_WORK_BYTES)) yield;
      if (!metric.name && metric.alias === undefined) throw new Refusal("a Sparkplug metric has no name and no alias");
      const definition = metric.name ? birth?.byName.get(metric.name) : birth?.byAlias.get(metric.alias);
      const name = metric.name || definition?.name;
      if (metric.template?.isDefinition || NOT_A_READING.test(name ?? "")) continue;
      const isDeclared = definition || metric.datatype || topic.type.endsWith("BIRTH");
      if (!name || !isDeclared) throw this.undeclared(metric, topic, context);
      context.charge(repeatedBytes(metric));
      list.add(entityId, entityType, timeOf(metric, payload, context), attributeOf(name, metric, definition));
    }
    if (isEmpty) throw new Refusal("this is no Sparkplug B payload: it has neither metrics nor a timestamp");
    yield* list.close();
  }

  private undeclared({ name, alias }: Metric, topic: Topic, { arrival }: DecodeContext): Refusal {
    const subject = name ? `the datatype of the Sparkplug metric ${quoted(name)}` : `the Sparkplug alias ${alias}`;
    if (arrival.isReplay) return new Refusal(`${subject} was in a birth that was missed, and no later birth applies`);
    // Asking a node whose birth is at fault would only bring the same birth again.
    const replies = topic.type.endsWith("BIRTH") ? [] : this.rebirthRequest(topic, arrival.receivedAtMs);
    return new Refusal(`${subject} is not in the last birth of its node or device`, "unreadable", replies);
  }

  private lastRequest(node: string): { atMs: number } {
    return this.asked.get(node) ?? this.asked.add(node, { atMs: NEVER });
  }

  private rebirthRequest({ group, node }: Topic, nowMs: number): Reply[] {
    const last = this.lastRequest(`${group}/${node}`);
    if (Math.abs(nowMs - last.atMs) < REBIRTH_INTERVAL_MS) return [];
    last.atMs = nowMs;
    return [{ topic: `${NAMESPACE}/${group}/NCMD/${node}`, body: rebirthCommand(nowMs) }];
  }
}

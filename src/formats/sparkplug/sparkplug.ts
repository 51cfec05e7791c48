// Sparkplug B: births declare metrics, and DATA messages refer to them by alias.
import type { Attribute, Metadata } from "../../event/event.ts";
import { Refusal, type Reply, type StateChange } from "../../event/message.ts";
import type { Instant } from "../../event/time.ts";
import { SPARKPLUG_NAMESPACE } from "../detect.ts";
import { plainAddress } from "../input.ts";
import { checkNesting, quoted } from "../limits.ts";
import { EventList } from "../list.ts";
import { NO_FIELDS, nameText, type Scope } from "../scope.ts";
import { instantOf, UNSET } from "../time/epoch.ts";
import { type Birth, Births, type Definition } from "./births.ts";
import { decodePayload, type Metric, type Payload, rebirthCommand } from "./payload.ts";
import { DATATYPES, heldValue, propertyValues, repeatedBytes } from "./values.ts";

const WITH_READINGS = /^[ND](?:BIRTH|DATA)$/;
const WITHOUT_READINGS = /^[ND](?:DEATH|CMD)$/;
const NOT_A_READING = /^(?:bdSeq$|Node Control\/|Device Control\/)/;
const REBIRTH_INTERVAL_MS = 5000;
const MAX_PENDING_REBIRTHS = 10_000;

interface Topic {
  group: string;
  type: string;
  node: string;
  /** "" for the node itself. */
  device: string;
}

/** Undefined for the messages that hold no readings. */
function parseTopic(address: string): Topic | undefined {
  const levels = address.split("/");
  const start = levels.indexOf(SPARKPLUG_NAMESPACE) + 1;
  const [group = "", type = "", node = "", device = "", ...more] = levels.slice(start);
  if (WITHOUT_READINGS.test(type) || (group === "STATE" && !WITH_READINGS.test(type))) return undefined;
  const isWhole = start > 0 && group && node && more.length === 0 && type.startsWith("D") === (device !== "");
  if (isWhole && WITH_READINGS.test(type)) return { group, type, node, device };
  throw new Refusal(`${quoted(address)} is not a Sparkplug topic: expected spBv1.0/group/type/node[/device]`);
}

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

function timeOf(metric: Metric, payload: Payload): Instant | undefined {
  const epochMs = Number(metric.timestamp ?? 0) || Number(payload.timestamp ?? 0);
  const instant = instantOf(epochMs);
  if (!instant) throw new Refusal(`the Sparkplug timestamp ${epochMs} is impossible: it counts milliseconds`);
  return instant === UNSET ? undefined : instant;
}

export class Sparkplug {
  private readonly births: Births;
  private readonly askedAtMs = new Map<string, number>();

  constructor(state: ReadonlyMap<string, string>) {
    this.births = new Births(state);
  }

  read(bytes: Uint8Array, scope: Scope): StateChange[] | undefined {
    const topic = parseTopic(plainAddress(scope.message));
    if (!topic) return undefined;
    if (scope.arrival.isReplay) {
      this.readMetrics(decodePayload(bytes), topic, undefined, scope);
      return undefined;
    }
    const node = `${topic.group}/${topic.node}`;
    const isBirth = topic.type.endsWith("BIRTH");
    // Even a birth that can't be read ends the aliases of the one before it.
    if (isBirth) this.births.forget(node, topic.device);
    const payload = decodePayload(bytes);
    this.readMetrics(payload, topic, this.births.get(node, topic.device), scope);
    if (isBirth) {
      const definitions = payload.metrics.map((metric) => definitionOf(metric));
      this.births.remember(node, topic.device, definitions);
      if (topic.device === "") this.askedAtMs.delete(node);
    }
    return this.births.takeChanges();
  }

  private readMetrics(payload: Payload, topic: Topic, birth: Birth | undefined, scope: Scope): void {
    const list = new EventList(scope);
    const entityId = scope.entityId(NO_FIELDS, [topic.group, topic.node, topic.device].filter(Boolean).join(":"));
    const entityType = scope.entityType(NO_FIELDS);
    for (const metric of payload.metrics) {
      if (!metric.name && metric.alias === undefined) throw new Refusal("a Sparkplug metric has no name and no alias");
      const definition = metric.name ? birth?.byName.get(metric.name) : birth?.byAlias.get(metric.alias);
      const name = metric.name || definition?.name;
      if (metric.template?.isDefinition || NOT_A_READING.test(name ?? "")) continue;
      const isDeclared = definition || metric.datatype || topic.type.endsWith("BIRTH");
      if (!name || !isDeclared) throw this.undeclared(metric, topic, scope);
      scope.charge(repeatedBytes(metric));
      list.add(entityId, entityType, timeOf(metric, payload), attributeOf(name, metric, definition));
    }
  }

  private undeclared({ name, alias }: Metric, topic: Topic, { arrival }: Scope): Refusal {
    const subject = name ? `the datatype of the Sparkplug metric ${quoted(name)}` : `the Sparkplug alias ${alias}`;
    if (arrival.isReplay) return new Refusal(`${subject} was in a birth that was missed, and no later birth applies`);
    // Asking a node whose birth is at fault would only bring the same birth again.
    const replies = topic.type.endsWith("BIRTH") ? [] : this.rebirthRequest(topic, arrival.receivedAtMs);
    return new Refusal(`${subject} is not in the last birth of its node or device`, "unreadable", replies);
  }

  private rebirthRequest({ group, node }: Topic, nowMs: number): Reply[] {
    const key = `${group}/${node}`;
    if (Math.abs(nowMs - (this.askedAtMs.get(key) ?? Number.POSITIVE_INFINITY)) < REBIRTH_INTERVAL_MS) return [];
    if (this.askedAtMs.size >= MAX_PENDING_REBIRTHS) this.askedAtMs.clear();
    this.askedAtMs.set(key, nowMs);
    return [{ topic: `${SPARKPLUG_NAMESPACE}/${group}/NCMD/${node}`, body: rebirthCommand(nowMs) }];
  }
}

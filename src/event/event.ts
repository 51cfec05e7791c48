import type { Instant } from "./time.ts";

/** JSON, where an integer beyond 2^53 is a bigint. Numbers are finite, and an object may own a `__proto__` member. */
export type Value = null | boolean | number | bigint | string | Value[] | ValueObject;
export interface ValueObject {
  [name: string]: Value;
}

export interface Metadata {
  name: string;
  value: Value;
  type?: string;
}

export interface Attribute {
  name: string;
  value: Value;
  /** Never inferred: it comes from the message or from a rule. */
  type?: string;
  /** Only when it differs from the event's. */
  time?: Instant;
  metadata?: Metadata[];
  /** Set when a rule changed the name or the type. */
  original?: { name: string; type?: string };
  /** The name a rule wanted to give, when another attribute already had it. */
  wantedName?: string;
}

export interface Identity {
  service: string;
  servicePath: string;
  entityId: string;
  entityType: string;
}

export type Kind = Omit<Identity, "entityId">;

export const kindOf = ({ service, servicePath, entityType }: Kind): Kind => ({ service, servicePath, entityType });

export function identityOf({ service, servicePath, entityId, entityType }: Identity): Identity {
  return { service, servicePath, entityId, entityType };
}

export function isSameKind(a: Kind | undefined, b: Kind | undefined): boolean {
  if (!a || !b) return a === b;
  return a.service === b.service && a.servicePath === b.servicePath && a.entityType === b.entityType;
}

/** Within one stream, which is an opaque name, `position` only rises. */
export interface Via {
  stream: string;
  position: number;
}

/** What an event keeps when one cygnet forwards it to another. */
export interface Origin {
  eventId: string;
  gateway: string;
  receivedAt: Instant;
  via?: Via | undefined;
  /** The site that sent it, on a source that keeps sites apart. Its entities are then those of its `gateway` alone. */
  site?: string | undefined;
  /** It left its site ahead of older events. */
  overtook?: boolean | undefined;
}

/** What a format makes of a message. Attribute names are unique within it. */
export interface Reading extends Identity {
  time?: Instant | undefined;
  /** Its `time` was counted from the arrival. */
  isTimeRelative?: boolean | undefined;
  attrs: Attribute[];
  /** Set when a rule changed any part of the identity. */
  original?: Identity | undefined;
  /** Set when another cygnet forwarded it. */
  origin?: Origin | undefined;
  /** It leaves at once, ahead of any backlog. */
  urgent?: true | undefined;
}

/** A reading that the channel has stored. */
export interface Event extends Reading {
  eventId: string;
  gateway: string;
  time: Instant;
  receivedAt: Instant;
  /** Its place in the channel, which rises in the order of delivery. A replay gets a new one, and keeps its id. */
  sequence: number;
  /** What is stored of `origin.overtook`. */
  overtook?: true | undefined;
}

/** Whether a rule has computed an attribute under the name that a renamed one had. */
function reusesOldName(attrs: readonly Attribute[]): boolean {
  if (!attrs.some(({ original }) => original)) return false;
  return new Set(attrs.map(({ name, original }) => original?.name ?? name)).size < attrs.length;
}

/** The reading under the names it had before the rules. Its attributes keep their new ones if two would share a name. */
export function withOriginalNames<T extends Reading>(reading: T): T {
  const keepsNames = reusesOldName(reading.attrs);
  const attrs = reading.attrs.map(({ original, wantedName: _, ...attribute }): Attribute => {
    if (!original || keepsNames) return attribute;
    const { type: _mappedType, ...untyped } = attribute;
    return { ...untyped, ...original };
  });
  return { ...reading, ...reading.original, original: undefined, attrs };
}

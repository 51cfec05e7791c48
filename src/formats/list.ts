import type { Attribute } from "../event/event.ts";
import type { Instant } from "../event/time.ts";
import { attributeBytes, type DecodeContext } from "./context.ts";
import { checkAttributeCount } from "./limits.ts";

/** Gathers single readings into events: one for each entity and time, and a new one when a name comes again. */
export class EventList {
  private readonly open = new Map<string, { attrs: Attribute[]; names: Set<string> }>();

  constructor(private readonly context: DecodeContext) {}

  add(entityId: string, entityType: string, time: Instant | undefined, attribute: Attribute): void {
    const key = `${time} ${entityType.length} ${entityType}${entityId}`;
    const event = this.open.get(key);
    if (event && !event.names.has(attribute.name)) {
      this.context.charge(key.length + attributeBytes(attribute));
      checkAttributeCount(event.attrs.push(attribute));
      event.names.add(attribute.name);
    } else {
      const { attrs } = this.context.add(entityId, entityType, time, [attribute]);
      this.open.set(key, { attrs, names: new Set([attribute.name]) });
    }
  }
}

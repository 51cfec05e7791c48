// What the options of the polling sources share.
import * as v from "valibot";
import { described, duration, text } from "../../base/options.ts";
import type { Identity } from "../../event/event.ts";
import { withLeadingSlash } from "../../event/values.ts";

export const interval = v.pipe(
  duration,
  v.check((ms) => ms >= 10 && ms <= 86_400_000, 'a duration from "10ms" to "1d"'),
);

export function scheduleEntries(timeout: string) {
  return {
    every: described("The time between polls. They fall on its multiples by the clock.", v.optional(interval, "10s")),
    timeout: described("How long to wait for a connection, and for each answer.", v.optional(interval, timeout)),
    maxBackoff: described("The longest that a failing device is left alone.", v.optional(interval, "30s")),
  };
}

export const deviceEntries = {
  entityId: described("The id of the device's events.", text),
  entityType: described("Their entity type.", v.optional(text, "Thing")),
  service: described("Their service.", v.optional(text, "default")),
  servicePath: described("Their service path.", v.optional(v.pipe(text, v.transform(withLeadingSlash)), "/")),
};

const MOST_DEVICES = 1000;

export function deviceList<Device extends v.GenericSchema>(device: Device) {
  const wanted = `from 1 to ${MOST_DEVICES} devices`;
  return v.pipe(v.array(device), v.minLength(1, wanted), v.maxLength(MOST_DEVICES, wanted));
}

/** Names for status: the entity id, with the entry's number in `devices` where several have the same one. */
export function deviceNames(devices: readonly Identity[]): string[] {
  const byId = Map.groupBy(devices, ({ entityId }) => entityId);
  return devices.map(({ entityId }, index) => (byId.get(entityId)?.length === 1 ? entityId : `${entityId}[${index}]`));
}

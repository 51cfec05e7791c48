const DAY_MS = 86_400_000;

export interface Zone {
  /** The instants at which clocks show a local time: two where they went back, the earlier first. */
  instantsOf(localMs: number): [number] | [number, number];
  readonly changesClocks: boolean;
}

export function fixedZone(offsetMs: number): Zone {
  return { instantsOf: (localMs) => [localMs - offsetMs], changesClocks: false };
}

/** Reads `Z`, `UTC`, `+02`, `-0330`, `+02:00` and `GMT-05:00`. NaN for anything else. */
export function offsetMs(text: string): number {
  const parts = /^(?:Z|UTC|GMT)$|^(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d)(?::(\d\d))?)?$/i.exec(text);
  if (!parts) return Number.NaN;
  const [, sign, hours = 0, minutes = 0, seconds = 0] = parts;
  if (Number(hours) > 23) return Number.NaN;
  return (sign === "-" ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

/** Gives the zone's offset, in milliseconds, at any instant. */
export function offsetsOf(timeZone: string): (epochMs: number) => number {
  const fixed = offsetMs(timeZone);
  if (!Number.isNaN(fixed)) return () => fixed;
  return (epochMs) =>
    Temporal.Instant.fromEpochMilliseconds(epochMs).toZonedDateTimeISO(timeZone).offsetNanoseconds / 1e6;
}

function namedZone(name: string): Zone {
  const { timeZoneId } = new Temporal.ZonedDateTime(0n, name);
  // Temporal is slow, and a file's times lie close together. So this keeps the last stretch in which clocks don't change.
  let steady = { fromMs: 0, toMs: 0, offsetMs: 0 };
  return {
    changesClocks: true,
    instantsOf(localMs) {
      if (localMs >= steady.fromMs && localMs < steady.toMs) return [localMs - steady.offsetMs];
      const local = Temporal.Instant.fromEpochMilliseconds(localMs).toZonedDateTimeISO("UTC").toPlainDateTime();
      const first = local.toZonedDateTime(timeZoneId);
      const lastMs = local.toZonedDateTime(timeZoneId, { disambiguation: "later" }).epochMilliseconds;
      const changeMs = (side: "previous" | "next") =>
        first.add({ nanoseconds: 1 }).getTimeZoneTransition(side)?.epochMilliseconds;
      steady = {
        fromMs: (changeMs("previous") ?? Number.NEGATIVE_INFINITY) + DAY_MS,
        toMs: (changeMs("next") ?? Number.POSITIVE_INFINITY) - DAY_MS,
        offsetMs: first.offsetNanoseconds / 1e6,
      };
      return lastMs === first.epochMilliseconds ? [lastMs] : [first.epochMilliseconds, lastMs];
    },
  };
}

/** Throws a RangeError for an unknown name. */
export function zoneOf(name: string): Zone {
  const offset = offsetMs(name);
  return Number.isNaN(offset) ? namedZone(name) : fixedZone(offset);
}

export function isTimeZone(name: string): boolean {
  try {
    zoneOf(name);
    return true;
  } catch {
    return false;
  }
}

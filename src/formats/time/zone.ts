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

/** Gives the zone's offset, in milliseconds, at any instant. For a named zone that is slow. */
export function offsetsOf(timeZone: string): (epochMs: number) => number {
  const fixed = offsetMs(timeZone);
  if (!Number.isNaN(fixed)) return () => fixed;
  const format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  return (epochMs) => offsetMs(format.format(epochMs).replace(/^.* /, ""));
}

function namedZone(timeZone: string): Zone {
  const offsetAt = offsetsOf(timeZone);
  // Asking Intl is slow, and times come in runs of the same day.
  let known = { day: Number.NaN, before: 0, after: 0 };
  return {
    changesClocks: true,
    instantsOf(localMs) {
      const day = Math.floor(localMs / DAY_MS);
      if (day !== known.day) known = { day, before: offsetAt((day - 1) * DAY_MS), after: offsetAt((day + 2) * DAY_MS) };
      const { before, after } = known;
      if (before === after || offsetAt(localMs - after) !== after) return [localMs - before];
      return offsetAt(localMs - before) === before ? [localMs - before, localMs - after] : [localMs - after];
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

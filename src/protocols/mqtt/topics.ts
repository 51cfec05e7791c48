// MQTT's topic names and filters.

export function isTopicName(topic: string): boolean {
  return topic !== "" && !/[#+\0]/.test(topic);
}

export function isFilter(filter: string): boolean {
  const isLevel = (level: string, index: number, levels: string[]) =>
    level === "" || level === "+" || (level === "#" && index === levels.length - 1) || isTopicName(level);
  return filter !== "" && filter.split("/").every(isLevel);
}

/** Allocates nothing, as it runs for each message and subscription. */
export function matches(filter: string, topic: string): boolean {
  if (filter === topic) return true;
  if (topic[0] === "$" && filter[0] !== "$") return false;
  let at = 0;
  for (let index = 0; index < filter.length; index++) {
    const character = filter[index];
    if (character === "#") return true;
    if (character === "+") {
      while (at < topic.length && topic[at] !== "/") at++;
    } else if (character === topic[at]) {
      at++;
    } else {
      // "a/#" matches "a" too.
      return at === topic.length && character === "/" && filter[index + 1] === "#";
    }
  }
  return at === topic.length;
}

/** Whether some topic matches both filters. */
export function overlap(first: string, second: string): boolean {
  // A filter that starts with a wildcard doesn't reach the broker's own topics.
  if (first.startsWith("$") !== second.startsWith("$")) return false;
  const left = first.split("/");
  const right = second.split("/");
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [a, b] = [left[index], right[index]];
    if (a === "#" || b === "#") return true;
    if (a === undefined || b === undefined || (a !== b && a !== "+" && b !== "+")) return false;
  }
  return true;
}

/** Whether `wide` matches every topic that `narrow` does. */
export function covers(wide: string, narrow: string): boolean {
  if (wide.startsWith("$") !== narrow.startsWith("$")) return false;
  const outer = wide.split("/");
  // Every topic has a first level.
  const inner = (narrow === "#" ? "+/#" : narrow).split("/");
  for (const [index, level] of outer.entries()) {
    if (level === "#") return true;
    const other = inner[index];
    if (other === undefined || other === "#" || (level !== "+" && level !== other)) return false;
  }
  return outer.length === inner.length;
}

/** The narrowest filter that takes in two overlapping ones. */
function cover(first: string, second: string): string {
  const left = first.split("/");
  const right = second.split("/");
  const levels: string[] = [];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [a, b] = [left[index], right[index]];
    if (a === "#" || b === "#") return [...levels, "#"].join("/");
    levels.push(a !== undefined && a === b ? a : "+");
  }
  return levels.join("/");
}

/** Filters that take in all the given ones, and of which no two overlap: a broker may send a copy for each match. */
export function disjointFilters(filters: readonly string[]): string[] {
  const result: string[] = [];
  for (let filter of filters) {
    for (;;) {
      const index = result.findIndex((other) => overlap(filter, other));
      if (index < 0) break;
      filter = result.splice(index, 1).reduce(cover, filter);
    }
    result.push(filter);
  }
  return result;
}

// Sinks that write to where one of the gateway's own sources reads.
import type { Mistake } from "../base/document/document.ts";
import { subscriptionFilter } from "../formats/match.ts";
import { isLoopback } from "../protocols/listening/options.ts";
import { covers, overlap } from "../protocols/mqtt/topics.ts";
import type { ConfigOptions } from "./schema.ts";
import { sourceDescriptor } from "./sources.ts";

type Components = Pick<ConfigOptions, "sources" | "sinks">;

const USUAL_PORTS: Record<string, string> = { "mqtt:": "1883", "mqtts:": "8883", "http:": "80", "https:": "443" };

function placeOf(options: object): string | undefined {
  const url = "url" in options ? URL.parse(String(options.url)) : null;
  if (!url?.hostname) return undefined;
  return `${isLoopback(url.hostname) ? "localhost" : url.hostname} ${url.port || USUAL_PORTS[url.protocol]}`;
}

/** By their addresses alone, so it misses one that uses another name for the same machine. */
export function sinksAimedAt({ sources, sinks }: Components, source: string): string[] {
  const options = sources[source];
  const listener = options && sourceDescriptor(options).claims?.(options).listener;
  const places = listener
    ? ["localhost", listener.host].map((host) => `${host} ${listener.port}`)
    : [options && placeOf(options)];
  return Object.entries(sinks)
    .filter(([, sink]) => placeOf(sink) !== undefined && places.includes(placeOf(sink)))
    .map(([name]) => name);
}

/** A running gateway knows its own events by their ids. With a `body` they have none, so that loop is refused here. */
export function loopMistakes(config: Components): Mistake[] {
  return Object.entries(config.sources).flatMap(([source, options]) =>
    sinksAimedAt(config, source).flatMap((name) => {
      const { body, topic } = config.sinks[name] as { body?: unknown; topic?: unknown };
      if (body === undefined || typeof topic !== "string" || !("inputs" in options)) return [];
      const written = subscriptionFilter(topic);
      for (const { match, ignore } of options.inputs ?? []) {
        const read = subscriptionFilter(match);
        if (ignore && covers(read, written)) break;
        if (ignore || !overlap(read, written)) continue;
        const remedy = `put { "match": "${written}", "ignore": true } first among its inputs`;
        return [
          {
            path: ["sinks", name, "topic"],
            text: `a loop: the source "${source}" would store these messages again: ${remedy}`,
          },
        ];
      }
      return [];
    }),
  );
}

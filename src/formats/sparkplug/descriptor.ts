import type { Format } from "../format.ts";
import { subscriptionFilter } from "../match.ts";
import { NAMESPACE } from "./topic.ts";

export const sparkplug: Format = {
  name: "sparkplug",
  fitsAddress: ({ kind, address }) => kind === "topic" && address.startsWith(`${NAMESPACE}/`),
  stateful: {
    mayFit: (match, kind) =>
      kind === "topic" && ["#", "+", NAMESPACE].includes(subscriptionFilter(match).split("/")[0] ?? ""),
    load: async (state) => new (await import("./sparkplug.ts")).Sparkplug(state),
  },
};

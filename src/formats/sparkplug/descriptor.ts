import type { Format } from "../format.ts";
import { subscriptionFilter } from "../match.ts";
import { COMPRESSED, NAMESPACE } from "./topic.ts";

/** No payload starts with it, and most other messages do. */
const OPEN_BRACE = 0x7b;

export const sparkplug: Format = {
  name: "sparkplug",
  uses: ["notBefore", "decimalMark"],
  fitsAddress: ({ kind, address }) => kind === "topic" && address.startsWith(`${NAMESPACE}/`),
  stateful: {
    mayFit: (match, kind) =>
      kind === "topic" && ["#", "+", NAMESPACE].includes(subscriptionFilter(match).split("/")[0] ?? ""),
    isPacked: (body) =>
      body[0] !== OPEN_BRACE && Buffer.from(body.buffer, body.byteOffset, body.length).includes(COMPRESSED),
    load: async (state) => new (await import("./sparkplug.ts")).Sparkplug(state),
  },
};

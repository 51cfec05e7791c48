import { Refusal } from "../../event/message.ts";
import { quoted } from "../limits.ts";

export const NAMESPACE = "spBv1.0";
/** The `uuid` of a payload that holds another, compressed. */
export const COMPRESSED = "SPBV1.0_COMPRESSED";
const WITH_READINGS = /^[ND](?:BIRTH|DATA)$/;
const WITHOUT_READINGS = /^[ND](?:DEATH|CMD)$/;

export interface Topic {
  group: string;
  type: string;
  node: string;
  /** "" for the node itself. */
  device: string;
}

/** Undefined for the messages that hold no readings. */
export function parseTopic(address: string): Topic | undefined {
  const levels = address.split("/");
  const start = levels.indexOf(NAMESPACE) + 1;
  const [group = "", type = "", node = "", device = "", ...more] = levels.slice(start);
  if (WITHOUT_READINGS.test(type) || (group === "STATE" && !WITH_READINGS.test(type))) return undefined;
  const isWhole = start > 0 && group && node && more.length === 0 && type.startsWith("D") === (device !== "");
  if (isWhole && WITH_READINGS.test(type)) return { group, type, node, device };
  throw new Refusal(`${quoted(address)} is not a Sparkplug topic: expected spBv1.0/group/type/node[/device]`);
}

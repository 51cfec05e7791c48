import { hash } from "node:crypto";
import { stringifyJson } from "../event/json.ts";

/** 96 bits: among a million that are remembered, a new one meets its like once in 10^23 times. */
const CHARACTERS = 16;

export function fingerprint(value: unknown): string {
  return hash("sha256", stringifyJson(value), "base64").slice(0, CHARACTERS);
}

import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parse } from "jsonc-parser";
import { decodeText } from "../base/encoding.ts";
import { replicaEnvironment } from "../base/replica.ts";
import { channelOptions } from "../channel/options.ts";
import { validateWithVariables } from "./variables.ts";

/** For a configuration that can't be loaded: where its channel seems to be. */
export function channelPathIn(file: string): string | undefined {
  try {
    const baseFolder = resolve(dirname(file));
    const path: unknown = parse(decodeText(readFileSync(file)))?.channel?.path;
    const { env } = replicaEnvironment(process.env);
    const { output } = validateWithVariables(channelOptions, path ? { path } : {}, { env, baseFolder }, []);
    return output && resolve(baseFolder, output.path);
  } catch {
    return undefined;
  }
}

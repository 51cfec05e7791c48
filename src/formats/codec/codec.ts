// A vendor's decoder, from its file. The sandbox is loaded only when an input names one.
import { statSync } from "node:fs";
import { basename } from "node:path";
import { fileProblem, readText } from "../../base/document/document.ts";
import { errorText, UsageError } from "../../base/errors.ts";
import type { Value, ValueObject } from "../../event/event.ts";
import { isValueObject, stringifyJson } from "../../event/json.ts";
import { CodecFailure } from "../../event/message.ts";
import type { Sandbox } from "./sandbox.ts";

export interface Frame {
  bytes: Uint8Array;
  fPort: number;
  recvTimeMs: number;
}

const MOST_FILE_BYTES = 2_000_000;
/** A LoRaWAN frame has under 256. */
const MOST_FRAME_BYTES = 65_536;
const LONGEST_REASON = 500;

function placeOf(file: string, error: unknown): string {
  const { line } = Object(error);
  return line ? `${file}:${line}` : file;
}

/** Throws a UsageError. */
async function compile(path: string): Promise<Sandbox> {
  const { Sandbox, startEngine } = await import("./sandbox.ts");
  await startEngine();
  try {
    if (statSync(path).size > MOST_FILE_BYTES) throw new Error(`it is larger than ${MOST_FILE_BYTES / 1e6} MB`);
    return new Sandbox(readText(path));
  } catch (error) {
    throw new UsageError(`${placeOf(path, error)}: cannot use the codec: ${fileProblem(error)}`);
  }
}

export class Codec {
  constructor(
    private readonly path: string,
    public sandbox: Sandbox,
  ) {}

  /** Gives the values. Throws a CodecFailure. */
  decode({ bytes, fPort, recvTimeMs }: Frame): ValueObject {
    try {
      if (bytes.length > MOST_FRAME_BYTES) throw new Error(`it is given ${MOST_FRAME_BYTES} bytes at most`);
      const frame = `{"bytes":[${bytes.join(",")}],"fPort":${fPort},"recvTime":${recvTimeMs}}`;
      return dataOf(JSON.parse(this.sandbox.call(frame)));
    } catch (error) {
      const reason = errorText(error).slice(0, LONGEST_REASON);
      throw new CodecFailure(`the codec ${placeOf(basename(this.path), error)} failed: ${reason}`);
    }
  }
}

function dataOf(result: Value): ValueObject {
  const { data, errors } = isValueObject(result) ? result : ({} as ValueObject);
  const reasons = [errors ?? []].flat().filter(Boolean);
  if (reasons.length > 0)
    throw new Error(reasons.map((each) => (typeof each === "string" ? each : stringifyJson(each))).join("; "));
  if (data === undefined || data === null) throw new Error('it returned no "data"');
  return isValueObject(data) ? data : { value: data };
}

/** By path. Every input that names a file shares it, so that a reload reaches them all, and the playground too. */
const codecs = new Map<string, Codec>();

function install(path: string, sandbox: Sandbox): Codec {
  const codec = codecs.get(path) ?? new Codec(path, sandbox);
  if (codec.sandbox !== sandbox) codec.sandbox.dispose();
  codec.sandbox = sandbox;
  codecs.set(path, codec);
  return codec;
}

/** Reads the file only if it is not in use yet. Rejects with a UsageError. */
export async function openCodec(path: string): Promise<Codec> {
  return codecs.get(path) ?? install(path, await compile(path));
}

/** Rejects with a UsageError, and leaves the version in use alone, if the file has a mistake. */
export async function reloadCodec(path: string): Promise<void> {
  install(path, await compile(path));
}

export async function checkCodec(path: string): Promise<void> {
  (await compile(path)).dispose();
}

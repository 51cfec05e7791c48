// The Sparkplug B payload on the wire. The only module that knows the protobuf library.

import protobuf from "protobufjs";
import { errorText } from "../../base/errors.ts";
import { Refusal } from "../../event/message.ts";
import { decompress } from "../text.ts";
import { COMPRESSED } from "./topic.ts";

/** The field numbers of the specification's schema, for the parts that cygnet reads. A Head is a Payload without its metrics. */
const SCHEMA = `syntax = "proto2";
  message Payload {
    optional uint64 timestamp = 1; repeated Metric metrics = 2; optional string uuid = 4; optional bytes body = 5;
  }
  message Head { optional uint64 timestamp = 1; optional string uuid = 4; optional bytes body = 5; }
  message Metric {
    optional string name = 1; optional uint64 alias = 2; optional uint64 timestamp = 3; optional uint32 datatype = 4;
    optional bool isNull = 7; optional PropertySet properties = 9;
    optional uint32 int = 10; optional uint64 long = 11; optional float float = 12; optional double double = 13;
    optional bool boolean = 14; optional string string = 15; optional bytes bytes = 16;
    optional DataSet dataSet = 17; optional Template template = 18;
  }
  message Template { repeated Metric metrics = 2; optional bool isDefinition = 5; }
  message DataSet { repeated string columns = 2; repeated uint32 types = 3; repeated Row rows = 4; }
  message Row { repeated Cell cells = 1; }
  message Cell {
    optional uint32 int = 1; optional uint64 long = 2; optional float float = 3; optional double double = 4;
    optional bool boolean = 5; optional string string = 6;
  }
  message PropertySet { repeated string keys = 1; repeated Property values = 2; }
  message PropertySetList { repeated PropertySet sets = 1; }
  message Property {
    optional uint32 datatype = 1; optional bool isNull = 2;
    optional uint32 int = 3; optional uint64 long = 4; optional float float = 5; optional double double = 6;
    optional bool boolean = 7; optional string string = 8;
    optional PropertySet set = 9; optional PropertySetList setList = 10;
  }`;

const PAYLOAD = protobuf.parse(SCHEMA).root.lookupType("Payload");
const METRIC = PAYLOAD.lookupType("Metric");
const HEAD = PAYLOAD.lookupType("Head");
/** Field 2 of a payload, with a length. */
const METRICS_TAG = (2 << 3) | 2;
const AS_PLAIN = { longs: String, arrays: true };
const BOOLEAN = 11;

/** Anything that carries a value: a metric, a property or a cell. 64-bit integers are decimal text. */
export interface Holder {
  datatype?: number | undefined;
  isNull?: boolean;
  int?: number;
  long?: string;
  float?: number;
  double?: number;
  boolean?: boolean;
  string?: string;
  bytes?: Uint8Array;
  dataSet?: { columns: string[]; types: number[]; rows: { cells: Holder[] }[] };
  template?: { metrics: Metric[]; isDefinition?: boolean };
  set?: PropertySet;
  setList?: { sets: PropertySet[] };
}

export interface PropertySet {
  keys: string[];
  values: Holder[];
}

export interface Metric extends Holder {
  name?: string;
  alias?: string;
  timestamp?: string;
  properties?: PropertySet;
}

export interface Payload {
  timestamp?: string;
  /** Each is decoded only when its turn comes. */
  metrics: Iterable<Metric>;
  uuid?: string;
  body?: Uint8Array;
}

function invalid(error: unknown): Refusal {
  return new Refusal(`invalid Sparkplug B protobuf: ${errorText(error)}`);
}

function* metricsIn(bytes: Uint8Array): Generator<Metric> {
  for (const reader = protobuf.Reader.create(bytes); reader.pos < reader.len; ) {
    let metric: Metric | undefined;
    try {
      const tag = reader.uint32();
      if (tag !== METRICS_TAG) reader.skipType(tag & 7);
      else metric = METRIC.toObject(METRIC.decode(reader, reader.uint32()), AS_PLAIN);
    } catch (error) {
      throw invalid(error);
    }
    if (metric) yield metric;
  }
}

function decodeOnce(bytes: Uint8Array): Payload {
  try {
    return { ...HEAD.toObject(HEAD.decode(bytes), AS_PLAIN), metrics: { [Symbol.iterator]: () => metricsIn(bytes) } };
  } catch (error) {
    throw invalid(error);
  }
}

export function decodePayload(bytes: Uint8Array): Payload {
  const payload = decodeOnce(bytes);
  if (payload.uuid !== COMPRESSED || !payload.body) return payload;
  const algorithm = Iterator.from(payload.metrics)
    .find(({ name }) => name === "algorithm")
    ?.string?.toUpperCase();
  return decodeOnce(decompress(payload.body, algorithm === "GZIP" ? "gzip" : "deflate"));
}

export function rebirthCommand(timestamp: number): Uint8Array {
  const metric = { name: "Node Control/Rebirth", timestamp, datatype: BOOLEAN, boolean: true };
  return PAYLOAD.encode({ timestamp, metrics: [metric] }).finish();
}

import { csv } from "./csv/csv.ts";
import { cygnet } from "./cygnet.ts";
import { form } from "./form.ts";
import type { Format } from "./format.ts";
import { json } from "./json.ts";
import { lineProtocol } from "./line-protocol.ts";
import { chirpstack, ttn } from "./lorawan.ts";
import { ngsi } from "./ngsi/ngsi.ts";
import { senml } from "./senml.ts";
import { sparkplug } from "./sparkplug/descriptor.ts";
import { ultralight } from "./ultralight.ts";
import { bytes, value } from "./value.ts";

/** Where a sign fits several formats, `auto` takes the first. */
export const REGISTRY: readonly Format[] = [
  cygnet,
  ttn,
  chirpstack,
  ngsi,
  senml,
  json,
  lineProtocol,
  value,
  bytes,
  csv,
  ultralight,
  form,
  sparkplug,
];

// Where a Modbus source's devices are, as its `url` says.

export interface SerialSettings {
  path: string;
  baud: number;
  parity: "none" | "even" | "odd";
  stopBits: number;
}

export type Endpoint =
  | { framing: "tcp" | "rtu"; host: string; port: number; serial?: undefined }
  | { framing: "rtu"; serial: SerialSettings };

const USUAL_PORT = 502;
const BAUD_RATES = [300, 600, 1200, 2400, 4800, 9600, 19_200, 38_400, 57_600, 115_200, 230_400, 460_800, 921_600];
const PARITIES = ["none", "even", "odd"] as const;

export const URL_FORMS =
  'a URL such as "tcp://10.0.0.9:502", "rtu+tcp://10.0.0.9:4001" or "rtu:///dev/ttyUSB0?baud=9600"';

function serialSettings({ pathname, searchParams }: URL): SerialSettings {
  const { baud = "9600", parity = "none", stopBits = "1", dataBits = "8", ...rest } = Object.fromEntries(searchParams);
  const knownParity = PARITIES.find((name) => name === parity.toLowerCase() || name[0] === parity.toLowerCase());
  if (Object.keys(rest).length > 0) throw new Error('no settings but "baud", "parity" and "stopBits" after the "?"');
  if (!BAUD_RATES.includes(Number(baud))) throw new Error(`a baud rate of ${BAUD_RATES.join(", ")}`);
  if (!knownParity) throw new Error('a parity of "none", "even" or "odd"');
  if (stopBits !== "1" && stopBits !== "2") throw new Error("1 or 2 stop bits");
  if (dataBits !== "8") throw new Error("8 data bits, as RTU always has");
  return { path: decodeURIComponent(pathname), baud: Number(baud), parity: knownParity, stopBits: Number(stopBits) };
}

/** Throws an error whose text says what would be right. */
export function endpointOf(text: string): Endpoint {
  const url = URL.parse(text);
  if (!url || !["tcp:", "rtu:", "rtu+tcp:"].includes(url.protocol)) throw new Error(URL_FORMS);
  if (url.protocol === "rtu:" && !url.host && url.pathname.length > 1) {
    return { framing: "rtu", serial: serialSettings(url) };
  }
  if (!url.host || url.pathname.length > 1 || url.search || url.username) throw new Error(URL_FORMS);
  const host = url.hostname.replace(/^\[|\]$/g, "");
  return { framing: url.protocol === "tcp:" ? "tcp" : "rtu", host, port: Number(url.port || USUAL_PORT) };
}

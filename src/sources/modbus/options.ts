import * as v from "valibot";
import { errorText } from "../../base/errors.ts";
import { described, duration, text, wholeNumber } from "../../base/options.ts";
import { deviceEntries, deviceList, interval, scheduleEntries } from "../polling/options.ts";
import { ADDRESS_COUNT, BYTE_ORDERS, MOST_REGISTERS, POINT_TYPES, pointMistake, TABLES } from "./points.ts";
import { endpointOf } from "./url.ts";

export const MOST_POINTS = 10_000;
export const COLUMNS = [
  ...TABLES,
  "name",
  "address",
  "table",
  "as",
  "byteOrder",
  "bit",
  "registers",
  "scale",
  "divisor",
  "offset",
] as const;
const NUMBERINGS = ["from-0", "from-1", "modicon"] as const;

const address = v.optional(wholeNumber(0, ADDRESS_COUNT - 1));
const byteOrder = v.picklist(BYTE_ORDERS);
const factor = v.pipe(v.number(), v.finite("a finite number"));

export const pointOptions = v.pipe(
  v.strictObject({
    holding: described("The address of a holding register, as on the wire: from 0.", address),
    input: described("The address of an input register.", address),
    coil: described("The address of a coil.", address),
    discrete: described("The address of a discrete input.", address),
    as: described("What the registers hold. Unset, `u16`.", v.optional(v.picklist(POINT_TYPES))),
    byteOrder: described("Unset, the device's.", v.optional(byteOrder)),
    bit: described("Takes one bit as true or false. 0 is the least significant.", v.optional(wholeNumber(0, 63))),
    registers: described("The length of text, at two bytes a register.", v.optional(wholeNumber(1, MOST_REGISTERS))),
    scale: described("Multiplies the number.", v.optional(v.pipe(factor, v.notValue(0, "a number other than 0")))),
    offset: described("Is added after the scale.", v.optional(factor)),
  }),
  v.check(
    (point) => !pointMistake(point),
    ({ input }) => pointMistake(input) ?? "",
  ),
);

const registerList = v.strictObject({
  file: described("A register list in CSV.", text),
  numbering: described(
    "How it counts addresses: as on the wire, from 1, or with 40001 for the first holding register.",
    v.optional(v.picklist(NUMBERINGS)),
  ),
  table: described("The table of the rows that name none.", v.optional(v.picklist(TABLES))),
  columns: described(
    'Its headings, where they are not the usual ones, as `{"name": "Signal"}`. `""` uses no column for that.',
    v.optional(v.record(v.picklist(COLUMNS), v.string()), {}),
  ),
});
export type RegisterListOptions = v.InferOutput<typeof registerList>;

const deviceOptions = v.pipe(
  v.strictObject({
    unit: described("The unit id, also called the slave address.", v.optional(wholeNumber(0, 255), 1)),
    ...deviceEntries,
    points: described("The values to read, by attribute name.", v.optional(v.record(text, pointOptions), {})),
    pointsFile: described("More points, from a CSV file.", v.optional(v.union([text, registerList]))),
    byteOrder: described(
      "The order in which a number's bytes arrive, where A is the most significant.",
      v.optional(byteOrder, "ABCD"),
    ),
    every: described("Unset, the source's.", v.optional(interval)),
    maxGap: described(
      "Points with up to this many unused registers between them are read in one request.",
      v.optional(wholeNumber(0, MOST_REGISTERS), 16),
    ),
    maxRegisters: described(
      "The most registers to ask for at once.",
      v.optional(wholeNumber(1, MOST_REGISTERS), MOST_REGISTERS),
    ),
  }),
  v.check(
    ({ points, pointsFile }) => !!pointsFile || Object.keys(points).length > 0,
    'some "points" or a "pointsFile"',
  ),
);
export type DeviceOptions = v.InferOutput<typeof deviceOptions>;

const url = v.pipe(
  v.string(),
  v.rawCheck(({ dataset, addIssue }) => {
    try {
      if (dataset.typed) endpointOf(dataset.value);
    } catch (error) {
      addIssue({ message: errorText(error) });
    }
  }),
);

export const modbusOptions = v.pipe(
  v.strictObject({
    type: v.literal("modbus"),
    url: described(
      "`tcp://HOST:502`, `rtu+tcp://HOST:PORT`, or `rtu:///dev/ttyUSB0?baud=9600&parity=none&stopBits=1`.",
      url,
    ),
    ...scheduleEntries("1s"),
    pause: described("A wait before each request, for devices that need one.", v.optional(duration, 0)),
    devices: described("The devices at this URL.", deviceList(deviceOptions)),
  }),
  v.forward(
    v.check(
      ({ url, devices }) => /^tcp:/i.test(url) || devices.every(({ unit }) => unit > 0),
      "units from 1 up: in RTU, 0 is a broadcast, which no device answers",
    ),
    ["devices"],
  ),
);
export type ModbusOptions = v.InferOutput<typeof modbusOptions>;

import { UsageError } from "../../base/errors.ts";
import type { Findings, Poller, PollerContext } from "../../contracts/polling.ts";
import { deviceNames } from "../polling/options.ts";
import { ModbusClient, ModbusException, type Read } from "./client.ts";
import { ModbusDevice } from "./device.ts";
import type { ModbusOptions } from "./options.ts";
import { ADDRESS_COUNT, BYTE_ORDERS, compilePoint, holdsBits, POINT_TYPES, TABLES, type Table } from "./points.ts";
import { loadPoints } from "./register-list.ts";

/** Reads as much as the device allows of the four registers that the widest number takes. */
async function readWidest(read: Read, unit: number, table: Table, address: number, count = 4): Promise<Buffer> {
  try {
    return await read({ unit, table, address, count: Math.min(count, ADDRESS_COUNT - address) });
  } catch (error) {
    if (count === 1 || !(error instanceof ModbusException)) throw error;
    return await readWidest(read, unit, table, address, count / 2);
  }
}

async function showRegister(read: Read, place: string, unit: number): Promise<Findings> {
  const [, name = "holding", digits] = /^(?:([a-z]+):)?(\d+|0x[\da-f]+)$/i.exec(place) ?? [];
  const [table, address] = [TABLES.find((each) => each === name), Number(digits)];
  if (!table || !(address < ADDRESS_COUNT)) {
    throw new UsageError(
      `cannot read --register: expected a table and an address from 0, such as holding:100 or input:0`,
    );
  }
  const data = await readWidest(read, unit, table, address, holdsBits(table) ? 1 : 4);
  if (holdsBits(table)) return [{ as: table, value: compilePoint("", { [table]: address }, "ABCD").read(data, 0) }];
  return POINT_TYPES.flatMap((as) => {
    const registers = as === "text" ? data.length / 2 : undefined;
    const points = BYTE_ORDERS.map((order) => compilePoint(order, { [table]: address, as, registers }, order));
    if (points.some(({ count }) => 2 * count > data.length)) return [];
    return [{ as, ...Object.fromEntries(points.map((point) => [point.name, point.read(data, 0)])) }];
  });
}

export function openModbus(options: ModbusOptions, { baseFolder }: PollerContext): Poller {
  const { points, files } = loadPoints(options.devices, baseFolder);
  const client = new ModbusClient(options);
  const names = deviceNames(options.devices);
  return {
    address: options.url,
    files,
    devices: options.devices.map((each, index) => {
      const device = new ModbusDevice(each, points[index] ?? []);
      return {
        name: names[index] ?? "",
        everyMs: each.every ?? options.every,
        read: () => client.withLine((read) => device.gather(read)),
      };
    }),
    showRegister: (place, unit = options.devices[0]?.unit) =>
      client.withLine((read) => showRegister(read, place, unit ?? 1)),
    close: () => client.close(),
  };
}

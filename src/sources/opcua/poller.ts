import type { Gathered, Poller, PollerContext } from "../../contracts/polling.ts";
import { deviceNames } from "../polling/options.ts";
import { browse } from "./browse.ts";
import { Connection } from "./connection.ts";
import { OpcuaDevice } from "./device.ts";
import type { OpcuaOptions } from "./options.ts";

/** For the changes that a source holds between polls. It is shared evenly among the points. */
const MOST_BYTES = 16_000_000;

export function openOpcua(options: OpcuaOptions, { baseFolder, state }: PollerContext): Poller {
  const closing = new AbortController();
  let current: Connection | undefined;
  let opening: Promise<Connection> | undefined;

  /** The devices of one tick share one attempt. */
  function connected(): Promise<Connection> {
    if (current && !current.failure()) return Promise.resolve(current);
    opening ??= Connection.open(options, baseFolder, closing.signal)
      .then((connection) => (current = connection))
      .finally(() => (opening = undefined));
    return opening;
  }

  const names = deviceNames(options.devices);
  const pointCount = options.devices.reduce((sum, { points }) => sum + Object.keys(points).length, 0);
  const devices = options.devices.map((each, index) => {
    const name = names[index] ?? "";
    const device = new OpcuaDevice(name, each, options, MOST_BYTES / pointCount, state);

    async function read(): Promise<Gathered> {
      // A command has no next poll to collect changes at.
      if (!options.subscribe || !state) return await device.readAll(await connected());
      const failure = current?.failure();
      const before = failure && device.takeChanges();
      // What came before the connection ended must not wait for the next one.
      if (before?.readings?.length) return { ...before, problem: failure?.message };
      return await device.collect(await connected());
    }

    return { name, everyMs: options.every, read, leftovers: () => device.takeChanges() };
  });

  return {
    address: options.url,
    devices,
    browse: async (node) => browse(await connected(), node),
    async close() {
      closing.abort(new Error("the source is stopping"));
      await opening?.catch(() => {});
      await current?.close();
    },
  };
}

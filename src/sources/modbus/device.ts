// Reads one device's points in as few requests as it allows.
import type { Gathered } from "../../contracts/polling.ts";
import { type Attribute, identityOf, type Value } from "../../event/event.ts";
import { summarise } from "../polling/problems.ts";
import { ModbusException, type Read } from "./client.ts";
import type { ReadRequest } from "./framing.ts";
import type { DeviceOptions } from "./options.ts";
import { holdsBits, MOST_BITS, type Point } from "./points.ts";

/** One request, and the points that lie within it, by address. */
interface Block extends ReadRequest {
  readonly points: readonly Point[];
}

/** The exceptions with which devices refuse an unused address, or too long a request. */
const REFUSES_RANGE = [2, 3, 4];
const ILLEGAL_FUNCTION = 1;
const BITS_A_REGISTER = 16;

const endOf = ({ address, count }: Point) => address + count;

function blockOf(unit: number, points: readonly Point[]): Block {
  const { table, address } = points[0] as Point;
  return { unit, table, address, count: Math.max(...points.map(endOf)) - address, points };
}

function planBlocks(points: readonly Point[], unit: number, maxGap: number, maxRegisters: number): Block[] {
  const runs: Point[][] = [];
  for (const [table, inTable] of Map.groupBy(points, (point) => point.table)) {
    const [gap, most] = holdsBits(table) ? [maxGap * BITS_A_REGISTER, MOST_BITS] : [maxGap, maxRegisters];
    let [start, end] = [0, Number.NEGATIVE_INFINITY];
    for (const point of inTable.sort((a, b) => a.address - b.address)) {
      if (point.address - end > gap || endOf(point) - start > most) {
        runs.push([]);
        [start, end] = [point.address, 0];
      }
      runs.at(-1)?.push(point);
      end = Math.max(end, endOf(point));
    }
  }
  return runs.map((run) => blockOf(unit, run));
}

/** Splits at the gaps, or else in half. Undefined if no smaller request would hold one of its points. */
function split(block: Block): Block[] | undefined {
  const { unit, points } = block;
  const runs = planBlocks(points, unit, 0, block.count);
  if (runs.length > 1) return runs;
  if (points.every(({ count }) => count === block.count)) return undefined;
  const half = Math.ceil(points.length / 2);
  return [blockOf(unit, points.slice(0, half)), blockOf(unit, points.slice(half))];
}

export class ModbusDevice {
  private readonly planned: readonly Block[];
  /** The plan, with the splits that the device's refusals have called for. */
  private blocks: readonly Block[];

  constructor(
    private readonly options: DeviceOptions,
    private readonly points: readonly Point[],
  ) {
    this.planned = planBlocks(points, options.unit, options.maxGap, options.maxRegisters);
    this.blocks = this.planned;
  }

  /** A point that the device refuses is left out. Any other failure fails the whole poll. */
  async gather(read: Read): Promise<Gathered> {
    const values = new Map<Point, Value>();
    const problems: string[] = [];
    for (let index = 0; index < this.blocks.length; index++) {
      const block = this.blocks[index] as Block;
      try {
        const data = await read(block);
        for (const point of block.points) values.set(point, point.read(data, point.address - block.address));
      } catch (error) {
        if (!(error instanceof ModbusException && [ILLEGAL_FUNCTION, ...REFUSES_RANGE].includes(error.code)))
          throw error;
        const parts = error.code === ILLEGAL_FUNCTION ? undefined : split(block);
        if (parts) this.blocks = this.blocks.toSpliced(index--, 1, ...parts);
        else
          problems.push(
            ...block.points.map((each) => `"${each.name}" (${each.table} ${each.address}): ${error.message}`),
          );
      }
    }
    if (values.size === 0) {
      // A PLC that is stopped or starting may refuse everything, which says nothing about its gaps.
      this.blocks = this.planned;
      throw new Error(summarise(problems));
    }
    const attrs: Attribute[] = [];
    for (const point of this.points) {
      const value = values.get(point);
      if (value !== undefined) attrs.push({ name: point.name, value });
    }
    return { readings: [{ ...identityOf(this.options), attrs }], problem: summarise(problems) };
  }
}

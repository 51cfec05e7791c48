// What the latest birth of each node and device declared. It is stored with the birth's events, and so outlives a restart.
import type { StateChange } from "../../event/message.ts";

const KEY_PREFIX = "sparkplug/";
/** Past this the oldest births go. Their nodes are asked for new ones when they next send. */
const MAX_REMEMBERED_BYTES = 32 * 2 ** 20;
const BIRTH_OVERHEAD_BYTES = 500;

export interface Definition {
  name: string;
  alias?: string | undefined;
  datatype?: number | undefined;
  unit?: string | undefined;
  /** Of a template. */
  members?: Record<string, Definition> | undefined;
}

export interface Birth {
  byAlias: Map<string | undefined, Definition>;
  byName: Map<string, Definition>;
}

export function birthOf(definitions: readonly Definition[]): Birth {
  return {
    byAlias: new Map(definitions.map((definition) => [definition.alias, definition])),
    byName: new Map(definitions.map((definition) => [definition.name, definition])),
  };
}

/** A node is `group/node`. The node's own birth has the device "". */
export class Births {
  private readonly nodes = new Map<string, Map<string, Birth & { bytes: number }>>();
  private readonly changes = new Map<string, string | null>();
  private bytes = 0;

  constructor(state: ReadonlyMap<string, string>) {
    for (const [key, text] of state) {
      if (!key.startsWith(KEY_PREFIX)) continue;
      const [, group, node, device = ""] = key.split("/");
      this.keep(`${group}/${node}`, device, JSON.parse(text), text);
    }
  }

  get(node: string, device: string): Birth | undefined {
    return this.nodes.get(node)?.get(device);
  }

  /** Forgetting a node's own birth forgets those of its devices too. */
  forget(node: string, device: string): void {
    const devices = this.nodes.get(node);
    if (!devices) return;
    for (const name of device === "" ? [...devices.keys()] : [device]) {
      this.bytes -= devices.get(name)?.bytes ?? 0;
      if (devices.delete(name)) this.changes.set(`${KEY_PREFIX}${node}/${name}`, null);
    }
    if (devices.size === 0) this.nodes.delete(node);
  }

  remember(node: string, device: string, definitions: Definition[]): void {
    const text = JSON.stringify(definitions);
    for (const oldest of this.nodes.keys()) {
      if (this.bytes + text.length <= MAX_REMEMBERED_BYTES) break;
      this.forget(oldest, "");
    }
    this.keep(node, device, definitions, text);
    this.changes.set(`${KEY_PREFIX}${node}/${device}`, text);
  }

  /** Includes what a refused birth made it forget, since a refusal carries no state. */
  takeChanges(): StateChange[] | undefined {
    if (this.changes.size === 0) return undefined;
    const changes = [...this.changes].map(([key, value]) => ({ key, value }));
    this.changes.clear();
    return changes;
  }

  private keep(node: string, device: string, definitions: Definition[], text: string): void {
    const bytes = BIRTH_OVERHEAD_BYTES + node.length + device.length + text.length;
    const devices = this.nodes.get(node) ?? new Map();
    this.bytes -= devices.get(device)?.bytes ?? 0;
    this.nodes.set(node, devices.set(device, { ...birthOf(definitions), bytes }));
    this.bytes += bytes;
  }
}

// Which topics a client may publish and subscribe to.
import type { Admitted } from "../../protocols/listening/access.ts";
import { covers } from "../../protocols/mqtt/topics.ts";
import type { MqttListenerOptions } from "./options.ts";

type Table = MqttListenerOptions["permissions"];
type Action = "publish" | "subscribe";

const EVERYONE_ELSE = "*";
const USER = "{user}";

/** Follows the listener's options as a reload changes them. */
export class Permissions {
  /** A name that is only the client's own word earns nothing. */
  readonly user: string | undefined;
  #table: Table;
  #filters: Record<Action, string[]> = { publish: [], subscribe: [] };
  /** Most devices send on one topic. */
  #lastAllowed: Partial<Record<Action, string>> = {};

  constructor(
    private readonly options: MqttListenerOptions,
    { user, isProven }: Admitted,
  ) {
    this.user = isProven ? user : undefined;
  }

  /** For a subscription, every topic that the filter matches must be allowed. */
  allows(action: Action, topic: string): boolean {
    const table = this.options.permissions;
    if (table === undefined) return true;
    if (table !== this.#table) this.#compile(table);
    if (topic === this.#lastAllowed[action]) return true;
    if (!this.#filters[action].some((filter) => covers(filter, topic))) return false;
    this.#lastAllowed[action] = topic;
    return true;
  }

  #compile(table: NonNullable<Table>): void {
    const { user } = this;
    const { publish = [], subscribe = [] } =
      table[user !== undefined && Object.hasOwn(table, user) ? user : EVERYONE_ELSE] ?? {};
    const isOneLevel = user !== undefined && !/[/+#]/.test(user);
    const fill = (filter: string) =>
      !filter.includes(USER) ? [filter] : isOneLevel ? [filter.split(USER).join(user)] : [];
    this.#table = table;
    this.#filters = { publish: publish.flatMap(fill), subscribe: subscribe.flatMap(fill) };
    this.#lastAllowed = {};
  }
}

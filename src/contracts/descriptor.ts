// All that the rest of the gateway knows about a type of source or sink. Only a descriptor and its options load with
// the configuration; the component's code and libraries load when it is used.

import type * as v from "valibot";
import type { Message } from "../event/message.ts";
import type { ListenerOptions } from "../protocols/listening/options.ts";
import type { Carries, Command } from "./commands.ts";
import type { Fleet } from "./fleet.ts";
import type { Poller, PollerContext } from "./polling.ts";
import type { Sink, SinkContext } from "./sink.ts";
import type { Source, SourceContext } from "./source.ts";

/** What a component takes for itself. Paths may be relative to the configuration. */
export interface Claims {
  listener?: ListenerOptions;
  /** A file or folder that no other component may use, and the option that names it. */
  path?: { key: string; path: string };
  /** Anything else that only one component may have, such as a client id. */
  unique?: { key: string; what: string; value: string };
  /** Every folder that it writes to. */
  folders?: string[];
  /** A device file that it opens. */
  serialPort?: string;
}

export interface SinkDescriptor<Options> {
  claims?(options: Options): Claims;
  /** Gives the sink's constructor, which does no I/O. */
  load(): Promise<(options: Options, context: SinkContext) => Sink>;
  /** Whether a write replaces an earlier value, so that an older event must never follow a newer one. */
  lastWriteWins?(options: Options): boolean;
  /** Set if an entry of `rules` may come `from` it. */
  linksToHub?: boolean;
  /** Set if it answers named queries. `noSchema` says why a query can't name a schema. */
  queries?: { noSchema?: string };
}

export interface SourceDescriptor<Options> {
  claims?(options: Options): Claims;
  /** What its inputs' `match` is tried on. Unset if it has no inputs. */
  messageKind?: Message["kind"];
  /** Gives the function that starts it. */
  load(): Promise<(options: Options, context: SourceContext) => Source<Options> | Promise<Source<Options>>>;
  /** Set if it polls. Connects to nothing yet. */
  openPoller?(options: Options, context: PollerContext): Promise<Poller>;
  /** Set if it keeps messages for subscribers, and so has a share of the channel. */
  isBroker?: true;
  /** Whether it passes such a command on. */
  carriesCommands?(options: Options, command: Pick<Command, "site" | "topic">): Carries;
  /** For `explain`: the command that a message on this topic becomes, in place of events. */
  commandFor?(options: Options, topic: string): { topic: string; expiresIn: number } | undefined;
  /** For `check`, a start and a reload: throws if a file that the options name can't be used. Changes nothing. */
  checkFiles?(options: Options, baseFolder: string): Promise<unknown>;
  /** For a reload, while the running sources are untouched: throws what would keep it from starting. */
  prepare?(options: Options, baseFolder: string): Promise<unknown>;
  /** For `check --connect`: throws the cause, or gives lines of advice. */
  tryConnection?(options: Options, baseFolder: string): Promise<string[]>;
  /** Set if sites link to it. Gives them without starting it, for a command on a stopped gateway. */
  openFleet?(options: Options, context: SourceContext): Promise<Fleet>;
  /** For a drain, once it has stopped: takes in the rest of what no other replica could go on with. */
  finish?(options: Options, context: SourceContext): Promise<void>;
  /** For a drain, once all is delivered: lets another replica go on where it stopped. */
  handOver?(options: Options, context: SourceContext): Promise<void>;
}

// `schema` declares the options, and the literal under its `type` is the component's name.
export const defineSink = <Schema extends v.GenericSchema>(
  descriptor: { schema: Schema } & SinkDescriptor<v.InferOutput<Schema>>,
) => descriptor;
export const defineSource = <Schema extends v.GenericSchema>(
  descriptor: { schema: Schema } & SourceDescriptor<v.InferOutput<Schema>>,
) => descriptor;

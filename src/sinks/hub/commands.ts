// Takes the hub's commands, and tells it what became of them. This gateway's own `commands.allow` decides.
import { errorText } from "../../base/errors.ts";
import type { CommandStatus, Commands } from "../../contracts/commands.ts";
import type { SinkContext } from "../../contracts/sink.ts";
import type { HubNote, SiteNote } from "../../protocols/hub/messages.ts";
import type { Connection } from "./connection.ts";

type Outcome = NonNullable<SiteNote["outcomes"]>[number];

/** Keeps a note well within the size of a message. */
const OUTCOMES_A_NOTE = 50;

export class HubCommands {
  readonly stop: () => void;
  private readonly sender: string;
  /** The latest that the hub has spoken of commands on. The hub asks again about what it misses. */
  private connection: Connection | undefined;

  constructor(
    private readonly commands: Commands,
    context: SinkContext,
  ) {
    this.sender = `the hub of sink "${context.name}"`;
    this.stop = commands.watch((status) => {
      if (status.sender === this.sender && status.state !== "queued") this.tell([this.outcomeOf(status.id, status)]);
    });
  }

  take({ command, askOutcomes }: HubNote, connection: Connection): void {
    if (command || askOutcomes) this.connection = connection;
    if (askOutcomes) this.tell(askOutcomes.map((id) => this.outcomeOf(id, this.commands.get(id))));
    if (command) void this.submit(command, Math.floor(command.expiresAtMs - connection.ageMs));
  }

  private async submit({ id, topic, base64 }: NonNullable<HubNote["command"]>, expiresInMs: number): Promise<void> {
    const { commands, sender } = this;
    const request = { id, topic, payload: Buffer.from(base64, "base64"), expiresInMs, sender };
    try {
      const status = expiresInMs > 0 ? await commands.submit(request) : commands.get(id);
      const outcome: Outcome = status ? this.outcomeOf(id, status) : { id, state: "expired" };
      if (outcome.state !== "queued") this.tell([outcome]);
    } catch (error) {
      this.tell([{ id, state: "refused", reason: errorText(error) }]);
    }
  }

  private outcomeOf(id: string, status: CommandStatus | undefined): Outcome {
    if (!status) return { id, state: "unknown" };
    if (status.sender === this.sender) return { id, state: status.state, reason: status.reason };
    return { id, state: "refused", reason: "another command at the site has that id" };
  }

  private tell(outcomes: Outcome[]): void {
    for (let start = 0; start < outcomes.length; start += OUTCOMES_A_NOTE) {
      this.connection?.tell({ outcomes: outcomes.slice(start, start + OUTCOMES_A_NOTE) });
    }
  }
}

// One intake for each source. It outlives a reload, and only its decoder changes.
import { isDeepStrictEqual } from "node:util";
import type { Log } from "../base/log.ts";
import type { Config } from "../config/load.ts";
import { inputsOf, sourceDescriptor } from "../config/sources.ts";
import type { Decoder } from "../event/message.ts";
import { createDecoder } from "../formats/decoder.ts";
import { SourceIntake } from "../intake/intake.ts";
import type { LargeMessages } from "../intake/large-messages.ts";
import { formatSpace, type IntakeParts } from "../intake/submissions.ts";

export class Intakes {
  readonly current = new Map<string, SourceIntake>();
  private sources: Config["sources"] = {};

  constructor(
    private readonly parts: IntakeParts,
    private readonly large: LargeMessages,
    private readonly log: Log,
  ) {}

  /** Changes nothing until the function that it gives is called. */
  async prepare({ sources }: Config): Promise<() => void> {
    const plans: { name: string; kept: SourceIntake | undefined; decoder: Decoder }[] = [];
    for (const [name, options] of Object.entries(sources)) {
      const inputs = inputsOf(options);
      const running = this.sources[name];
      const kept = running?.type === options.type ? this.current.get(name) : undefined;
      let decoder = running && isDeepStrictEqual(inputsOf(running), inputs) ? kept?.decoder : undefined;
      if (!decoder) {
        const state = await this.parts.channel.store.state(formatSpace(name));
        decoder = await createDecoder(inputs, sourceDescriptor(options).messageKind ?? "topic", state, kept?.decoder);
      }
      plans.push({ name, kept, decoder });
    }
    return () => {
      this.sources = sources;
      this.current.clear();
      for (const { name, kept, decoder } of plans) {
        if (kept) kept.decoder = decoder;
        this.current.set(
          name,
          kept ?? new SourceIntake(name, decoder, this.log.child(`source ${name}`), this.parts, this.large),
        );
      }
    };
  }
}

// The inputs whose messages become commands, and not events.
import { captureNames, compileMatch } from "../../formats/match.ts";
import { fillTemplate, parseTemplate } from "../../formats/template.ts";
import type { MqttClientOptions } from "./options.ts";

/** Gives the command that a message on that topic stands for, if the first input that matches it has one. */
export type CommandReader = (topic: string) => { topic: string; expiresIn: number } | undefined;

export function commandReader({ inputs }: Pick<MqttClientOptions, "inputs">): CommandReader {
  const relevant = inputs.slice(0, inputs.findLastIndex(({ command }) => command) + 1);
  const compiled = relevant.map(({ match, command, ignore }) => ({
    match: compileMatch(match, "topic"),
    names: captureNames(match),
    command: ignore ? undefined : command,
    template: parseTemplate(command?.topic ?? ""),
  }));
  return (topic) => {
    for (const { match, names, command, template } of compiled) {
      const captures = match(topic);
      if (!captures) continue;
      const filled = command && template && fillTemplate(template, (name) => captures[names.indexOf(name)] ?? topic);
      return command && filled !== undefined ? { topic: filled, expiresIn: command.expiresIn } : undefined;
    }
    return undefined;
  };
}

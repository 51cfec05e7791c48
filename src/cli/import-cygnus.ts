import { parseEnv } from "node:util";
import { readNamedFile } from "../base/document/document.ts";
import { printable } from "../base/log.ts";
import { importCygnus } from "../cygnus/import/import.ts";
import { parseCall, print } from "./command.ts";

export const help = `Usage: cygnet import-cygnus [AGENT_CONF] [options] > cygnet.json

Prints the configuration that does what a FIWARE Cygnus agent did. It reads agent.conf, the CYGNUS_* variables of
Cygnus's Docker image, or both. Standard error lists every setting that was changed or could not be carried over.

  --name AGENT         the agent to import, as Cygnus's -n, if the file has several
  --admin-port PORT    Cygnus's management port, as its -p; by default CYGNUS_API_PORT, or 5080
  --env-file FILE      reads the variables from this file, a NAME=value a line, and not from the environment`;

const FLAGS = {
  name: { type: "string", short: "n" },
  "admin-port": { type: "string", short: "p" },
  "env-file": { type: "string" },
} as const;

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, FLAGS, ["[AGENT_CONF]"]);
  const envFile = values["env-file"];
  const { configuration, notes } = importCygnus({
    file: positionals[0],
    env: envFile === undefined ? process.env : parseEnv(readNamedFile(envFile)),
    agentName: values.name,
    adminPort: values["admin-port"],
  });
  process.stderr.write(notes.map((note) => `${printable(note)}\n`).join(""));
  if (configuration === undefined)
    throw new Error("nothing was imported: no source leads to a sink that cygnet can import");
  print(configuration);
  return 0;
}

import { tuneCollector } from "./base/collector.ts";
import { errorCode, errorText, UsageError } from "./base/errors.ts";
import { VERSION } from "./base/version.ts";
import { print } from "./cli/command.ts";
import { commands } from "./cli/registry.ts";

const HELP = `cygnet ${VERSION}: an edge gateway that never loses what it acknowledged

Usage: cygnet COMMAND [--config FILE] [--replica I/N] [options]

${[...commands].map(([name, [summary]]) => `  ${name.padEnd(15)}${summary}`).join("\n")}

"cygnet COMMAND --help" describes a command, and "cygnet --version" prints the version.
Exit status: 0 done, 1 failed or refused, 2 wrong call or configuration.`;

const isHelpFlag = (arg: string) => arg === "--help" || arg === "-h";

async function main([name, ...args]: string[]): Promise<number> {
  if (name === undefined) throw new UsageError(HELP);
  if (name === "help") return await main([...args, "--help"]);
  if (isHelpFlag(name) || name === "--version") {
    print(isHelpFlag(name) ? HELP : `cygnet ${VERSION}`);
    return 0;
  }
  const load = commands.get(name)?.[1];
  if (!load) throw new UsageError(`unknown command "${name}": the commands are ${[...commands.keys()].join(", ")}`);
  if (name === "run") await tuneCollector();
  const command = await load();
  if (!args.some(isHelpFlag)) return await command.run(args);
  print(command.help);
  return 0;
}

// A log on a full disk or a closed pipe must not end the gateway, and `cygnet … | head` is no failure.
process.stderr.on("error", () => {});
process.stdout.on("error", (error) => errorCode(error) !== "EPIPE" && process.exit(1));

const status = await main(process.argv.slice(2)).catch((error: unknown) => {
  process.stderr.write(`${errorText(error)}\n`);
  return error instanceof UsageError ? 2 : 1;
});
// Exiting explicitly keeps a driver's stray socket or timer from holding the process. On Bun, only `end` waits until a
// slow pipe has taken everything.
const flushed = (stream: NodeJS.WriteStream) =>
  new Promise<void>((done) => stream.once("error", () => done()).end(done));
await Promise.all([process.stdout, process.stderr].map(flushed));
process.exit(status);

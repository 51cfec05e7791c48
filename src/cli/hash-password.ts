import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { UsageError } from "../base/errors.ts";
import { hashPassword } from "../protocols/listening/passwords.ts";
import { parseCall, print } from "./command.ts";

export const help = `Usage: cygnet hash-password

Reads a password from the first line of standard input, and prints a scrypt hash to put in its place in "users" or
"token". At a terminal it asks, and does not show what is typed.

Example: printf %s "$PASSWORD" | cygnet hash-password`;

async function readPassword(): Promise<string> {
  const terminal = process.stdin.isTTY === true;
  const output = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output, terminal });
  if (terminal) process.stderr.write("Password: ");
  const { value = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (terminal) process.stderr.write("\n");
  return value;
}

export async function run(args: string[]): Promise<number> {
  // Refused here, since the usual message would repeat it.
  if (args.some((arg) => !arg.startsWith("-"))) throw new UsageError("give the password on standard input");
  parseCall(args, {});
  const password = await readPassword();
  if (password === "") throw new UsageError("the password is empty: give it on standard input");
  print(await hashPassword(password));
  return 0;
}

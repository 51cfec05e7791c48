// The CARTO accounts that a sink writes to: its own one, or one for each service from Cygnus's file of keys.
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import * as v from "valibot";
import { ApiError } from "./dialect.ts";
import type { CartoSinkOptions } from "./options.ts";

export interface Account {
  readonly url: string;
  readonly apiKey: string;
  /** Undefined is the account's own. */
  readonly schema?: string;
}

const keysFile = v.object({
  cartodb_keys: v.array(
    v.object({
      username: v.string(),
      endpoint: v.pipe(v.string(), v.url()),
      key: v.string(),
      type: v.optional(v.string()),
    }),
  ),
});

export class Accounts {
  private byName = new Map<string, Account>();

  constructor(
    private readonly options: CartoSinkOptions,
    private readonly baseFolder: string,
  ) {}

  /** Reads the file anew, so that a changed key needs no restart. */
  async load(): Promise<void> {
    const path = this.options.cygnus?.keysFile;
    if (path === undefined) return;
    // Cygnus skips the lines that start with #. A parser's own message could quote a key.
    const text = (await readFile(resolve(this.baseFolder, path), "utf8")).replace(/^\s*#.*/gm, "");
    const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), keysFile), text);
    if (!parsed.success)
      throw new Error(`${path} is not JSON like {"cartodb_keys": [{"username", "endpoint", "key", "type"}]}`);
    this.byName = new Map(
      parsed.output.cartodb_keys.map(({ username, endpoint, key, type }) => [
        username,
        { url: endpoint, apiKey: key, schema: type === "enterprise" ? username : "public" },
      ]),
    );
  }

  /** Call `load` first. Without a name, any account. */
  get(name: string | undefined): Account {
    const { url, apiKey, cygnus } = this.options;
    const account =
      url && apiKey ? { url, apiKey } : name === undefined ? this.byName.values().next().value : this.byName.get(name);
    if (!account) throw new ApiError(`${cygnus?.keysFile} has no key for the user "${name ?? ""}"`, "failed");
    return account;
  }
}

// Makes collections and their indexes.
import { type Collection, type CollectionInfo, type Db, type MongoClient, MongoServerError } from "mongodb";
import { BoundedCache } from "../../base/cache.ts";
import { systemClock } from "../../base/clock.ts";
import type { Log } from "../../base/log.ts";
import { Halt } from "../chunks.ts";
import { verdictOf } from "./errors.ts";
import type { MongoLayout } from "./layout.ts";
import type { MongodbSinkOptions } from "./options.ts";

const NAMESPACE_EXISTS = 48;
const INDEX_OPTIONS_CONFLICT = 85;

/** An insert makes a collection that someone dropped again, but bare, so each is looked at anew now and then. */
const TRUSTED_FOR_MS = 60_000;

const hasCode = (error: unknown, code: number) => error instanceof MongoServerError && error.code === code;

export class Collections {
  private readonly preparedAtMs = new BoundedCache<number>(4_000_000, 100);
  private created = 0;

  constructor(
    private readonly options: MongodbSinkOptions,
    private readonly layout: MongoLayout,
    private readonly log: Log,
  ) {}

  async open(client: MongoClient, database: string, name: string): Promise<Collection> {
    const db = client.db(database);
    const key = `${database}.${name}`;
    const nowMs = systemClock.monotonicMs();
    if (nowMs - (this.preparedAtMs.get(key) ?? -TRUSTED_FOR_MS) >= TRUSTED_FOR_MS) {
      await this.prepare(db, name);
      this.preparedAtMs.set(key, nowMs);
    }
    return db.collection(name);
  }

  private async prepare(db: Db, name: string): Promise<void> {
    const { maxAge, maxBytes } = this.options.retention;
    const label = `${db.databaseName}.${name}`;
    await this.ifAllowed(`make the collection ${label} and its index`, async () => {
      const [found] = await db.listCollections<CollectionInfo>({ name }).toArray();
      if (!found) return await this.create(db, name);
      if (maxBytes === undefined || found.options?.capped) return;
      this.log.warnRarely("uncapped", `"retention.maxBytes" does not limit ${label}, which was made without a cap`);
    });
    if (maxAge === undefined) return;
    await this.ifAllowed(`set the expiry of ${label}`, () => this.expireAfter(db, name, Math.ceil(maxAge / 1000)));
  }

  private async create(db: Db, name: string): Promise<void> {
    const { retention, maxNewCollections } = this.options;
    if (this.created >= maxNewCollections) {
      const reason = `cannot make the collection ${db.databaseName}.${name}: "maxNewCollections" are made already`;
      throw new Halt({ kind: "rejected", reason });
    }
    const { maxBytes: size, maxDocuments: max } = retention;
    await db.createCollection(name, size ? { capped: true, size, ...(max && { max }) } : {}).catch((error) => {
      if (!hasCode(error, NAMESPACE_EXISTS)) throw error;
    });
    this.created++;
    const { index } = this.layout;
    await db.collection(name).createIndex(new Map(index.members.map((member) => [member, 1])), { name: index.name });
  }

  private async expireAfter(db: Db, name: string, expireAfterSeconds: number): Promise<void> {
    const { expiry } = this.layout;
    const keyPattern = { [expiry.member]: 1 };
    try {
      await db.collection(name).createIndex(keyPattern, { name: expiry.name, expireAfterSeconds });
    } catch (error) {
      if (!hasCode(error, INDEX_OPTIONS_CONFLICT)) throw error;
      await db.command({ collMod: name, index: { keyPattern, expireAfterSeconds } });
    }
  }

  /** An account that may only insert can still deliver. */
  private async ifAllowed(action: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      const verdict = verdictOf(error);
      if (verdict.kind !== "failed") throw error;
      this.log.warnRarely("prepare", `cannot ${action}: ${verdict.reason}`);
    }
  }
}

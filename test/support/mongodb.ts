// A private MongoDB on a free loopback port.
import { MongoClient } from "mongodb";
import { freePort, isListening } from "./basics.ts";
import { provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const mongod = provide({ program: "mongod", conda: ["mongodb"] });

/** A test's `skip` option. */
export const withoutMongodb = skipWithout("MongoDB", mongod);

export class TestMongodb extends FolderServer {
  /** Who `use` logs in as: `user:password@`, once the server asks for it. */
  account = "";

  private constructor(
    readonly port: number,
    private readonly flags: string[],
  ) {
    super();
  }

  /** `flags` are mongod's. */
  static async start(flags: string[] = []) {
    const mongodb = new TestMongodb(await freePort(), flags);
    return mongodb.setUp(() => mongodb.start());
  }

  urlOf(database: string, port = this.port) {
    return `mongodb://127.0.0.1:${port}/${database}?directConnection=true`;
  }

  async use<T>(work: (client: MongoClient) => Promise<T>) {
    const client = new MongoClient(this.urlOf("admin").replace("//", `//${this.account}`), { useBigInt64: true });
    try {
      return await work(client);
    } finally {
      await client.close();
    }
  }

  /** In the order in which they were inserted. */
  documents(database: string, collection: string) {
    return this.use((client) => client.db(database).collection(collection).find().sort({ $natural: 1 }).toArray());
  }

  /** Starts it again, on the same port and data. */
  async start() {
    const address = ["--bind_ip", "127.0.0.1", "--port", String(this.port), "--nounixsocket"];
    const thrift = ["--wiredTigerCacheSizeGB", "0.25", "--setParameter", "diagnosticDataCollectionEnabled=false"];
    const command = [mongod, "--quiet", "--dbpath", this.folder.path, ...address, ...thrift, ...this.flags];
    await this.server.start(command, () => isListening(this.port));
  }
}

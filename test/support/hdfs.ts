// Hadoop's mini cluster, with one NameNode, one DataNode and HttpFS, on loopback.
import { fileURLToPath } from "node:url";
import { freePort } from "./basics.ts";
import { provideJars } from "./maven.ts";
import { provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const HADOOP = ["minicluster", "hdfs-httpfs"].map((part) => `org.apache.hadoop:hadoop-${part}:3.4.1`);
// Left to itself, Maven picks a Jackson core that is older than Hadoop's.
const JACKSON = ["core", "annotations"].map((part) => `com.fasterxml.jackson.core:jackson-${part}:2.12.7`);
const jars = provideJars(...HADOOP, ...JACKSON, "org.mockito:mockito-core:2.28.2", "junit:junit:4.13.2");
// The launcher is run from its source, which takes a compiler.
const javac = jars && provide({ program: "javac", debian: ["default-jdk-headless"], conda: ["openjdk=17"] });

/** A test's `skip` option. */
export const withoutHdfs = skipWithout("Hadoop and a JDK", javac);

/** Its superuser is `hdfs`. */
export class TestHdfs extends FolderServer {
  private constructor(
    readonly port: number,
    readonly httpFsPort: number,
  ) {
    super();
  }

  static async start() {
    const hdfs = new TestHdfs(await freePort(), await freePort());
    const launcher = fileURLToPath(new URL("MiniHdfs.java", import.meta.url));
    const java = [
      javac.replace(/c$/, ""),
      "-Xmx512m",
      "-XX:TieredStopAtLevel=1",
      "-XX:+UseSerialGC",
      `-Djava.io.tmpdir=${hdfs.folder.path}`,
      "-cp",
      `${hdfs.folder.path}:${jars.classPath}`,
    ];
    const options = { cwd: hdfs.folder.path, env: { ...process.env, HADOOP_USER_NAME: "hdfs" } };
    const command = [...java, launcher, hdfs.folder.path, String(hdfs.port), String(hdfs.httpFsPort)];
    return hdfs.setUp(() => hdfs.server.start(command, () => hdfs.isReady(), options, 180_000));
  }

  private async isReady() {
    const reply = await fetch(`http://127.0.0.1:${this.httpFsPort}/webhdfs/v1/?op=GETFILESTATUS&user.name=hdfs`);
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${text}\n${this.server.log.slice(-2000)}`);
    return true;
  }

  /** `query` is as in `op=OPEN`. Redirects are followed. */
  call(method: string, path: string, query: string, body?: string) {
    const encoded = path.split("/").map(encodeURIComponent).join("/");
    return fetch(`http://127.0.0.1:${this.port}/webhdfs/v1${encoded}?${query}&user.name=hdfs`, { method, body });
  }

  /** The text of every file below `folder`, by its path from there, with the oldest file first. */
  async files(folder: string, below = ""): Promise<Record<string, string>> {
    const listing = await (await this.call("GET", `${folder}/${below}`, "op=LISTSTATUS")).json();
    const files = {};
    for (const { pathSuffix, type } of (listing.FileStatuses?.FileStatus ?? []).sort((a, b) => a.fileId - b.fileId)) {
      const path = below + pathSuffix;
      if (type === "DIRECTORY") Object.assign(files, await this.files(folder, `${path}/`));
      else files[path] = await (await this.call("GET", `${folder}/${path}`, "op=OPEN")).text();
    }
    return files;
  }
}

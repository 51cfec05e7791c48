// One short run again and again, each time with another of the channel's I/O calls failing, and an audit after each.
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { freePort, until } from "../support/basics.ts";
import { cygnet, TestGateway } from "../support/gateway.ts";
import { provide } from "../support/programs.ts";
import { audit, isClean } from "./audit.ts";
import { HttpSender } from "./senders.ts";
import { STORES } from "./stores.ts";

/** Each with the errors that it gives in turn. */
const CALLS = {
  pwrite64: ["ENOSPC", "EIO"],
  fsync: ["EIO"],
  pread64: ["EIO"],
  ftruncate: ["EIO"],
  openat: ["EMFILE"],
  unlink: ["EIO"],
  statfs: ["EIO"],
};
const FILES = ["", "-wal", "-journal", "-lock", "-witness", "-ballast"].map((suffix) => `channel.db${suffix}`);
/** The readings of each request. The third is stored in slices. */
const REQUESTS = [30, 1, 5100, 2];
/** Enough to meet every table. */
const BACKLOG_READINGS = 30;

/** Tells whether the run made that many such calls. Throws if the store does not hold what was acknowledged. */
async function runFailing(strace: string, parent: string, call: string, nth: number) {
  const folder = mkdtempSync(join(parent, "cygnet-torture-"));
  await using cleanUp = new AsyncDisposableStack();
  cleanUp.defer(() => rmSync(folder, { recursive: true, force: true }));
  const [data, trace, port] = [join(folder, "data"), join(folder, "trace"), await freePort()];
  const store = await STORES.libsql(folder);
  const sender = new HttpSender("http", port);
  const sink = { ...store.sink, batch: { timeout: 0 }, retry: { intervals: ["50ms"] } };
  const config = { channel: { path: join(data, "channel.db") }, sources: { web: { type: "http", port } } };
  const gateway = cleanUp.use(await TestGateway.start({ ...config, sinks: { store: sink } }));
  await gateway.admin("/v1/sinks/store/pause", { method: "POST" });
  await sender.post(BACKLOG_READINGS);
  await gateway.stop();

  // That is a write too, and may be the one that fails.
  const resume = () =>
    until("the sink to resume", async () => (await gateway.admin("/v1/sinks/store/resume", { method: "POST" })).ok);
  const errors = CALLS[call];
  const paths = [data, ...FILES.map((name) => join(data, name))].flatMap((path) => ["-P", path]);
  const inject = `inject=${call}:error=${errors[nth % errors.length]}:when=${nth}`;
  const options = ["-D", "-f", "--seccomp-bpf", "-qq", "-Z", "-o", trace, "-e", `trace=${call}`, "-e", inject];
  // A start may fail, as long as the next one works.
  if (
    await gateway.start({ command: [strace, ...options, ...paths, ...cygnet] }).then(
      () => true,
      () => false,
    )
  ) {
    await resume();
    for (const readings of REQUESTS) await sender.post(readings);
    await gateway.drained("store");
  }
  // A kill leaves it to the next start to find out what the failed call has stored.
  await gateway.stop(nth % 3 === 0 ? "SIGKILL" : "SIGTERM");

  await gateway.start();
  await resume();
  if (!(await sender.post(1))) throw new Error("it does not acknowledge after a new start");
  await gateway.drained("store");
  await gateway.stop();
  const findings = await audit([sender], store);
  if (!isClean(findings)) throw new Error(findings.examples.join("; "));
  return readFileSync(trace, "utf8").includes("INJECTED");
}

interface Plan {
  /** 1 fails every call in turn, and 10 every tenth. */
  step: number;
  folder: string;
  /** For a shorter run: only these kinds of call, and the numbers of the first and the last to fail. */
  calls?: string[];
  first?: number;
  last?: number;
  onProgress?(call: string, runs: number): void;
}

export async function failEachCall({
  step,
  folder,
  calls = Object.keys(CALLS),
  first = 1,
  last = 1e6,
  onProgress,
}: Plan) {
  const strace = provide({ program: "strace", debian: ["strace"], conda: ["strace"] });
  if (!strace) return { skipped: "strace, which is missing", runs: 0 };
  mkdirSync(folder, { recursive: true });
  let runs = 0;
  for (const call of calls) {
    const before = runs;
    for (let nth = first; nth <= last; nth += step) {
      const hasFailed = await runFailing(strace, folder, call, nth).catch((error) => {
        throw new Error(`with call ${nth} of ${call} failing: ${error.message}`, { cause: error });
      });
      if (!hasFailed) break;
      runs++;
    }
    onProgress?.(call, runs - before);
  }
  return { runs };
}

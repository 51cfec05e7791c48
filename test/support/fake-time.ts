// A system clock of its own for one process, by libfaketime.
import { globSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { provide, skipWithout } from "./programs.ts";

const program = provide({ program: "faketime", debian: ["faketime"], conda: ["libfaketime"] });
const [library] = program ? globSync(join(dirname(program), "../lib/{,*/}faketime/libfaketimeMT.so.1")) : [];

/** A test's `skip` option. */
export const withoutFakeTime = skipWithout("libfaketime", library);

/** Give `env` to a gateway. `set` moves its clock, also while it runs; with no time, to the true one. */
export function fakeTime(folder: string, firstMs: number) {
  const path = join(folder, "faketime");
  function set(timeMs = Date.now()) {
    const seconds = Math.round((timeMs - Date.now()) / 1000);
    writeFileSync(`${path}~`, `${seconds < 0 ? "" : "+"}${seconds}`);
    renameSync(`${path}~`, path);
  }
  set(firstMs);
  const env = {
    LD_PRELOAD: library,
    FAKETIME_TIMESTAMP_FILE: path,
    FAKETIME_NO_CACHE: "1",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
    NO_FAKE_STAT: "1",
  };
  return { env, set };
}

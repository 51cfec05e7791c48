// A disk of the run's own: an ext4 image on a loop device. It needs root.
import { execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, mkdirSync, rmSync, statfsSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isRoot, provide } from "../support/programs.ts";

const run = (program: string, ...args: string[]) => execFileSync(program, args, { stdio: "pipe", encoding: "utf8" });

export class LoopDisk {
  readonly path: string;
  private readonly image: string;
  private readonly filler: string;
  private readonly release = () => void (this.isMounted() && spawnSync("umount", ["--lazy", this.path]));

  private constructor(
    private readonly folder: string,
    private readonly xfsIo: string,
  ) {
    this.path = join(folder, "disk");
    this.image = join(folder, "disk.img");
    this.filler = join(this.path, "filler");
  }

  /** Gives the reason if this machine can't have one. */
  static create(folder: string, bytes: number): LoopDisk | string {
    if (!isRoot) return "a loop device needs root";
    const xfsIo = provide({ program: "xfs_io", debian: ["xfsprogs"] });
    const mkfs = provide({ program: "mkfs.ext4", folders: ["/sbin"], debian: ["e2fsprogs"] });
    if (!xfsIo || !mkfs) return "xfs_io (xfsprogs) or mkfs.ext4 (e2fsprogs) is missing";
    const disk = new LoopDisk(folder, xfsIo);
    mkdirSync(disk.path);
    writeFileSync(disk.image, "");
    truncateSync(disk.image, bytes);
    try {
      run(mkfs, "-qF", "-m0", disk.image);
      disk.mount();
    } catch (error) {
      rmSync(disk.image);
      return `a loop device can't be mounted: ${error.stderr?.trim() || error.message}`;
    }
    process.once("exit", disk.release);
    return disk;
  }

  /** From now on nothing more reaches the device: what was not synced is gone. */
  cutPower() {
    // The command stops whichever file system holds the path, which must never be the machine's own.
    if (!this.isMounted()) throw new Error(`${this.path} is not the run's own disk, so its power is not cut`);
    run(this.xfsIo, "-x", "-c", "shutdown", this.path);
  }

  restorePower() {
    run("umount", this.path);
    this.mount();
  }

  /** Takes all the free space. Call it again to take what has been freed since. */
  fill() {
    if (!this.isMounted()) throw new Error(`${this.path} is not the run's own disk, so it is not filled`);
    appendFileSync(this.filler, "");
    const { bavail, bsize } = statfsSync(this.path);
    const offset = statSync(this.filler).size;
    // Asked for more than there is, it keeps what it got and fails.
    spawnSync(this.xfsIo, ["-c", `falloc ${offset} ${(bavail + 256) * bsize}`, this.filler]);
  }

  free() {
    rmSync(this.filler, { force: true });
  }

  private isMounted() {
    const isMountPoint = spawnSync("mountpoint", ["-q", this.path]).status === 0;
    return isMountPoint && statSync(this.path).dev !== statSync(this.folder).dev;
  }

  /** The long commit interval keeps the journal from saving what the gateway did not sync. */
  private mount() {
    run("mount", "-o", "loop,commit=300", this.image, this.path);
  }

  [Symbol.dispose]() {
    process.off("exit", this.release);
    this.release();
  }
}

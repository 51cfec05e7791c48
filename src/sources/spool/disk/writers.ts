// Which files a process on this machine has open for writing. Linux shows that in /proc, as far as this account may look.
import { constants, lstatSync, readdirSync, readlinkSync, statSync } from "node:fs";
import { basename } from "node:path";

/** Processes end, and close files, while they are looked at. Most are not this account's to look at. */
function attempt<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** The descriptors that were open for writing at one moment. */
export class Writers {
  /** By the file's own name, since a writer in a container knows its folder by another path. */
  private readonly links = new Map<string, string[]>();

  constructor() {
    const processes = attempt(() => readdirSync("/proc"))?.filter(
      (name) => /^\d+$/.test(name) && Number(name) !== process.pid,
    );
    for (const id of processes ?? []) {
      for (const descriptor of attempt(() => readdirSync(`/proc/${id}/fd`)) ?? []) {
        attempt(() => this.note(`/proc/${id}/fd/${descriptor}`));
      }
    }
  }

  /** The id of a process that may still write to the file. */
  of(path: string): string | undefined {
    const isSameFile = (link: string) => {
      const [open, file] = [statSync(link), statSync(path)];
      return open.ino === file.ino && open.dev === file.dev;
    };
    return this.links
      .get(basename(path))
      ?.find((link) => attempt(() => isSameFile(link)))
      ?.split("/")[2];
  }

  private note(link: string): void {
    const target = readlinkSync(link);
    // The link's own permissions tell how the file was opened.
    if (!target.startsWith("/") || !(lstatSync(link).mode & constants.S_IWUSR)) return;
    const name = basename(target);
    const links = this.links.get(name) ?? [];
    links.push(link);
    this.links.set(name, links);
  }
}

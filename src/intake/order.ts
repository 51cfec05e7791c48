/** Which earlier calls one must follow. */
export interface Place {
  /** Such as its sender, and the state keys that it changes. It follows the calls that share one of these. */
  names: readonly string[];
  followsAll?: boolean;
  /** The memory that it holds until its turn. */
  bytes: number;
}

const MOST_BYTES = 8_000_000;

/** The calls of one source that can't go to the committer at once: large messages, and whatever must follow them. */
export class CallOrder {
  private readonly latest = new Map<string, Promise<void>>();
  private bytes = 0;
  private roomWaiters: PromiseWithResolvers<void> | undefined;

  get isEmpty(): boolean {
    return this.latest.size === 0;
  }

  get hasRoom(): boolean {
    return this.bytes < MOST_BYTES;
  }

  room(): Promise<void> {
    if (this.hasRoom) return Promise.resolve();
    this.roomWaiters ??= Promise.withResolvers();
    return this.roomWaiters.promise;
  }

  mustWait({ names, followsAll }: Place): boolean {
    return followsAll ? !this.isEmpty : names.some((name) => this.latest.has(name));
  }

  /** `work` ends once nothing can overtake the call any more. It must not reject. */
  add({ names, followsAll, bytes }: Place, work: () => Promise<void>): void {
    // The latest call of each name stands for those before it.
    const earlier = followsAll ? [...this.latest.values()] : names.map((name) => this.latest.get(name));
    this.hold(bytes);
    const done: Promise<void> = Promise.all(earlier).then(async () => {
      this.hold(-bytes);
      await work();
      for (const name of names) if (this.latest.get(name) === done) this.latest.delete(name);
    });
    for (const name of names) this.latest.set(name, done);
  }

  /** Counts memory against the source's room, or gives it back. */
  hold(bytes: number): void {
    this.bytes += bytes;
    if (!this.hasRoom) return;
    this.roomWaiters?.resolve();
    this.roomWaiters = undefined;
  }
}

// What a connection has yet to write. A socket copies all that it can't send at once, so it is given a little at a
// time, and a large payload for many subscribers stays one buffer.
import type { Duplex } from "node:stream";

const WRITE_BYTES = 32 * 1024;

export class Outgoing {
  #parts: Buffer[] = [];
  #bytes = 0;
  /** Acknowledgements of four bytes each, which follow the parts. A commit's leave in one write. */
  #words: number[] = [];
  #isBusy = false;

  /** `onRoom` is called after a write, unless much is still left. */
  constructor(
    private readonly socket: Duplex,
    private readonly onRoom: () => void,
  ) {}

  get bytes(): number {
    return this.#bytes + 4 * this.#words.length;
  }

  get isCongested(): boolean {
    return this.#bytes >= WRITE_BYTES;
  }

  get isIdle(): boolean {
    return !this.#isBusy;
  }

  add(bytes: Buffer): void {
    this.#packWords();
    this.#parts.push(bytes);
    this.#bytes += bytes.length;
    this.#start();
  }

  addWord(word: number): void {
    this.#words.push(word);
    this.#start();
  }

  /** Hands the socket all that is left, before it is ended. */
  flush(): void {
    this.#packWords();
    for (const part of this.#parts.splice(0)) if (this.socket.writable) this.socket.write(part);
    this.#bytes = 0;
  }

  #start(): void {
    if (this.#isBusy) return;
    this.#isBusy = true;
    queueMicrotask(this.#writeNext);
  }

  #packWords(): void {
    const words = this.#words;
    if (words.length === 0) return;
    this.#words = [];
    const bytes = Buffer.allocUnsafe(4 * words.length);
    let offset = 0;
    for (const word of words) offset = bytes.writeInt32BE(word, offset);
    this.#parts.push(bytes);
    this.#bytes += bytes.length;
  }

  readonly #writeNext = (): void => {
    this.#packWords();
    this.#isBusy = this.#bytes > 0 && this.socket.writable;
    if (!this.#isBusy) return;
    const size = Math.min(this.#bytes, WRITE_BYTES);
    let [count, taken] = [0, 0];
    while (taken < size) taken += (this.#parts[count++] as Buffer).length;
    const parts = this.#parts.splice(0, count);
    const last = parts[count - 1] as Buffer;
    if (taken > size) this.#parts.unshift(last.subarray(size - taken));
    this.#bytes -= size;
    this.socket.write(count === 1 ? last.subarray(0, size) : Buffer.concat(parts, size), this.#written);
  };

  readonly #written = (): void => {
    this.#writeNext();
    if (!this.isCongested) this.onRoom();
  };
}

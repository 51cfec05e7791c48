import { NotAccepting } from "../../contracts/source.ts";
import { Refusal } from "../../event/message.ts";

/** A body of a known size up to this is read in one call. */
const SMALL_BYTES = 16 * 1024;
const LEAST_BUDGET_BYTES = 64 * 1024 * 1024;

function tooLarge(size: string, maxBodyBytes: number): Refusal {
  return new Refusal(`the body is too large: it has ${size}, "maxBodyBytes" is ${maxBodyBytes}`, "tooLarge");
}

/** Reads requests' bodies, with a limit on each and on all that are under way together. */
export class BodyReader {
  #bufferedBytes = 0;

  /** Throws a Refusal, or NotAccepting, as soon as a limit is passed. */
  async read(request: Request, maxBodyBytes: number): Promise<Uint8Array> {
    const isChunked = request.headers.has("transfer-encoding");
    const stated = isChunked ? Number.NaN : Number(request.headers.get("content-length") ?? Number.NaN);
    if (stated > maxBodyBytes) throw tooLarge(`${stated} bytes`, maxBodyBytes);
    try {
      return stated <= SMALL_BYTES ? await request.bytes() : await this.#stream(request, maxBodyBytes);
    } catch (error) {
      if (error instanceof Refusal || error instanceof NotAccepting) throw error;
      throw new Refusal("the body was cut short");
    }
  }

  /** A body that waits for its commit still counts against the total. */
  async holdUntil<T>(body: Uint8Array, stored: Promise<T>): Promise<T> {
    this.#bufferedBytes += body.length;
    try {
      return await stored;
    } finally {
      this.#bufferedBytes -= body.length;
    }
  }

  async #stream({ body }: Request, maxBodyBytes: number): Promise<Uint8Array> {
    const budgetBytes = Math.max(LEAST_BUDGET_BYTES, 2 * maxBodyBytes);
    const chunks: Uint8Array[] = [];
    let size = 0;
    try {
      // Cancelling the stream could close the connection before the answer is out.
      for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
        size += chunk.length;
        this.#bufferedBytes += chunk.length;
        if (size > maxBodyBytes) throw tooLarge(`at least ${size} bytes`, maxBodyBytes);
        if (this.#bufferedBytes > budgetBytes) throw new NotAccepting("too many large requests are under way");
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    } finally {
      this.#bufferedBytes -= size;
    }
  }
}

// libSQL calls block their thread, so whatever makes them lives in a worker and is called through messages.
import { parentPort, Worker } from "node:worker_threads";
import { errorCode, errorText } from "./errors.ts";

/** An object's methods, as seen from another thread. Calls start in the order they were made. */
export type Remote<T> = {
  [K in keyof T as T[K] extends (...args: never[]) => unknown ? K : never]: T[K] extends (...args: infer A) => infer R
    ? (...args: A) => Promise<Awaited<R>>
    : never;
};

export interface Thread<T> {
  readonly remote: Remote<T>;
  /** Settles only if the thread ends without being stopped. */
  readonly failed: Promise<Error>;
  stop(): Promise<void>;
}

type Call = [id: number, method: string, args: unknown[]];
type Reply = [id: number, result: unknown, failure?: { message: string; code: string | undefined }];

export const isCompiled = import.meta.url.includes("$bunfs");

// In the binary all entry points lie side by side, as JavaScript.
const workerUrl = new URL(isCompiled ? "./worker.js" : "../worker.ts", import.meta.url);

/** Starts a worker that holds one object, made by the service of that name in src/worker.ts. */
export async function startThread<T>(service: string, options: unknown): Promise<Thread<T>> {
  const worker = new Worker(workerUrl);
  const waiting = new Map<number, PromiseWithResolvers<unknown>>();
  let nextId = 0;
  let ended: Error | undefined;
  const failure = Promise.withResolvers<Error>();

  function end(error: Error): void {
    ended ??= Object.assign(error, { code: "THREAD_ENDED" });
    for (const { reject } of waiting.values()) reject(ended);
    waiting.clear();
  }

  function fail(error: Error): void {
    if (!ended) failure.resolve(error);
    end(error);
  }

  function call(method: string, args: unknown[]): Promise<unknown> {
    if (ended) return Promise.reject(ended);
    const reply = Promise.withResolvers<unknown>();
    worker.postMessage([nextId, method, args] satisfies Call);
    waiting.set(nextId++, reply);
    return reply.promise;
  }

  async function stop(): Promise<void> {
    end(new Error(`the ${service} thread was stopped`));
    await worker.terminate();
  }

  worker.on("message", ([id, result, thrown]: Reply) => {
    const reply = waiting.get(id);
    waiting.delete(id);
    if (thrown) reply?.reject(Object.assign(new Error(thrown.message), { code: thrown.code }));
    else reply?.resolve(result);
  });
  worker.on("error", (error) => fail(new Error(`the ${service} thread failed: ${errorText(error)}`)));
  worker.on("exit", () => fail(new Error(`the ${service} thread ended`)));

  try {
    await call(service, [options]);
  } catch (error) {
    await stop();
    throw error;
  }
  return { remote: remoteOf<T>(call), failed: failure.promise, stop };
}

export function remoteOf<T>(call: (method: string, args: unknown[]) => Promise<unknown>): Remote<T> {
  // Without the exception for `then`, awaiting the proxy would be taken for a call.
  const get = (_: object, method: string) =>
    method === "then" ? undefined : (...args: unknown[]) => call(method, args);
  return new Proxy({}, { get }) as Remote<T>;
}

/** The worker's side: the first call names the service, and the later ones go to the object that it made. */
export function serveThread(services: Record<string, (options: never) => Promise<object>>): void {
  let target: object | undefined;
  parentPort?.on("message", async ([id, method, args]: Call) => {
    let reply: Reply;
    try {
      const result = await Reflect.apply(Reflect.get(target ?? services, method), target, args);
      reply = [id, target && result];
      target ??= result as object;
    } catch (error) {
      reply = [id, undefined, { message: errorText(error), code: errorCode(error) }];
    }
    parentPort?.postMessage(reply);
  });
}

// One client's connection: reads its requests within the memory budget and their deadlines, and answers them in order.
import type { Socket } from "node:net";
import { intakeBudget } from "../../base/memory-budget.ts";
import type { ClientCertificate } from "../../protocols/listening/access.ts";
import { type ParseError, type RequestHead, RequestParser } from "./llhttp.ts";
import { HttpRefusal, type HttpReply, HttpRequest, replyText } from "./request.ts";

export interface Handler {
  maxBodyBytes(): number;
  /** Never rejects. */
  answer(request: HttpRequest): Promise<HttpReply>;
  /** For bytes that make no request. */
  answerRefusal(refusal: HttpRefusal): HttpReply;
}

export interface Deadlines {
  idleMs: number;
  /** For a head, and again for a body. */
  requestMs: number;
  /** If set, a request may take longer while it keeps up this pace, and `requestMs` is its longest silence. */
  leastBytesPerSecond?: number | undefined;
}

/** A connection that waits for memory holds what it last read, so there may be only so many. */
const MOST_WAITING = 64;
const LONGEST_WAIT_MS = 60_000;
/** What a request costs besides its body. */
const REQUEST_BYTES = 2000;
const MOST_PIPELINED = 1000;
/** What C strings and `println` leave after a body. */
const PADDING = /^[\0\s]*$/;
const NEXT_REQUEST = /^[A-Z]+ \//;

let waitingConnections = 0;

export class HttpConnection {
  /** In order, from the one that is being answered to the one that is arriving. */
  readonly #requests: HttpRequest[] = [];
  readonly #memory = intakeBudget.open("receiving");
  readonly #parser = new RequestParser({
    onHead: (head) => this.#begin(head),
    onBody: (bytes) => this.#arriving?.add(bytes),
    onEnd: () => {
      if (this.#arriving) this.#arriving.isComplete = true;
      this.#justCompleted = this.#arriving;
      this.#arriving = undefined;
    },
  });
  #arriving: HttpRequest | undefined;
  /** The request that the latest bytes completed. */
  #justCompleted: HttpRequest | undefined;
  #isAnswering = false;
  #isWaitingForMemory = false;
  /** No further request is taken. `refusal` is the last answer, if it has to be told why. */
  #ending: { refusal?: HttpRefusal | undefined } | undefined;
  #phaseSinceMs = performance.now();
  #heardAtMs = this.#phaseSinceMs;

  constructor(
    private readonly socket: Socket,
    private readonly certificate: ClientCertificate | undefined,
    private readonly handler: Handler,
  ) {
    // Some devices close their side as soon as the request is out, and then wait for the answer.
    socket.allowHalfOpen = true;
    socket.setNoDelay(true);
    socket.on("data", (bytes: Buffer) => this.#read(bytes));
    socket.on("drain", () => this.#regulate());
    socket.once("end", () => this.#breakOff(this.#arriving && new HttpRefusal(400, "the body was cut short")));
    socket.once("close", () => {
      this.#breakOff(this.#arriving && new HttpRefusal(400, "the body was cut short"));
      this.#parser.close();
      this.#regulate();
    });
  }

  get isIdle(): boolean {
    return this.#requests.length === 0 && !this.#parser.isInRequest;
  }

  /** Closes it once the requests that it has begun are answered. */
  finish(): void {
    this.#ending ??= {};
    void this.#answerAll();
  }

  checkDeadlines(nowMs: number, { idleMs, requestMs, leastBytesPerSecond }: Deadlines): void {
    const [phaseMs, silentMs] = [nowMs - this.#phaseSinceMs, nowMs - this.#heardAtMs];
    if (this.#isWaitingForMemory) {
      if (silentMs > LONGEST_WAIT_MS) this.#refuseForMemory();
      return;
    }
    // A request that has arrived whole may wait as long as its answer takes.
    if (this.#requests[0]?.isComplete) return;
    if (this.socket.writableEnded || !this.#parser.isInRequest) {
      if (phaseMs > (this.socket.writableEnded ? requestMs : idleMs)) this.socket.destroy();
      return;
    }
    const earnedMs = leastBytesPerSecond ? (1000 * (this.#arriving?.receivedBytes ?? 0)) / leastBytesPerSecond : 0;
    if (silentMs <= requestMs && phaseMs <= requestMs + earnedMs) return;
    const reason = `the request from ${this.socket.remoteAddress} took longer than "requestTimeout" to arrive`;
    this.#breakOff(new HttpRefusal(408, reason));
  }

  #begin(head: RequestHead): void {
    this.#justCompleted = undefined;
    if (this.#requests.length >= MOST_PIPELINED) this.#ending ??= {};
    if (this.#ending) return;
    const invite = () => this.socket.write("HTTP/1.1 100 Continue\r\n\r\n");
    this.#arriving = new HttpRequest(head, this.certificate, this.handler.maxBodyBytes(), invite);
    this.#requests.push(this.#arriving);
    this.#phaseSinceMs = this.#heardAtMs;
    if (!head.keepsAlive) this.#ending = {};
  }

  #read(bytes: Buffer): void {
    if (this.#ending && !this.#arriving) return;
    this.#heardAtMs = performance.now();
    const arriving = this.#arriving;
    if (!this.#parser.isInRequest) this.#phaseSinceMs = this.#heardAtMs;
    const error = this.#parser.read(bytes);
    if (error) this.#onParseError(error);
    this.#justCompleted = undefined;
    arriving?.deliver();
    this.#regulate();
    void this.#answerAll();
  }

  #onParseError({ code, reason, rest }: ParseError): void {
    const before = this.#justCompleted;
    const isBetweenRequests = /METHOD|CLOSED_CONNECTION/.test(code);
    if (isBetweenRequests && (PADDING.test(rest) || (this.#ending && NEXT_REQUEST.test(rest)))) {
      this.#parser.reset();
    } else if (before && isBetweenRequests) {
      // Storing what the length covers could turn 1234 into 12.
      const isUnstated = Number.isNaN(before.head.statedBytes) && !before.head.headers["transfer-encoding"];
      before.refuse(isUnstated ? lengthRequired() : new HttpRefusal(400, "the body is longer than its Content-Length"));
      this.#breakOff(undefined);
    } else {
      const status = code === "HPE_HEADER_OVERFLOW" ? 431 : 400;
      this.#breakOff(new HttpRefusal(status, `the request is not proper HTTP: ${reason}`));
    }
  }

  /** Reads no more. The refusal answers the request that was arriving, or else follows the other answers. */
  #breakOff(refusal: HttpRefusal | undefined): void {
    if (refusal) this.#arriving?.refuse(refusal);
    this.#ending = { refusal: this.#arriving ? undefined : (this.#ending?.refusal ?? refusal) };
    this.#arriving = undefined;
    void this.#answerAll();
  }

  #refuseForMemory(): void {
    this.#breakOff(new HttpRefusal(503, "too many large requests are under way", { "retry-after": "5" }));
    this.#memory.release();
  }

  /** Draws on the budget for what is held, and reads on only while there is room and the client takes its answers. */
  #regulate(): void {
    if (this.#isWaitingForMemory) {
      if (!this.#arriving || this.#arriving.refusal) this.#memory.release();
      return;
    }
    const headBytes = this.#ending ? 0 : this.#parser.heldBytes;
    let bytes = headBytes;
    for (const { heldBytes } of this.#requests) bytes += heldBytes + REQUEST_BYTES;
    const arriving = this.#arriving?.refusal ? undefined : this.#arriving;
    const finalBytes = Math.max(bytes, arriving?.head.statedBytes || 0);
    if (!this.#memory.tryResize(bytes, finalBytes) && (arriving || headBytes > 0)) {
      if (arriving && waitingConnections < MOST_WAITING) void this.#awaitMemory(bytes, finalBytes);
      else this.#refuseForMemory();
    }
    const mustPause = this.#isWaitingForMemory || this.#requests.length > 1 || this.socket.writableNeedDrain;
    if (mustPause) this.socket.pause();
    else if (this.socket.isPaused()) this.socket.resume();
  }

  async #awaitMemory(bytes: number, finalBytes: number): Promise<void> {
    this.#isWaitingForMemory = true;
    waitingConnections++;
    await this.#memory.resize(bytes, finalBytes);
    waitingConnections--;
    this.#isWaitingForMemory = false;
    // The wait was not the sender's fault.
    this.#phaseSinceMs += performance.now() - this.#heardAtMs;
    this.#heardAtMs = performance.now();
    this.#regulate();
  }

  async #answerAll(): Promise<void> {
    if (this.#isAnswering) return;
    this.#isAnswering = true;
    for (let request = this.#requests[0]; request; request = this.#requests[0]) {
      const reply = await this.handler.answer(request);
      this.#requests.shift();
      if (request === this.#arriving) {
        // The rest of the body is read and thrown away, since a reset could lose the answer. It may never be sent.
        request.refuse(new HttpRefusal(reply.status, "it is answered"));
        this.#breakOff(undefined);
      }
      this.#send(reply, request.head.method === "HEAD");
      this.#phaseSinceMs = this.#heardAtMs = performance.now();
      this.#regulate();
    }
    this.#isAnswering = false;
    if (!this.#ending || this.socket.writableEnded) return;
    const { refusal } = this.#ending;
    this.#ending = {};
    if (refusal) this.#send(this.handler.answerRefusal(refusal), false);
    this.#phaseSinceMs = performance.now();
    this.socket.end();
  }

  #send(reply: HttpReply, isHeadOnly: boolean): void {
    const isLast = this.#ending !== undefined && !this.#ending.refusal && this.#requests.length === 0;
    if (this.socket.writable) this.socket.write(replyText(reply, isLast, isHeadOnly));
  }
}

export const lengthRequired = () =>
  new HttpRefusal(411, "the request has no Content-Length, so its body can't be told from what follows: send one");

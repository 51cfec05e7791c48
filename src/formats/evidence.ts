/**
 * A question that the whole of a message answers, unless the input states the answer. Until all of it has been seen,
 * a reader gets the best answer so far, and the message is read again if that turns out wrong.
 */
export abstract class Evidence<Answer extends string, Doubt extends string> {
  private final: Answer | Doubt | undefined;
  private readonly given = new Set<Answer | undefined>();

  constructor(readonly stated: Answer | undefined) {
    this.final = stated;
  }

  /** From what has been seen so far. */
  protected abstract verdict(): Answer | Doubt;
  abstract isAnswer(verdict: Answer | Doubt): verdict is Answer;

  get isSettled(): boolean {
    return this.final !== undefined;
  }

  get isProvisional(): boolean {
    return this.given.size > 0;
  }

  get isInDoubt(): boolean {
    return this.final !== undefined && !this.isAnswer(this.final);
  }

  /** Undefined for a doubt that the rest of the message may still resolve. */
  ask(): Answer | Doubt | undefined {
    if (this.final) return this.final;
    const verdict = this.verdict();
    const answer = this.isAnswer(verdict) ? verdict : undefined;
    this.given.add(answer);
    return answer;
  }

  /** Tells whether any reader was given something else than the final verdict. */
  settle(): boolean {
    this.final ??= this.verdict();
    const wasWrong = [...this.given].some((answer) => answer !== this.final);
    this.given.clear();
    return wasWrong;
  }
}

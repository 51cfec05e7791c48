// Sets of sequence numbers. In memory they are rising arrays; on disk, varint pairs of a gap and a run's length.

/** Far above any segment. It keeps damaged bytes from asking for endless memory. */
const MOST_SEQUENCES = 5_000_000;

export function packSequences(sequences: readonly number[]): Uint8Array {
  const bytes: number[] = [];
  function writeVarint(value: number): void {
    let rest = value;
    for (; rest >= 128; rest = Math.floor(rest / 128)) bytes.push(128 + (rest % 128));
    bytes.push(rest);
  }
  let runStart = 0;
  let previousEnd = 0;
  sequences.forEach((sequence, index) => {
    if (sequences[index + 1] === sequence + 1) return;
    const length = index + 1 - runStart;
    writeVarint(sequence + 1 - length - previousEnd);
    writeVarint(length);
    runStart = index + 1;
    previousEnd = sequence + 1;
  });
  return Uint8Array.from(bytes);
}

export function unpackSequences(bytes: Uint8Array): number[] {
  const sequences: number[] = [];
  let next = 0;
  let isGap = true;
  let value = 0;
  let scale = 1;
  for (const byte of bytes) {
    value += (byte % 128) * scale;
    scale *= 128;
    if (byte >= 128) continue;
    if (isGap) next += value;
    else for (; value > 0 && sequences.length < MOST_SEQUENCES; value--) sequences.push(next++);
    [isGap, value, scale] = [!isGap, 0, 1];
  }
  return sequences;
}

/** Tells for each of a rising series of questions whether that sequence is in the set. */
export function risingLookup(set: readonly number[]): (sequence: number) => boolean {
  let index = 0;
  return (sequence) => {
    while ((set[index] ?? Number.POSITIVE_INFINITY) < sequence) index++;
    return set[index] === sequence;
  };
}

export function sequencesFrom(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => first + index);
}

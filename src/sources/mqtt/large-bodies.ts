// Bounds the large messages that are between their socket and their commit. The intake decodes them a few at a time,
// and leaves the bodies of those that wait to their source.

const LARGE_BYTES = 16 * 1024;
const MOST_BYTES = 8e6;

let heldBytes = 0;
let room: PromiseWithResolvers<void> | undefined;

/** Undefined if a packet of this size may be submitted now. A small one always may. */
export function roomForBody(bytes: number): Promise<void> | undefined {
  if (bytes <= LARGE_BYTES || heldBytes < MOST_BYTES) return undefined;
  room ??= Promise.withResolvers();
  return room.promise;
}

export function holdBody(bytes: number, until: Promise<unknown>): void {
  if (bytes <= LARGE_BYTES) return;
  heldBytes += bytes;
  const release = () => {
    heldBytes -= bytes;
    room?.resolve();
    room = undefined;
  };
  until.then(release, release);
}

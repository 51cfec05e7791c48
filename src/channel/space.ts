// How `maxBytes`, or the room on a smaller disk, is shared out.
import { SMALLEST_CHANNEL_BYTES } from "./options.ts";

export interface SpacePlan {
  /** The WAL's share. One commit that changes very many pages can pass it, and the WAL is then emptied at once. */
  walBytes: number;
  /** It is folded into the main file at this size. */
  checkpointBytes: number;
  /** The most data in one transaction. The WAL's other room is for the pages that keep track of it. */
  transactionBytes: number;
  /** A file to delete when something else has filled the disk, so that the channel can still drain. */
  ballastBytes: number;
  /** The main file never grows past this. */
  fileBytes: number;
  /** The part of the main file that intake leaves for dead letters. */
  letterBytes: number;
  /** The part that it leaves for parking and merging. */
  workBytes: number;
}

export function planSpace(roomBytes: number, deadLetterBytes: number): SpacePlan {
  const scale = Math.max(roomBytes, SMALLEST_CHANNEL_BYTES);
  const walBytes = Math.min(scale / 5, 64e6);
  const checkpointBytes = Math.min(walBytes / 4, 2e6);
  const ballastBytes = Math.min(scale / 12, 4e6);
  return {
    walBytes,
    checkpointBytes,
    transactionBytes: (walBytes - checkpointBytes) / 2,
    ballastBytes,
    fileBytes: roomBytes - walBytes - ballastBytes,
    letterBytes: deadLetterBytes,
    workBytes: Math.min(scale / 12, 32e6),
  };
}

/** The file system around the channel. */
export interface Disk {
  /** The plan for the configured size. */
  readonly configured: SpacePlan;
  /** The plan for now, which is smaller if the disk has less room than that. */
  plan(): SpacePlan;
  /** Gives up the ballast if the disk is nearly full. Tells whether it did, so that a failed write may work now. */
  relieve(): boolean;
  isWalPastShare(): boolean;
  /** Called after each commit. */
  committed(channelId: string, nextSequence: number): void;
  /** Keeps damaged bytes beside the channel, and gives the file's name. */
  setAside(label: string, bytes: Uint8Array): string;
}

// The driver writes a document without a pause, which for half a million small objects takes 0.5 s and 200 MB. It has no
// way to take BSON that is ready, so this poses as an ObjectId, which writes itself. heavy-values.test.ts compares the bytes.
import { BSON, ObjectId } from "mongodb";

const OBJECT_ID = 0x07;
/** The type, and the name "0" with its NUL, which the driver has written by then. */
const HEAD_BYTES = 3;

let isMeasuring = false;

class Elements extends ObjectId {
  constructor(private readonly parts: readonly Uint8Array[]) {
    super();
  }

  toBSON(): unknown {
    return isMeasuring ? this.parts : this;
  }

  serializeInto(document: Uint8Array, index: number): number {
    if (document[index - HEAD_BYTES] !== OBJECT_ID) throw new Error("the driver writes an ObjectId in an unknown way");
    let end = index - HEAD_BYTES;
    for (const part of this.parts) {
      document.set(part, end);
      end += part.length;
    }
    return end - index;
  }
}

/** The members as BSON, without the length before them and the NUL after them. */
export const elementsOf = (members: Map<string, unknown>) => BSON.serialize(members).subarray(4, -1);

/** An array or object that the driver writes with these elements, which come from `elementsOf`. */
export function spliced(isArray: boolean, parts: readonly Uint8Array[]): unknown {
  if (parts.length === 0) return isArray ? [] : {};
  return isArray ? [new Elements(parts)] : { 0: new Elements(parts) };
}

/** Its size, to within a few bytes for each part of a spliced value. */
export function messageBytes(message: object): number {
  isMeasuring = true;
  try {
    return BSON.calculateObjectSize(message);
  } finally {
    isMeasuring = false;
  }
}

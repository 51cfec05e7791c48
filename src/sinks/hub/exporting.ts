// Writes the sink's backlog to a file for the hub, and reads the hub's receipt.
import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { fileProblem, readText } from "../../base/document/document.ts";
import type { Carrier } from "../../contracts/fleet.ts";
import type { SinkContext, SubBatch } from "../../contracts/sink.ts";
import { viaStream } from "../../contracts/via.ts";
import { BatchEncoder, nextBatch } from "../../protocols/hub/encoder.ts";
import { FILE_DICTIONARY_BYTES, openExport, parseReceipt, writeExport } from "../../protocols/hub/export-file.ts";
import { HAS_OVERTAKEN, messageOf } from "../../protocols/hub/messages.ts";
import { readCertificate } from "../../protocols/listening/certificates.ts";
import { loginOf } from "./dial.ts";
import type { HubSinkOptions } from "./options.ts";
import { isTooLarge, shipmentOf, TOO_LARGE } from "./shipment.ts";

const MOST_RECEIPT_BYTES = 1_000_000;

async function* encoded(batches: AsyncIterable<SubBatch>, gatewayId: string): AsyncGenerator<Buffer> {
  const encoder = new BatchEncoder(gatewayId, FILE_DICTIONARY_BYTES);
  for await (const batch of batches) {
    const large = batch.events.find(isTooLarge);
    if (large) throw new Error(`event ${large.eventId}: ${TOO_LARGE}; take it out with "cygnet skip"`);
    for (let start = 0; start < batch.events.length; ) {
      const { events } = nextBatch(batch.events, start);
      yield messageOf(batch.priority ? HAS_OVERTAKEN : 0, encoder.encode(shipmentOf(batch).stream, events));
      start += events.length;
    }
  }
}

export function fileCarrier(options: HubSinkOptions, context: SinkContext): Carrier<SubBatch> {
  const { name: sink, baseFolder, gatewayId = "" } = context;

  /** A new export holds all of an earlier one that was not confirmed. Any other file may be the only copy of something. */
  async function mayReplace(path: string): Promise<boolean> {
    await using earlier = await openExport(path).catch(() => undefined);
    return earlier !== undefined && earlier.header.gatewayId === gatewayId && earlier.header.sink === sink;
  }

  return {
    async write(path, batches) {
      try {
        if (existsSync(path) && !(await mayReplace(path))) throw new Error("it exists, and is no export of this sink");
        const certificate = options.tls?.cert && readCertificate("cert", resolve(baseFolder, options.tls.cert))[1];
        const commonName = certificate
          ? /^CN=(.*)$/m.exec(certificate.subject)?.[1]?.replace(/\\(.)/g, "$1")
          : undefined;
        const header = { gatewayId, sink, user: loginOf(options).user, commonName };
        return await writeExport(path, header, encoded(batches, gatewayId));
      } catch (error) {
        throw new Error(`cannot write ${path}: ${fileProblem(error)}`);
      }
    },
    readReceipt(path) {
      try {
        if (statSync(path).size > MOST_RECEIPT_BYTES) throw new Error('it is not a receipt from "cygnet import"');
        const receipt = parseReceipt(readText(path));
        if (receipt.gatewayId !== gatewayId || receipt.sink !== sink) {
          throw new Error(`it is for sink "${receipt.sink}" of the gateway "${receipt.gatewayId}"`);
        }
        const marks = new Map(receipt.marks);
        return ({ stream }) => marks.get(viaStream(stream)) ?? 0;
      } catch (error) {
        throw new Error(`cannot use the receipt ${path}: ${fileProblem(error)}`);
      }
    },
  };
}

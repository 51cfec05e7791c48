import { errorText } from "../../base/errors.ts";
import { startThread } from "../../base/threads.ts";
import { Refusal } from "../../event/message.ts";
import type { InputOptions } from "../input-options.ts";
import type { sheetAsCsv } from "./sheet.ts";

/** What the thread takes at the most. More than the memory budget, so that workbooks are read one at a time. */
export const WORKBOOK_BYTES = 100e6;

/** An xlsx workbook as the CSV that the input's options describe. */
export async function workbookAsCsv(bytes: Uint8Array, options: InputOptions): Promise<Uint8Array> {
  const { sheet, delimiter = ",", decimalMark = "." } = options;
  const thread = await startThread<{ sheetAsCsv: typeof sheetAsCsv }>("workbook", undefined);
  try {
    return await thread.remote.sheetAsCsv({
      bytes,
      sheet,
      decimalMark,
      delimiter: delimiter === "spaces" ? "\t" : delimiter,
    });
  } catch (error) {
    throw new Refusal(`cannot read this zip archive as an xlsx workbook: ${errorText(error)}`);
  } finally {
    await thread.stop();
  }
}

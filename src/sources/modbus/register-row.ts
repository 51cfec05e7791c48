// The words and numbers of vendors' register lists: which column is which, and what one row says.
import { COLUMNS, type RegisterListOptions } from "./options.ts";
import { holdsBits, NUMBER_TYPES, type PointOptions, TABLES, type Table } from "./points.ts";

export type Column = (typeof COLUMNS)[number];
/** A row's cells that are not empty. */
export type Cells = Partial<Record<Column, string>>;

export interface RegisterList extends RegisterListOptions {
  headings: Cells;
  hasDecimalComma: boolean;
}

/** Letter case, spaces, punctuation and a remark in brackets make no difference. */
const plain = (text: string) => text.toLowerCase().replace(/[([].*|[^\p{L}\p{N}]/gsu, "");

/** Each meaning's spellings, as `plain` gives them. */
type Vocabulary<Meaning extends string> = Partial<Record<Meaning, string>>;

/** An earlier heading is preferred to a later one. */
const HEADINGS: Vocabulary<Column> = {
  name: "name pointname point tagname tag attribute signalname signal variable parametername parameter registername description",
  address: "address addr registeraddress modbusaddress startaddress addressdec register reg registernumber addresshex",
  table: "table registertype objecttype functioncode function fc area",
  as: "as datatype dataformat format type",
  byteOrder: "byteorder order wordorder endianness endian",
  registers: "registers words length size count quantity",
  scale: "scale scalefactor scalingfactor scaling factor multiplier resolution",
  divisor: "divisor divider",
};

const TABLE_WORDS: Vocabulary<Table> = {
  coil: "coil coils 1 01 0x01 fc1 fc01 0x",
  discrete: "discrete discreteinput discreteinputs di 2 02 0x02 fc2 fc02 1x",
  holding: "holding holdingregister holdingregisters hr 3 03 0x03 fc3 fc03 4x",
  input: "input inputregister inputregisters ir 4 04 0x04 fc4 fc04 3x",
};

/** INT, DINT, REAL and the like have the sizes that IEC 61131-3 gives them. */
const TYPE_WORDS: Vocabulary<NonNullable<PointOptions["as"]> | "bit"> = {
  u16: "u16 uint16 int16u unsigned16 uint word ushort",
  i16: "i16 int16 s16 sint16 signed16 int short",
  u32: "u32 uint32 int32u unsigned32 udint dword ulong",
  i32: "i32 int32 s32 sint32 signed32 dint long",
  u64: "u64 uint64 int64u unsigned64 ulint lword",
  i64: "i64 int64 s64 sint64 signed64 lint",
  f32: "f32 float32 float real real32 single",
  f64: "f64 float64 double lreal real64",
  text: "text string str ascii utf8",
  bit: "bit bool boolean",
};

const ORDER_WORDS: Vocabulary<NonNullable<PointOptions["byteOrder"]>> = {
  ABCD: "abcd abcdefgh ab big bigendian be",
  CDAB: "cdab ghefcdab wordswap wordswapped",
  BADC: "badc badcfehg ba byteswap byteswapped",
  DCBA: "dcba hgfedcba",
};

function meaningOf<Meaning extends string>(words: Vocabulary<Meaning>, cell: string): Meaning | undefined {
  return (Object.keys(words) as Meaning[]).find((meaning) => words[meaning]?.split(" ").includes(plain(cell)));
}

function requireMeaning<Meaning extends string>(words: Vocabulary<Meaning>, cell: string, what: string): Meaning {
  const meaning = meaningOf(words, cell);
  if (meaning) return meaning;
  throw new Error(`expected ${what} (${Object.keys(words).join(", ")}), found "${cell}"`);
}

export const isUnused = (name = "") => ["reserved", "unused", "notused", "spare"].includes(plain(name));

/** The index of each column that the headings have. `stated` overrides the usual headings. */
export function columnsOf(headings: readonly string[], stated: Cells): Map<Column, number> {
  const columns = new Map<Column, number>();
  const lower = headings.map((heading) => heading.toLowerCase());
  const plainHeadings = headings.map(plain);
  const note = (column: Column, index: number) => {
    if (index >= 0 && !columns.has(column) && ![...columns.values()].includes(index)) columns.set(column, index);
  };
  for (const column of COLUMNS) if (stated[column]) note(column, lower.indexOf(stated[column].toLowerCase()));
  for (const column of COLUMNS.filter((each) => stated[each] === undefined)) {
    for (const word of (HEADINGS[column] ?? column).split(" ")) note(column, plainHeadings.indexOf(word));
  }
  // Beside a column of data types, "Type" is that of the register.
  if (stated.table === undefined) note("table", plainHeadings.indexOf("type"));
  if (columns.has("address")) for (const table of TABLES) columns.delete(table);
  return columns;
}

/** Some headings mean opposite things to different vendors. */
export function doubtfulHeading(
  headings: readonly string[],
  columns: Map<Column, number>,
  stated: Cells,
  rows: readonly Cells[],
) {
  const gain = headings.find((heading) => plain(heading) === "gain");
  if (gain && stated.scale === undefined && stated.divisor === undefined) {
    return `"${gain}" may multiply or divide: give it as "scale" or as "divisor" in "pointsFile.columns"`;
  }
  const offset = columns.get("offset");
  if (offset === undefined || stated.offset || offset > (columns.get("scale") ?? offset)) return undefined;
  const cells = rows.flatMap((row) => row.offset ?? []);
  const isNoAddress = cells.every((cell) => /^0$/.test(cell)) || cells.some((cell) => /^[-−]|[.,]\d\d?$/.test(cell));
  if (isNoAddress) return undefined;
  return `"${headings[offset]}" may be an address or a number to add: set "offset" in "pointsFile.columns" to it, or to ""`;
}

function addressNumber(cell: string, heading = ""): number {
  // Of a range such as 40001-40002, the first.
  const text = cell.replace(/\s*(?:[-–~]|\.\.)\s*\w+$/, "");
  const hex =
    /^(?:0x([\da-f]+)|([\da-f]+)h)$/i.exec(text) ?? (/hex/i.test(heading) ? /^([\da-f]+)$/i.exec(text) : null);
  if (hex) return Number.parseInt(hex[1] ?? hex[2] ?? "", 16);
  const digits = text.replace(/^(?!\d[.,]000)(\d{1,3})[.,'’\s](\d{3})$/, "$1$2").replace(/[.,]0{1,2}$/, "");
  if (/^\d+$/.test(digits)) return Number(digits);
  throw new Error(`expected an address such as 100 or 0x64, found "${cell}"`);
}

/** In Modicon's numbers the first of five or six digits is the table, and the rest count from 1. */
const MODICON_TABLES: Record<number, Table> = { 0: "coil", 1: "discrete", 3: "input", 4: "holding" };

function placeOf(cell: string, table: Table | undefined, list: RegisterList): [Table, number] {
  const number = addressNumber(cell, list.headings.address);
  const size = number >= 100_000 || /^\d{6}$/.test(cell) ? 100_000 : 10_000;
  const implied = MODICON_TABLES[Math.floor(number / size)];
  if (list.numbering === "modicon") {
    if (!implied || implied !== (table ?? implied)) throw new Error(`${cell} is no Modicon number for its table`);
    return [implied, (number % size) - 1];
  }
  const mayBeModicon = implied && implied !== "coil" && implied === (table ?? implied) && !/[a-z]/i.test(cell);
  if (mayBeModicon && !list.numbering) {
    throw new Error(
      `${cell} may mean ${implied} ${(number % size) - 1}, or the address ${number} itself: ` +
        'write "pointsFile" as { "file": …, "numbering": "modicon" }, or with "from-0" or "from-1"',
    );
  }
  if (!table)
    throw new Error(
      'it has no table: add a column "table", or write "pointsFile" as { "file": …, "table": "holding" }',
    );
  return [table, list.numbering === "from-1" ? number - 1 : number];
}

function numberOf(cell: string | undefined, { hasDecimalComma }: RegisterList): number | undefined {
  if (cell === undefined) return undefined;
  const text = cell.replace(/^[x×*]\s*/i, "").replace("−", "-");
  const [, mark] = /^-?[1-9]\d{0,2}([.,])\d{3}$/.exec(text) ?? [];
  if (mark === (hasDecimalComma ? "." : ","))
    throw new Error(`"${cell}" may have thousands or decimals: write it plainly`);
  const [top = Number.NaN, bottom = 1] = text.split("/").map((part) => Number(part.replace(",", ".") || Number.NaN));
  if (Number.isFinite(top / bottom)) return top / bottom;
  throw new Error(`expected a number such as 0.1, found "${cell}"`);
}

function registerOptions(row: Cells, list: RegisterList): PointOptions {
  const type = row.as === undefined ? "u16" : requireMeaning(TYPE_WORDS, row.as, "a data type");
  const as = type === "bit" ? "u16" : type;
  const [bit, length] = [numberOf(row.bit, list), numberOf(row.registers, list)];
  const registers = length && Math.ceil(length / (/byte/i.test(list.headings.registers ?? "") ? 2 : 1));
  if (type === "bit" && bit === undefined) throw new Error('a bit of a register needs its number in a column "bit"');
  if (as !== "text" && registers && registers !== NUMBER_TYPES[as].registers) {
    throw new Error(`its length of ${registers} registers does not fit the type ${as}`);
  }
  const scale = (numberOf(row.scale, list) ?? 1) / (numberOf(row.divisor, list) ?? 1);
  return {
    as,
    bit,
    byteOrder: row.byteOrder === undefined ? undefined : requireMeaning(ORDER_WORDS, row.byteOrder, "a byte order"),
    registers: as === "text" ? registers : undefined,
    scale: scale === 1 ? undefined : scale,
    offset: numberOf(row.offset, list) || undefined,
  };
}

/** What the row would be in the configuration. Throws the cause if a cell can't be read. */
export function pointOf(cells: Cells, list: RegisterList): PointOptions {
  // A lone column "Type" may hold tables and not data types.
  const row =
    !cells.table && meaningOf(TABLE_WORDS, cells.as ?? "") ? { ...cells, table: cells.as, as: undefined } : cells;
  const ownColumn = TABLES.find((each) => row[each]);
  const named = row.table === undefined ? list.table : requireMeaning(TABLE_WORDS, row.table, "a table");
  const [table, address] = placeOf(row[ownColumn ?? "address"] ?? "", ownColumn ?? named, list);
  return { [table]: address, ...(holdsBits(table) ? {} : registerOptions(row, list)) };
}

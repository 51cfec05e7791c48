// What Java 17 means by \d, \w, \p{Alpha}, \p{IsGreek} and their relatives.
import { type CharSet, scan } from "./char-set.ts";

const CASED = "\\p{Lowercase}\\p{Uppercase}\\p{Lt}";
const WORD = "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\p{Join_Control}";

/** By default, and with the flag U or the prefix Is. */
const POSIX = new Map([
  ["Lower", ["a-z", "\\p{Lowercase}"]],
  ["Upper", ["A-Z", "\\p{Uppercase}"]],
  ["ASCII", ["\\0-\\x7f", "\\0-\\x7f"]],
  ["Alpha", ["A-Za-z", "\\p{Alphabetic}"]],
  ["Digit", ["0-9", "\\p{Nd}"]],
  ["Alnum", ["A-Za-z0-9", "\\p{Alphabetic}\\p{Nd}"]],
  ["Punct", ["!-/:-@[-`{-~", "\\p{P}"]],
  ["Graph", ["!-~", "^\\p{Z}\\p{Cc}\\p{Cs}\\p{Cn}"]],
  ["Print", [" -~", "^\\p{Zl}\\p{Zp}\\p{Cc}\\p{Cs}\\p{Cn}"]],
  ["Blank", [" \\t", "\\p{Zs}\\t"]],
  ["Cntrl", ["\\0-\\x1f\\x7f", "\\p{Cc}"]],
  ["XDigit", ["0-9A-Fa-f", "\\p{Nd}\\p{Hex_Digit}"]],
  ["Space", [" \\t-\\r", "\\p{White_Space}"]],
]);

const ESCAPES = new Map([
  ["d", POSIX.get("Digit")],
  ["s", POSIX.get("Space")],
  ["w", ["A-Za-z0-9_", WORD]],
  ["h", [" \\t\\xa0\\u1680\\u180e\\u2000-\\u200a\\u202f\\u205f\\u3000"]],
  ["v", ["\\n-\\r\\x85\\u2028\\u2029"]],
]);

const NAMED = new Map([
  ["javaLowerCase", "\\p{Lowercase}"],
  ["javaUpperCase", "\\p{Uppercase}"],
  ["javaTitleCase", "\\p{Lt}"],
  ["javaDigit", "\\p{Nd}"],
  ["javaLetter", "\\p{L}"],
  ["javaLetterOrDigit", "\\p{L}\\p{Nd}"],
  ["javaAlphabetic", "\\p{Alphabetic}"],
  ["javaIdeographic", "\\p{Ideographic}"],
  ["javaSpaceChar", "\\p{Z}"],
  ["javaWhitespace", "\\t-\\r\\x1c-\\x20\\u1680\\u2000-\\u2006\\u2008-\\u200a\\u2028\\u2029\\u205f\\u3000"],
  ["javaISOControl", "\\p{Cc}"],
  ["javaMirrored", "\\p{Bidi_Mirrored}"],
  ["javaDefined", "\\p{Assigned}"],
  ["javaJavaIdentifierStart", "\\p{L}\\p{Nl}\\p{Sc}\\p{Pc}"],
  ["javaJavaIdentifierPart", "\\p{L}\\p{Nl}\\p{Sc}\\p{Pc}\\p{Nd}\\p{Mc}\\p{Mn}\\p{Cf}\\0-\\x08\\x0e-\\x1b\\x7f-\\x9f"],
  ["LD", "\\p{L}\\p{Nd}"],
  ["L1", "\\0-\\xff"],
  ["all", "^"],
]);

const BINARY = new Map([
  ["alphabetic", "\\p{Alphabetic}"],
  ["assigned", "\\p{Assigned}"],
  ["control", "\\p{Cc}"],
  ["hexdigit", "\\p{Nd}\\p{Hex_Digit}"],
  ["ideographic", "\\p{Ideographic}"],
  ["joincontrol", "\\p{Join_Control}"],
  ["letter", "\\p{L}"],
  ["lowercase", "\\p{Lowercase}"],
  ["uppercase", "\\p{Uppercase}"],
  ["titlecase", "\\p{Lt}"],
  ["punctuation", "\\p{P}"],
  ["whitespace", "\\p{White_Space}"],
  ["word", WORD],
]);

/** JavaScript knows no blocks. These are those of the scripts in wide use; any other is refused by name. */
const BLOCKS = new Map(
  `basiclatin 0 7f, latin1supplement 80 ff, latinextendeda 100 17f, latinextendedb 180 24f, ipaextensions 250 2af,
  combiningdiacriticalmarks 300 36f, greek 370 3ff, greekandcoptic 370 3ff, cyrillic 400 4ff, armenian 530 58f,
  cyrillicsupplement 500 52f, cyrillicsupplementary 500 52f, hebrew 590 5ff, arabic 600 6ff, devanagari 900 97f,
  bengali 980 9ff, tamil b80 bff, thai e00 e7f, georgian 10a0 10ff, hanguljamo 1100 11ff, greekextended 1f00 1fff,
  latinextendedadditional 1e00 1eff, generalpunctuation 2000 206f, currencysymbols 20a0 20cf, arrows 2190 21ff,
  cjksymbolsandpunctuation 3000 303f, hiragana 3040 309f, katakana 30a0 30ff, cjkunifiedideographs 4e00 9fff,
  hangulsyllables ac00 d7af, halfwidthandfullwidthforms ff00 ffef, emoticons 1f600 1f64f`
    .split(",")
    .map((block): [string, CharSet] => {
      const [name = "", first, last] = block.trim().split(" ");
      return [name, [[Number(`0x${first}`), Number(`0x${last}`)]]];
    }),
);

const squeezed = (name: string) => name.toLowerCase().replace(/[-_ ]/g, "");

function category(name: string): string | undefined {
  return NAMED.get(name) ?? (/^([CLMNPSZ][a-z]?|LC)$/.test(name) ? `\\p{${name}}` : undefined);
}

function script(name: string): string {
  const capitalised = name.toLowerCase().replace(/(^|_)[a-z]/g, (start) => start.toUpperCase());
  return `\\p{Script=${capitalised.replace(/\W/g, "?")}}`;
}

function members(name: string, isUnicode: boolean): string | undefined {
  const [, key = "", value = name] = /^(Is|\w+=)(.+)$/.exec(name) ?? [];
  const unicodePosix = [...POSIX].find(([posix]) => posix.toLowerCase() === value.toLowerCase())?.[1][1];
  if (key === "") return (isUnicode ? unicodePosix : POSIX.get(name)?.[0]) ?? category(name);
  if (key === "Is") return BINARY.get(squeezed(value)) ?? unicodePosix ?? category(value) ?? script(value);
  if (/^(sc|script)=/i.test(key)) return script(value);
  return /^(gc|general_category)=/i.test(key) ? category(value) : undefined;
}

/** A class of one case covers every case where case is ignored. */
const CASELESS = new Map([
  ...["a-z", "A-Z"].map((one) => [one, "A-Za-z"] as const),
  ...["\\p{Lu}", "\\p{Ll}", "\\p{Lt}"].map((one) => [one, "\\p{LC}"] as const),
  ...["\\p{Lowercase}", "\\p{Uppercase}"].map((one) => [one, CASED] as const),
]);

export function propertySet(name: string, flags: string): CharSet | undefined {
  const block = /^(?:In|blk=|block=)(.+)$/.exec(name)?.[1];
  if (block !== undefined) return BLOCKS.get(squeezed(block));
  const found = members(name, flags.includes("U"));
  try {
    return found === undefined ? undefined : scan((flags.includes("i") && CASELESS.get(found)) || found);
  } catch {
    return undefined;
  }
}

/** For the lower-case letter of an escape such as \d. */
export function escapeSet(letter: string, flags: string): CharSet | undefined {
  const [plain, unicode = plain] = ESCAPES.get(letter) ?? [];
  const found = flags.includes("U") ? unicode : plain;
  return found === undefined ? undefined : scan(found);
}

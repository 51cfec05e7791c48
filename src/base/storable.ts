/** No SQL store takes a lone surrogate, and most refuse or cut at a NUL. */
export const isStorable = (text: string): boolean => !text.includes("\0") && text.isWellFormed();

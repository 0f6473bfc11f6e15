/** What the two kinds of tokenizer have in common. */

/** GGUF's types of token. */
export const [NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE] = [1, 2, 3, 4, 6];

export interface Vocabulary {
  readonly pieces: readonly string[];
  readonly typeOf: (token: number) => number;
  /** The token that a key such as `bos_token_id` names. */
  readonly named: (name: string, fallback?: number) => number;
}

/** Turns text with no special token in it into tokens, and back. */
export interface Scheme {
  /** What it puts before a text. */
  readonly prefix: string;
  /** Whether a prompt starts with the BOS token, where the file does not say. */
  readonly addsBos: boolean;
  encode(text: string): number[];
  /** The UTF-8 of a normal token or a byte token. */
  bytesOf(token: number): Uint8Array;
}

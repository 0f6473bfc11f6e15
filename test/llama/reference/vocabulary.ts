/** Small vocabularies for the generated models, and the texts that they are tried on. */

/** Each text meets a rule of the patterns that cut words, or a special token. */
export const texts = [
  "It's the cat's hat; they'RE sure we'LL go, don't you'd I'M I'VE 'tis",
  'In 1234567 steps: 12, 123 and ١٢٣٤ or ½²',
  '  two  spaces\n\tand a tab \r\n\r\n   end  ',
  'größe 🦙 日本語 e\u0301 é ſ',
  '\ufeffmark\u0085next\u00a0line\u2028x\u001c\u3000 y',
  'zebra  zebra zebras constructor __proto__',
  'aaaaaaa ... !!\n\n(the) [x]',
  '<|im_start|>the <think> cat</think><|im_end|><|eot_id|> <s><|nothing|>',
  '',
];

/** A printable character for each byte, as byte-level BPE writes its pieces. */
let spare = 256;
const letters = Array.from({ length: 256 }, (_, byte) =>
  String.fromCharCode((byte > 32 && byte < 127) || (byte > 160 && byte !== 173) ? byte : spare++),
);
const spelled = (text: string) => Array.from(Buffer.from(text), (byte) => letters[byte]!);

/**
 * Merges the commonest pair of `symbols`, again and again. It takes no notice of where words end, so a text that is cut
 * in the wrong place gets other tokens.
 */
function mergesOf(symbols: string[], count: number) {
  const merges = new Map<string, string>();
  while (merges.size < count) {
    const counts = new Map<string, number>();
    for (let at = 1; at < symbols.length; at++) {
      const pair = `${symbols[at - 1]} ${symbols[at]}`;
      // The weight keeps pieces short, so that merges spread over the whole text.
      if (!merges.has(pair.replace(' ', ''))) counts.set(pair, (counts.get(pair) ?? 0) + 1 / pair.length);
    }
    const [best] = [...counts].reduce((leader, each) => (each[1] > leader[1] ? each : leader));
    for (let at = 1; at < symbols.length; at++)
      if (`${symbols[at - 1]} ${symbols[at]}` === best) symbols.splice(at - 1, 2, best.replace(' ', ''));
    merges.set(best.replace(' ', ''), best);
  }
  return merges;
}

const [NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE] = [1, 2, 3, 4, 5, 6];
const corpus = texts.slice(0, -2).join(' ');

const keysOf = (groups: [type: number, pieces: string[]][]) => ({
  'tokenizer.ggml.tokens': groups.flatMap(([, pieces]) => pieces),
  'tokenizer.ggml.token_type': Int32Array.from(groups.flatMap(([type, pieces]) => pieces.map(() => type))),
});

/** 400 tokens. No merge makes " zebra", which only Llama 3 takes whole. */
export function byteLevel(pre: string, controls: [bos: string, eos: string, ...others: string[]]) {
  const merges = mergesOf(spelled(corpus.replaceAll('zebra', '')), 139 - controls.length);
  const normal = [...letters, ...merges.keys(), spelled(' zebra').join('')];
  return {
    ...{ 'tokenizer.ggml.model': 'gpt2', 'tokenizer.ggml.pre': pre, 'tokenizer.ggml.merges': [...merges.values()] },
    ...keysOf([
      [NORMAL, normal],
      [CONTROL, controls],
      [USER_DEFINED, ['<think>', '</think>']],
      [UNUSED, ['[PAD0]', '[PAD1]']],
    ]),
    ...{ 'tokenizer.ggml.bos_token_id': normal.length, 'tokenizer.ggml.eos_token_id': normal.length + 1 },
  };
}

/** 400 tokens. Neighbours have equal scores, so ties are tried too. */
export function sentencePiece() {
  const symbols = [...corpus.replace(/[^ -~]/g, '').replaceAll(' ', '▁')];
  const single = [...new Set(symbols)];
  const bytes = letters.map((_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`);
  const normal = [...mergesOf(symbols, 138 - single.length).keys(), ...single];
  return {
    'tokenizer.ggml.model': 'llama',
    ...keysOf([
      [UNKNOWN, ['<unk>']],
      [CONTROL, ['<s>', '</s>', '<|im_end|>']],
      [BYTE, bytes],
      [NORMAL, normal],
      [USER_DEFINED, ['<think>', '</think>']],
    ]),
    'tokenizer.ggml.scores': Float32Array.from({ length: 400 }, (_, token) => -(token >> 2)),
  };
}

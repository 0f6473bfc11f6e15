/**
 * Dawn does not zero a variable on each pass of a loop unless it has an initialiser, so a user's text is given them.
 * This goes by words and braces alone, and so serves text that the reader cannot translate.
 */
import { withoutComments } from '../../../src/wgsl/syntax/text.js';

const landmarks = /[{}]|(?<!\p{XID_Continue})(?:for|while|loop|var)(?!\p{XID_Continue})/gu;

const onOneLine = (text: string): string => text.replace(/[\s\u0085]+/g, ' ').trim();

/** The type of the declaration at `start` and the offset of its semicolon, if it has no initialiser. */
function bareDeclaration(code: string, start: number): { type: string; end: number } | undefined {
  let [colon, depth] = [-1, 0];
  for (let at = start; at < code.length; at++) {
    const character = code.charAt(at);
    if ('(['.includes(character)) depth++;
    else if (')]'.includes(character)) depth--;
    else if (character === ':' && colon < 0) colon = at;
    else if (character === ';' && colon >= 0) return { type: onOneLine(code.slice(colon + 1, at)), end: at };
    else if (';{}'.includes(character) || (character === '=' && depth === 0)) break;
  }
  return undefined;
}

/** The text with `= T()` after each `var x: T` inside a loop. Every line keeps its number. */
export function withInitialisers(text: string): string {
  const { code } = withoutComments(text);
  /** For each open brace, whether what it holds is inside a loop. */
  const blocks: boolean[] = [];
  let [result, copied, opensLoop] = ['', 0, false];
  for (const { 0: word, index } of code.matchAll(landmarks)) {
    const isInLoop = blocks.at(-1) === true;
    if (word === '{') {
      blocks.push(isInLoop || opensLoop);
      opensLoop = false;
    } else if (word === '}') blocks.pop();
    else if (word !== 'var') opensLoop = true;
    else if (isInLoop && index >= copied) {
      const bare = bareDeclaration(code, index);
      if (bare === undefined) continue;
      result += `${text.slice(copied, bare.end)} = ${bare.type}()`;
      copied = bare.end;
    }
  }
  return result + text.slice(copied);
}

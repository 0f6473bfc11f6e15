import { bindingsOf, type Kernel, type Type } from 'isokernel';
import { foldKernel, type Id, type Operator, type Place, showType } from 'isokernel/ir';

function refuse(what: string): never {
  throw new Error(`The JavaScript printer has no ${what}.`);
}

const infix: Partial<Record<Operator, string>> = { add: '+', sub: '-', mul: '*', lt: '<', gt: '>', eq: '===' };

const names = (ids: readonly Id[]): string => ids.map((id) => `v${id}`).join(', ');
const assign = (to: Id[], from: Id[]): string[] => (to.length === 0 ? [] : [`[${names(to)}] = [${names(from)}];`]);
const block = (lines: readonly string[]): string => `{\n${lines.join('\n').replace(/^/gm, '  ')}\n}`;

function elementAt({ root, path: [step, ...rest] }: Place): string {
  return step !== undefined && 'index' in step && rest.length === 0 ? `v${root}[v${step.index}]` : refuse('such place');
}

function applied(op: Operator, type: Type, args: readonly Id[]): string {
  const exact = args.map((id) => `v${id}`).join(` ${infix[op] ?? refuse(op)} `);
  if (type === 'u32') return op === 'mul' ? `Math.imul(${names(args)}) >>> 0` : `(${exact}) >>> 0`;
  return type === 'f32' ? `Math.fround(${exact})` : type === 'bool' ? exact : refuse(showType(type));
}

/** One invocation of a kernel over arrays of f32 and u32, as a function of its `globalId` and a typed array for each binding. */
export function printJavaScript(kernel: Kernel): string {
  const { body } = foldKernel<string>(kernel, {
    constant: ({ id, type, value }) =>
      `const v${id} = ${type === 'bool' ? value !== 0 : Object.is(value, -0) ? '-0' : value};`,
    builtin: ({ id, name }) => `const v${id} = ${name === 'globalId' ? name : refuse(name)};`,
    member: ({ id, of, index }) => `const v${id} = v${of}[${index}];`,
    apply: ({ id, op, type, args }) => `const v${id} = ${applied(op, type, args)};`,
    length: ({ id, place }) => `const v${id} = v${place.root}.length;`,
    load: ({ id, place, view }) => `const v${id} = ${view === undefined ? elementAt(place) : refuse('view')} ?? 0;`,
    store: ({ place, value, view }) => `${view === undefined ? elementAt(place) : refuse('view')} = v${value};`,
    if({ condition, results = [] }, then, otherwise) {
      const ids = results.map(({ id }) => id);
      const arm = (lines: string[], side: 'then' | 'otherwise'): string =>
        block([
          ...lines,
          ...assign(
            ids,
            results.map((result) => result[side]),
          ),
        ]);
      return `let [${names(ids)}] = [];\nif (v${condition}) ${arm(then, 'then')} else ${arm(otherwise, 'otherwise')}`;
    },
    for({ id, from, to, step, carried = [] }, lines) {
      const [ids = [], initial = [], next = [], results = []] = (['id', 'initial', 'next', 'result'] as const).map(
        (key) => carried.map((value) => value[key]),
      );
      const loop = `for (let v${id} = v${from}; v${id} < v${to}; v${id} += v${step}) ${block([...lines, ...assign(ids, next)])}`;
      return `let [${names(ids)}] = [${names(initial)}];\n${loop}\nconst [${names(results)}] = [${names(ids)}];`;
    },
    break: () => 'break;',
    continue: () => 'continue;',
    return: () => 'return;',
    otherwise: ({ kind }) => refuse(kind),
  });
  return `(globalId, ${names(bindingsOf(kernel).map(({ id }) => id))}) => ${block(body)}`;
}

/** Several expressions held in host arrays and records, as loops and branches carry them. */
import type { Exp } from './exp-types.js';
import { isExp } from './exp.js';

/** A value with methods of its own that is made of expressions, as a block is. */
export abstract class Container {
  declare private readonly isContainer: true;
  /** @internal */
  abstract readonly held: Bundle;
  /** @internal The same, with other expressions. */
  abstract holding(held: unknown): this;
}

/** An expression or a block, or arrays and records of them to any depth. */
export type Bundle = Exp | Container | readonly Bundle[] | { readonly [name: string]: Bundle };

function partsOf(bundle: unknown): Record<string, Bundle> {
  if (bundle instanceof Container) return { held: bundle.held };
  if (
    Array.isArray(bundle) ||
    (typeof bundle === 'object' && bundle !== null && Object.getPrototypeOf(bundle) === Object.prototype)
  )
    return bundle as Record<string, Bundle>;
  throw new TypeError(
    `Expected an expression, or an array or a record of them; got a value of type ${typeof bundle}. For a literal, use make(f32, 0).`,
  );
}

/** The expressions of `bundle`, in the order of those of `like`, whose form it must have. */
export function leavesOf(bundle: Bundle, like: Bundle = bundle): Exp[] {
  if (isExp(like) && isExp(bundle)) return [bundle];
  const parts = isExp(bundle) ? undefined : partsOf(bundle);
  const keys = isExp(like) ? undefined : Object.keys(partsOf(like));
  if (parts === undefined || keys?.length !== Object.keys(parts).length || !keys.every((key) => key in parts))
    throw new TypeError('A loop or a branch must give the same form of arrays and records on every path.');
  return keys.flatMap((key) => leavesOf(parts[key] as Bundle, partsOf(like)[key]));
}

/** A bundle of the form of `like`, from its leaves. */
export function withLeaves<B extends Bundle>(like: B, leaves: readonly Exp[]): B {
  let next = 0;
  const rebuild = (bundle: Bundle): unknown =>
    isExp(bundle)
      ? leaves[next++]
      : bundle instanceof Container
        ? bundle.holding(rebuild(bundle.held))
        : Array.isArray(bundle)
          ? bundle.map(rebuild)
          : Object.fromEntries(Object.entries(partsOf(bundle)).map(([key, part]) => [key, rebuild(part)]));
  return rebuild(like) as B;
}

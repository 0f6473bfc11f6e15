/** The instructions that touch only a thread's registers, as the PTX manual has them. What it leaves open throws. */
import type { Instruction } from './module.js';
import { isHalf, scalarInfo } from '../../../src/types/scalars.js';
import { fusedMultiplyAdd } from '../../../src/numerics/functions.js';

export class Registers {
  readonly words: Uint32Array;
  readonly floats: Float32Array;
  readonly bytes: Uint8Array;

  constructor(readonly longs: BigUint64Array) {
    this.words = new Uint32Array(longs.buffer);
    this.floats = new Float32Array(longs.buffer);
    this.bytes = new Uint8Array(longs.buffer);
  }
}

/** 64-bit values are bigints. The operations below that serve both kinds are typed as if all were numbers. */
type Reader = (registers: Registers, slot: number) => number;
type Writer = (registers: Registers, slot: number, value: number) => void;
type Operation = (...operands: number[]) => number | boolean;

export function reader(type: string): Reader {
  if (type.endsWith('64')) return ({ longs }, slot) => longs[slot] as unknown as number;
  if (type === 'f32') return ({ floats }, slot) => floats[2 * slot]!;
  if (isHalf(type)) return ({ words }, slot) => scalarInfo[type].fromBits(words[2 * slot]! & 0xffff);
  if (type === 's32') return ({ words }, slot) => words[2 * slot]! | 0;
  const mask = type === 'pred' ? 1 : type.endsWith('16') ? 0xffff : -1;
  return ({ words }, slot) => (words[2 * slot]! & mask) >>> 0;
}

export function writer(type: string): Writer {
  if (type.endsWith('64')) return ({ longs }, slot, value) => void (longs[slot] = BigInt(value));
  if (type === 'f32') return ({ floats }, slot, value) => void (floats[2 * slot] = value);
  if (isHalf(type)) return ({ words }, slot, value) => void (words[2 * slot] = scalarInfo[type].toBits(value));
  const mask = type === 'pred' ? 1 : -1;
  return ({ words }, slot, value) =>
    void (words[2 * slot] = (typeof value === 'bigint' ? Number(BigInt.asUintN(32, value)) : value) & mask);
}

export const combining: Record<string, Operation> = {
  add: (a, b) => a + b,
  min: (a, b) => (a !== a || b < a ? b : a),
  max: (a, b) => (a !== a || b > a ? b : a),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

const comparisons: Record<string, Operation> = {
  eq: (a, b) => a === b,
  ne: (a, b) => a < b || a > b,
  neu: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  gt: (a, b) => a > b,
  ge: (a, b) => a >= b,
};

const roundings: Record<string, (x: number) => number> = {
  rzi: Math.trunc,
  rmi: Math.floor,
  rpi: Math.ceil,
  rni: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
};

const bitsOf = (word: number) => (word >>> 0).toString(2).padStart(32, '0');
const highProduct = (a: number, b: number) => Number((BigInt(a) * BigInt(b)) >> 32n);
const flushed = (x: number) => (x < 2 ** -126 ? 0 : x);

function divisor(a: number, b: number): number {
  if (Number(b) === 0 || (a === -(2 ** 31) && b === -1)) throw new Error(`${a} / ${b} is undefined`);
  return b;
}

function conversion([, mode, to]: readonly string[]): Operation {
  const round = roundings[mode!];
  if (round === undefined || to === 'f32') return round ?? ((x) => x);
  const [low, high] = to === 's32' ? [-(2 ** 31), 2 ** 31 - 1] : [0, 2 ** 32 - 1];
  return (x) => Math.max(low, Math.min(round(x), high));
}

function operationOf(parts: readonly string[]): Operation | undefined {
  const [name, mode] = parts as [string, string];
  const type = parts.at(-1)!;
  const [isFloat, isLong] = [/^b?f/.test(type), type.endsWith('64')];
  const byte = (word: number, at: number) =>
    type === 's32' ? (word << (24 - 8 * at)) >> 24 : (word >>> (8 * at)) & 255;
  const operations: Record<string, Operation | undefined> = {
    ...combining,
    add: mode === 'sat' ? (a, b) => Math.min(Math.max(a + b, 0), 1) || 0 : combining['add'],
    mov: (a) => a,
    cvta: (a) => a,
    mapa: (a, rank) => (a % 2 ** 24) + rank * 2 ** 24,
    sub: (a, b) => a - b,
    mul: isFloat || isLong || mode === 'wide' ? (a, b) => a * b : mode === 'hi' ? highProduct : Math.imul,
    mad: (a, b, c) => Number(c) + a * b,
    fma: (a, b, c) => fusedMultiplyAdd(a, b, c, isHalf(type) ? scalarInfo[type].round : Math.fround),
    div: isFloat ? (a, b) => a / b : (a, b) => a / divisor(a, b),
    rem: (a, b) => a % divisor(a, b),
    neg: (a) => -a,
    abs: Math.abs,
    not: (a) => ~a,
    shl: isLong ? (a, b) => a << (BigInt(b) as never) : (a, b) => (b > 31 ? 0 : a << b),
    shr: isLong ? (a, b) => a >> (BigInt(b) as never) : (a, b) => Math.floor(a / 2 ** Math.min(b, 32)),
    clz: Math.clz32,
    popc: (a) => bitsOf(a).replaceAll('0', '').length,
    brev: (a) => parseInt([...bitsOf(a)].reverse().join(''), 2),
    bfind: (a) => 31 - Math.clz32(a < 0 ? ~a : a),
    bfe: (a, from, width) => (type === 's32' ? (a << (32 - from - width)) >> (32 - width) : (a >>> from) % 2 ** width),
    bfi: (a, b, from, width) => b ^ ((b ^ (a << from)) & ((2 ** width - 1) << from)),
    prmt: (a, b, picks) =>
      [0, 1, 2, 3].reduce((word, at) => {
        const pick = (picks >>> (4 * at)) & 15;
        const chosen = byte(pick & 4 ? b : a, pick & 3);
        return word | ((pick & 8 ? (chosen >> 7) * 255 : chosen) << (8 * at));
      }, 0),
    dp4a: (a, b, c) => [0, 1, 2, 3].reduce((sum, at) => sum + byte(a, at) * byte(b, at), c),
    ex2: (a) => flushed(2 ** a),
    lg2: Math.log2,
    sqrt: Math.sqrt,
    rsqrt: (a) => 1 / Math.sqrt(a),
    setp: comparisons[mode],
    selp: (a, b, test) => (test === 1 ? a : b),
    cvt: conversion(parts),
  };
  return operations[name];
}

/** The type of each operand, the result's first. */
function typesOf(parts: readonly string[]): string[] {
  const [name, mode] = parts;
  const given = parts.at(-1)!;
  // Moves keep every bit, those of a NaN too.
  const type = (name === 'mov' || name === 'selp') && given === 'f32' ? 'b32' : given;
  if (name === 'cvt') return parts.slice(-2);
  if (mode === 'wide') return ['b64', type, type, 'b64'];
  if (name === 'shl' || name === 'shr') return [type, type, 'u32'];
  return [name === 'setp' ? 'pred' : type, type, type, name === 'selp' ? 'pred' : type, type];
}

export function arithmetic({ parts, operands, text }: Instruction): (registers: Registers) => void {
  const [targets, sources] = operands as [number[], number[]];
  const [half, whole] = [reader('b16'), writer('b32')];
  if (sources?.length === 2 && parts.at(-1) === 'b64')
    return ({ words }) => sources.forEach((slot, high) => (words[2 * targets[0]! + high] = words[2 * slot]!));
  if (sources?.length === 2)
    return (at) => whole(at, targets[0]!, half(at, sources[0]!) | (half(at, sources[1]!) << 16));
  if (targets?.length === 2)
    return (at) => targets.forEach((slot, high) => whole(at, slot, at.words[2 * sources[0]!]! >>> (16 * high)));
  const operate = operationOf(parts);
  if (operate === undefined) throw new Error(`The simulator lacks ${text}`);
  const types = typesOf(parts);
  const [write, [to, a, b = a, c = a, d = a]] = [writer(types[0]!), operands.flat() as [number, number]];
  const [readA, readB, readC, readD] = [1, 2, 3, 4].map((at) => reader(types[at] ?? 'b32')) as [
    Reader,
    Reader,
    Reader,
    Reader,
  ];
  return (at) => write(at, to, operate(readA(at, a), readB(at, b), readC(at, c), readD(at, d)) as number);
}

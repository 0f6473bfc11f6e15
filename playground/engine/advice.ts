/** The library's messages advise programs. On the page, each such remedy gives way to one that can be followed there. */
const remedies: readonly (readonly [RegExp, string])[] = [
  [/, or use cpu\(\)\./, '.'],
  [/ In Node, use dawn\(\)\./, ''],
  [/raise `stepLimit`/, 'give it less work'],
  [/ For CUDA alone, declare `waitsOnWorkgroups`\./, ''],
  [/write the kernel's formula with `math`.*with a `range`/, 'give the case a "tolerance"'],
  [/a `range` or a specification would/, 'a range, as in "random:N:0..1", would'],
  [/check the shader from a module, .*`holds`/, 'this page cannot judge such an output'],
  [/there are no files here\./, 'drop a "bytes:" buffer\'s .bin file on the page, or put the values in the case.'],
  [/where the specification (?=has|leaves)/, 'where "expect" '],
  [/^webgpu was asked for, and no tiling fits it/, 'your GPU refused the shader'],
];

export const forPage = (message: string): string =>
  remedies.reduce((text, [remedy, instead]) => text.replace(remedy, instead), message);
